"""Drafts of a configuration, for `inspect`. Names propose each signal, and the data decide."""
