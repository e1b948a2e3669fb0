"""How the breaker and the monitor stand now, for everything that reports it."""
