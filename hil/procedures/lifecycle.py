"""The lifecycle test: a job is stored, reset, resumed, finished, guarded, exported and replaced."""

import hashlib
import math
from dataclasses import dataclass

from hil.checks.continuity import SAVED, check_fields, check_same_history, lost_checkpoint
from hil.procedures.job_fixture import (
    LOST_STATE,
    JobFixture,
    StoredTestJob,
    StoreOptions,
    answer,
    require,
)
from hil.protocol.job_spec import JobSpec
from hil.protocol.replies import HistoryPoint
from hil.results.job_mark import TEST_JOB_MARK

_LARGEST_BYTES = 1 << 24


@dataclass(frozen=True)
class _UninterruptedRun:
    heldout: dict[int, float]  # by step
    loss: float
    sha256: str
    history: list[HistoryPoint]


def run_whole(
    job_fixture: JobFixture, spec: JobSpec, options: StoreOptions, *, export: bool = True
) -> None:
    """Takes a job through its whole lifecycle, and compares it with an unbroken run.

    The reset comes one step after the fourth checkpoint, when both checkpoint slots have been
    reused. The export is optional, because it takes a real board a second for every 6 kB."""
    expected = _run_unstored(job_fixture, spec, options)
    with job_fixture.stored(spec, options) as job:
        job.expect_guarded("before its first step")
        for step in range(1, 4 * options.checkpoint_every + 2):
            latest = max((at for at in expected.heldout if at <= step), default=0)
            when = f"by its evaluation schedule, after step {step}"
            heldout = expected.heldout.get(latest, math.nan)
            require(check_fields(when, vars(job.train(1)), heldout=heldout))
        if (code := answer(job.client, "exported")) != "guarded":
            require([f"an unfinished job must stay guarded, but `exported` is answered {code}"])
        _load_again(job)
        _finish_after_reset(job, expected)
        if not export:
            return
        _stay_finished(job, expected, loads_at_boot=job_fixture.board.identity.outputs > 0)
        _export(job, expected)
        # The next job must ignore this one's checkpoints and its `exported` mark.
        with job_fixture.stored(spec, StoreOptions("trial", eval_windows=1)) as successor:
            successor.reset()
            successor.expect_fresh("in the job that replaced an exported one, after a reset")


def _run_unstored(
    job_fixture: JobFixture, spec: JobSpec, options: StoreOptions
) -> _UninterruptedRun:
    client, heldout, done = job_fixture.client, {}, 0
    job_fixture.configure(spec)
    for step in filter(job_fixture.cadence(spec, options).is_evaluated, range(1, spec.steps + 1)):
        client.train(step - done)
        client.wait()
        heldout[step], done = (
            client.request("eval", windows=options.eval_windows).real("loss"),
            step,
        )
    return _UninterruptedRun(heldout, client.status().loss, client.hash().sha256, client.history())


def _load_again(job: StoredTestJob) -> None:
    """Checks that `load` keeps the unsaved steps of a loaded job, as `hil status` relies on."""
    before = job.status
    if (step := job.client.request("load").integer("step")) != before.step:
        lost = f"took it from step {before.step:,} back to {step:,}"
        require(
            [f"`load` of a job that is already loaded {lost}: checking on a run loses its progress"]
        )
    job.expect("after `load` of a job that is already loaded", **vars(before))


def _finish_after_reset(job: StoredTestJob, expected: _UninterruptedRun) -> None:
    cut, steps, when = job.status, job.spec.steps, "after a reset in mid-run"
    job.reset()
    job.expect_to_start_itself()
    job.status = end = job.client.wait()
    job.require_no_failure()
    if end.resumed_step != cut.saved_step or end.fallback:
        require([lost_checkpoint(cut.saved_step, end.resumed_step, when)])
    job.expect(f"at the end, {when}", step=steps, saved_step=steps, job="finished", left_s=0)
    _expect_result(job, expected, f"at the end, {when}")
    job.expect_guarded("finished but not exported")


def _stay_finished(job: StoredTestJob, expected: _UninterruptedRun, *, loads_at_boot: bool) -> None:
    end, when = job.status, "finished, and after a reset"
    job.reset()
    if loads_at_boot:
        job.client.hash()  # which waits for the loading
    state = "ready" if loads_at_boot else "idle"
    job.expect(when, **{key: getattr(end, key) for key in SAVED}, state=state, fallback=False)
    if not end.checkpoint_us < job.status.elapsed_us <= end.elapsed_us:
        elapsed = f"{job.status.elapsed_us:,} µs; it was {end.elapsed_us:,}"
        require([f"{when}, the elapsed time is {elapsed}"])
    job.expect_guarded(when)
    job.client.load()
    _expect_result(job, expected, when)


def _expect_result(job: StoredTestJob, expected: _UninterruptedRun, when: str) -> None:
    if job.client.hash().sha256 != expected.sha256:
        require([f"{when}, the weights are not those of an unbroken run: {LOST_STATE}"])
    heldout = expected.heldout[job.spec.steps]
    job.expect(f"{when}, compared with an unbroken run", loss=expected.loss, heldout=heldout)
    require(check_same_history(expected.history, job.client.history(), when))
    job.expect_settings(when)


def _export(job: StoredTestJob, expected: _UninterruptedRun) -> None:
    client, raw = job.client, b""
    size = job.spec.array_bytes[0] if job.spec.array_bytes else _LARGEST_BYTES
    while len(raw) <= size and (piece := client.weights(len(raw))[0]):
        raw += piece
    if hashlib.sha256(raw).hexdigest() != expected.sha256:
        wrong = "the bytes that `weights` sends do not have the hash of the model's"
        require([f"the weights cannot be exported: {wrong}. Look at its offset and length."])
    require(job.spec.check_export(client))
    job.expect("read, but not yet marked as exported", guarded=True)
    client.mark_exported()
    job.expect("once exported", guarded=False, job="finished")
    job.reset()
    job.expect("exported, and after a reset", guarded=False, job="finished")
    job.expect_settings("once exported", exported=True)
    client.load()


def start_after_reset(job_fixture: JobFixture, spec: JobSpec) -> None:
    """Checks that a detached job starts by itself after a reset before its first checkpoint."""
    with job_fixture.stored(spec, StoreOptions("detached", spec.steps, eval_windows=1)) as job:
        job.reset()
        job.expect_to_start_itself()
        job.expect("after a reset", resumed_step=0, fallback=False, guarded=True)
        job.expect_settings("after a reset")


def survive_reset(job_fixture: JobFixture, spec: JobSpec, options: StoreOptions) -> None:
    """Checks that a trial's settings come back from flash as they were stored."""
    with job_fixture.stored(spec, options) as job:
        job.reset()
        job.expect_fresh("after a reset")


def diverge(job_fixture: JobFixture, spec: JobSpec, mode: str) -> None:
    """Checks a job whose loss overflows within a few steps. Only a detached one stays guarded."""
    guarded = mode == "detached"
    with job_fixture.stored(spec, StoreOptions(mode, checkpoint_every=TEST_JOB_MARK)) as job:
        job.client.train()
        job.client.wait()
        failed = {"job": "failed", "error": "not-finite", "saved_step": 0, "guarded": guarded}
        job.expect(f"when a stored job ({mode}) diverged", **failed)
        if not guarded:
            return
        job.reset()
        job.expect("after a job diverged, and a reset", **failed, loaded=False)
        job.client.load()
        if (code := answer(job.client, "train")) != "not-finite":
            require([f"a job that diverged must train no more, but `train` is answered {code}"])
        job.client.mark_exported()
        job.expect("when a job that diverged was exported", guarded=False)
