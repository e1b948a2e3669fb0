"""The read-only processes: the station's page and outputs, and the fleet's page."""
