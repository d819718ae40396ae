"""Checks of what a bench needs, each with its fix."""
