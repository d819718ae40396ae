"""The tests that a PyTorch model gets, beside those of every learner that trains."""
