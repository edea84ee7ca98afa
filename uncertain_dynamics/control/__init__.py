"""From a wanted motion to commands."""
