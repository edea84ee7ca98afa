"""The dynamics learner: gated buffers, models and presets."""
