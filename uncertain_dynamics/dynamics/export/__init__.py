"""A learnt model in the forms that controllers use."""
