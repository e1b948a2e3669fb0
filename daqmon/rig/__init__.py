"""From a configuration to the device that it describes."""
