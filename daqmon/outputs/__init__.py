"""Outputs to other systems: the SCADA protocols, Prometheus, notifications and the fleet."""
