"""Build the device that a configuration describes, and watch its sensors, cables and thermometer."""
