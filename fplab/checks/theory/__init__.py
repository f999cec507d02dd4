"""The statements of the theory, each as two sides that come by different routes."""
