"""The monitor's data types and decision rules. Nothing here does any input or output."""
