"""Errors, durable writes, text and batches: what every other part needs."""
