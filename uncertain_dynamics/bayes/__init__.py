"""What the learner and the classifier share: linear statistics and a pool of experts."""
