"""Noticing that the vehicle has changed, and naming the cause."""
