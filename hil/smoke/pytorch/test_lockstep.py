"""The job's own gradients, at its own size."""

from hil.suite.pytorch.test_lockstep import test_the_job_matches_the_reference  # noqa: F401
