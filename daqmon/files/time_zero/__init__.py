"""Find time zero, the moment of the command, in a recording."""
