"""A simulated breaker, for the bench. Nothing that runs at a substation imports it."""
