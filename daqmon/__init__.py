"""Vibration monitor for high-voltage circuit breakers."""

__version__ = "0.2.0"
