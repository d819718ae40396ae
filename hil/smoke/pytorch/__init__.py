"""The tests that `hil smoke` has for a PyTorch model."""
