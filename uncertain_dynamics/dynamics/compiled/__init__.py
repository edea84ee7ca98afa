"""The models' hot loops. They are compiled again whenever a file of this folder changes."""
