"""What readings must pass before they become samples."""
