"""A DNP3 outstation, on py1815."""
