"""Raw vehicle messages to clean, time-aligned samples."""
