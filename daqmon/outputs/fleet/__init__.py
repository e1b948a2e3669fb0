"""The fleet, as a Prometheus sees it. daqmon keeps no central store."""
