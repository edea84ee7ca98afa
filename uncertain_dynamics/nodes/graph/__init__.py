"""Which nodes a configuration needs, and running them as processes."""
