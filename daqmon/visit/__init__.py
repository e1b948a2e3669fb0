"""A visit to a breaker with a laptop: its recordings, and their comparison with those of another."""
