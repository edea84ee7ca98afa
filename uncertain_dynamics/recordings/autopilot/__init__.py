"""The logs of ArduPilot and PX4, which need no configuration."""
