"""Figures, tables and the HTML page that holds them."""
