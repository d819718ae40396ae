"""Measurements of the project itself. Run each as `python -m benchmarks.NAME`."""
