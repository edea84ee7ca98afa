"""Columns of numbers, from a file of any format, turned into readings."""
