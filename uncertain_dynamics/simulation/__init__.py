"""A small simulated vehicle with faults."""
