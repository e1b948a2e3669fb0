"""Where the command is in a recording."""
