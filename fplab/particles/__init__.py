"""From a density to particles: steps, schedules and the driver that runs them."""
