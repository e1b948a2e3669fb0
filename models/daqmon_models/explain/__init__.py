"""Evidence, advice, plot data and trends."""
