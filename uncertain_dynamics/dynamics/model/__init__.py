"""The vehicle's equations of motion: `vehicle.py` states them, and the rest compiles them."""
