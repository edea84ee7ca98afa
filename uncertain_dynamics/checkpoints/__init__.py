"""The checkpoint format, its migrations, and the folder that holds a vehicle's models."""
