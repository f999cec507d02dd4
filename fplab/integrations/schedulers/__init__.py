"""The parts of `verify_scheduler`."""
