"""Scores, experiments and reports."""
