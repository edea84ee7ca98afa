"""Guesses at a configuration, for `inspect`. The user must check them."""
