"""What every part needs: checked arrays, errors, optional extras, settings and threads."""
