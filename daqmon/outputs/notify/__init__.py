"""Notifications. For each recipient, a collector puts notices in an outbox, and a sender delivers them."""
