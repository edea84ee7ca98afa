"""The checks behind `uncertain-dynamics doctor`."""
