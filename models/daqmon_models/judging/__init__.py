"""A trained model's diagnosis of a waveform, and its evidence."""
