"""The lifecycle and soak tests, with very cheap jobs. `hil smoke` runs these too."""

import contextlib
from collections.abc import Callable

import pytest

from hil.checks.budgets import Effort
from hil.learners.text.suite import job_specs
from hil.procedures import lifecycle, memory, resume, soak
from hil.procedures.job_fixture import JobFixture, StoreOptions
from hil.protocol.dataset import Init
from hil.results.model import Gap
from hil.runner.outcomes import NotApplicable, left_to_virtual, skip_if_slow
from hil.suite.virtual import OnVirtual
from hil.virtual.conditions import UPTIME_SPEEDUP

_FULL_HISTORY = 256
_PAST_16_BITS = 2**16


def test_a_checkpoint_continues_bit_for_bit(job_fixture: JobFixture, seed: int) -> None:
    resume.resume(job_fixture, job_specs.small(seed, steps=10**8), at_step=_FULL_HISTORY)


def test_written_weights_survive_a_reset(
    job_fixture: JobFixture, seed: int, effort: Effort
) -> None:
    skip_if_slow(effort, "a stored job that begins from written weights")
    spec, other = job_specs.least(seed), job_specs.least(seed ^ 1)
    resume.start_from_written(job_fixture, spec, Init("another seed's", other.fresh_weights))


def test_a_job_keeps_its_flags(job_fixture: JobFixture, seed: int, effort: Effort) -> None:
    skip_if_slow(effort, "resuming a deep model")
    resume.resume(job_fixture, job_specs.deep(seed, steps=10**8))


def test_an_attached_run_lives_its_whole_life(job_fixture: JobFixture, seed: int) -> None:
    lifecycle.run_whole(
        job_fixture, job_specs.odd(seed, steps=17), StoreOptions("attached", 3, eval_every=5)
    )


def test_the_time_left_counts_checkpoints_and_evaluations(
    job_fixture: JobFixture, seed: int
) -> None:
    """In these jobs, checkpoints or evaluations take longer than the steps do."""
    for options in (
        StoreOptions("trial", 7, eval_windows=1),
        StoreOptions("trial", 10**9, eval_every=2),
    ):
        with job_fixture.stored(job_specs.small(seed, steps=10**9), options) as job:
            job.train(3)


def test_a_run_grows_old(
    job_fixture: JobFixture, seed: int, effort: Effort, record: Callable[..., None],
    on_virtual: OnVirtual,
) -> None:  # fmt: skip
    speedup = 1
    with contextlib.suppress(NotApplicable):  # Any other board waits in real time.
        on_virtual("a fast clock").restart(fast_uptime=True)
        speedup = UPTIME_SPEEDUP
    if not effort.slow_checks and effort.old_age_steps <= _PAST_16_BITS:
        record(not_checked=[left_to_virtual("a run of over 65,536 steps")])
    if not soak.train_long(job_fixture, job_specs.least(seed), effort.old_age_steps, speedup):
        reason = "its interval is too long to wait for here; `--bench virtual` sees one"
        record(not_checked=[Gap(kind="code", name="an automatic checkpoint", reason=reason)])


def test_a_run_saves_many_checkpoints(job_fixture: JobFixture, seed: int, effort: Effort) -> None:
    if not effort.old_age_checkpoints:
        reason = "they would wear this board's flash; `--bench virtual` writes them"
        raise NotApplicable("hundreds of checkpoints", reason)
    soak.save_often(job_fixture, job_specs.least(seed), effort.old_age_checkpoints)


@pytest.mark.parametrize("mode", ["attached", "detached"])
def test_a_stored_run_that_diverges_stays_stopped(
    job_fixture: JobFixture, mode: str, effort: Effort
) -> None:
    skip_if_slow(effort, "a stored job that diverges")
    lifecycle.diverge(job_fixture, job_specs.diverging(), mode)


def test_the_memory_marks_are_true(job_fixture: JobFixture, seed: int) -> None:
    memory.watch_marks(job_fixture, job_specs.odd(seed, steps=2), job_specs.roomy(seed))
