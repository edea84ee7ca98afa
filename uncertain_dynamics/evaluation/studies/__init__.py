"""The thesis's experiments on any recording: what to run, and where to run it."""
