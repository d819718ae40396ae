"""Checks of the shared library, which only the built-in learners run: see hil/runner/suites.py."""
