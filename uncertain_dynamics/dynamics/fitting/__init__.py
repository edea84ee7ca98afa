"""The timed learner's slow half: choosing stretches, and fitting the model to them."""
