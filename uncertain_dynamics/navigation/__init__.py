"""Dead reckoning with the learnt model."""
