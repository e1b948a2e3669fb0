"""Boundaries around the features of a class of waveforms."""
