"""Xing and Yau's ensemble of Gaussian processes."""
