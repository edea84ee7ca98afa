"""The default model where time is known: a Fossen model that is fitted to its own rollouts."""
