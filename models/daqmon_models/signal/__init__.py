"""Work on plain samples, which needs no model."""
