"""The breaker engineer's tasks, independent of the command line and the page."""
