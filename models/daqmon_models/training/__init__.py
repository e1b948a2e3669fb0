"""From labelled waveforms to a model, and trials of it."""
