"""The timed model's hot loops. They are compiled again whenever a file of this folder changes."""
