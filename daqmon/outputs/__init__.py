"""The points, in the protocols of other systems."""
