"""Utilities that every other package uses: errors, atomic writes, text, time limits and parallel batches."""
