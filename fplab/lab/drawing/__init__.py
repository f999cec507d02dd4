"""The pictures of each kind of result."""
