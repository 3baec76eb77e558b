"""The active learner, what it is made of, and a simulated annotator to drive it."""
