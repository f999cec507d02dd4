"""From particles and a density to findings."""
