"""The job keeps pace, and it survives a reset."""

import pytest

from hil.board import Board
from hil.checks import eta
from hil.checks.timing import MIN_STEPS, step_timing
from hil.learner import Learner
from hil.procedures import lifecycle, resume
from hil.procedures.job_fixture import JobFixture, StoreOptions, require
from hil.protocol.job_spec import JobSpec
from hil.results.model import Measurement
from hil.runner.limits import Limits
from hil.runner.run import Run
from hil.smoke.fixtures import FirstSteps


@pytest.fixture(scope="module")
def spec(session_board: Board) -> JobSpec:
    """Returns the job, with a schedule long enough that it does not end during these tests."""
    job = session_board.job
    steps = max(job.steps, resume.CHECKPOINTS + resume.STEPS_AFTER + 1)
    session_board.release()
    learner: Learner = session_board.learner
    return learner.job_spec(session_board.client, job.changed(steps=steps), session_board.data)


@pytest.fixture(scope="module")
def checkpoint_us(job_fixture: JobFixture, spec: JobSpec) -> int:
    """A trial's slots start out as used ones, so two checkpoints show that both can be reused."""
    return resume.resume(job_fixture, spec, at_step=2, checkpoints=2)


@pytest.mark.parametrize("name", ["median_us", "worst_us", "jitter_percent"])
def test_its_steps_keep_pace(short_run: FirstSteps, limits: Limits, name: str) -> None:
    if len(short_run.step_us) < MIN_STEPS:
        pytest.skip(f"timing a run takes at least {MIN_STEPS} steps")
    limits.check_if_set(f"step_{name}", getattr(step_timing(short_run.step_us), name))


def test_a_checkpoint_survives_a_reset(
    checkpoint_us: int, short_run: FirstSteps, job_fixture: JobFixture, spec: JobSpec, hil_run: Run
) -> None:
    """Also estimates how long the run will take, now that a checkpoint has been timed."""
    board, chosen = job_fixture.board, hil_run.assignment.request.checkpoint_every
    cadence = job_fixture.cadence(spec, StoreOptions("detached", chosen or 0))
    every = cadence.interval(0, checkpoint_us, max(1, eta.pace_us(short_run.step_us)))
    costs = eta.Costs(short_run.step_us, short_run.example_us, checkpoint_us, every)
    eta_s = round(eta.duration_s(spec, board.job.steps, costs), 3)
    hil_run.record(measurements=[Measurement(name="eta_s", value=eta_s, unit="s", passed=True)])


def test_it_starts_by_itself_when_detached(job_fixture: JobFixture, spec: JobSpec) -> None:
    lifecycle.start_after_reset(job_fixture, spec)


def test_its_weights_can_be_exported(job_fixture: JobFixture, spec: JobSpec) -> None:
    job_fixture.configure(spec)
    require(spec.check_fresh_export(job_fixture.client))
