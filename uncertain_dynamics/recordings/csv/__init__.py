"""Logs that are text tables."""
