"""The tests that run against a board."""
