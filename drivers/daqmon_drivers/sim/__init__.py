"""A made-up breaker, for the bench. Nothing that runs at a substation imports it."""
