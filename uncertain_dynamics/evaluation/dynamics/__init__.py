"""Scoring a dynamics learner on a recording."""
