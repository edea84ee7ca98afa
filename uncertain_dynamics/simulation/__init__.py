"""The embedded simulated vehicles: a planar one, and a six-axis ROV under an autopilot."""
