"""The thesis's learner: a gated buffer, its selection rules and an ensemble of networks."""
