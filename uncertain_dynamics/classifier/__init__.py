"""Classification under concept shift."""
