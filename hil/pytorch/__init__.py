"""A project whose Learner has a `model`: from its nn.Module to firmware, and back to a verdict."""
