"""The default learner: a sparse GP over Fossen terms that notices change and relearns."""
