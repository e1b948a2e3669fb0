"""Commissioning: from labelled operations to a reviewed and approved model."""
