from hil.smoke.fixtures import job_fixture, judge, seed, short_run, side_job, whole_run
from hil.suite.virtual import on_virtual

__all__ = ["job_fixture", "judge", "on_virtual", "seed", "short_run", "side_job", "whole_run"]
