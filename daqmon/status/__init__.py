"""The present state of the breaker and of the monitor, which `status`, the page and every output report."""
