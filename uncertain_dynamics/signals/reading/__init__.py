"""How values are taken out of messages."""
