"""Scoring a classifier on a labelled stream."""
