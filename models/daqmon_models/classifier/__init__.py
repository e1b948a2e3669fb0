"""The default method: a model of the healthy records, the known faults, and the three layers."""
