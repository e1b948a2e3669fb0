"""Notifications. For each destination, a watch puts notices in an outbox, and a courier sends them on."""
