"""What is measured from a waveform."""
