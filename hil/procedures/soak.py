"""The soak test: large counters, a history that was merged many times, and automatic
checkpoints."""

import time

from hil.checks.continuity import check_newest_points, check_old_history, lost_checkpoint
from hil.procedures.job_fixture import (
    NO_JOB,
    JobFixture,
    StoredTestJob,
    StoreOptions,
    answer,
    require,
)
from hil.protocol.job_spec import JobSpec
from hil.protocol.replies import HistoryPoint, Status

_EVAL_EVERY = 300
_MAX_STRIDE = 2**14
_LONGEST_WAIT_US = 3_000_000  # the longest wait for an automatic checkpoint, on the board's clock
_HOLD_S = 3.0
_RENEWAL_S = 0.5  # between two requests for weights
_FAST_RENEWAL_S = 2.0  # on a fast clock, where the host's own delays would hide a shorter one


def train_long(job_fixture: JobFixture, spec: JobSpec, steps: int, uptime_speedup: int) -> bool:
    """Trains for many steps, and returns whether an automatic checkpoint fell due. The job must
    have very cheap steps and the longest possible schedule. The board's timeouts pass
    `uptime_speedup` times as fast as the host's."""
    with job_fixture.stored(spec, StoreOptions("detached", eval_every=_EVAL_EVERY)) as job:
        stride, history = 1, list[HistoryPoint]()
        while (left := steps - job.status.step) > 0 or _checkpoint_is_near(job.status):
            job.train(min(stride, left) if left > 0 else stride)
            job.train(1)
            if stride == 2**9:
                history = _history(job, history)
                require(check_newest_points(history, job.client.steps(job.status.step - 31)))
            stride = min(4 * stride if stride > 1 else 2, _MAX_STRIDE)
        saved_itself = job.status.saved_step > 0
        history, saved = _history(job, history), job.checkpoint()

        when = f"after a reset at step {saved.step:,}"
        job.reset()
        resumed = job.expect_to_start_itself()
        if resumed.resumed_step != saved.step or resumed.fallback:
            require([lost_checkpoint(saved.step, resumed.resumed_step, when)])
        if resumed.elapsed_us < saved.elapsed_us:
            require([f"{when}, the elapsed time is less than it was before"])
        _check_export_pause(job, uptime_speedup)
        job.client.stop()
        job.wait_for(lambda now: not now.working, "`stop` does not stop training")
        job.train(1)
        _history(job, history)
    job.expect("after `discard`", **NO_JOB)
    return saved_itself


def save_often(job_fixture: JobFixture, spec: JobSpec, checkpoints: int) -> None:
    """Writes many checkpoints, with a reset after each count that could overflow a field."""
    options = StoreOptions("trial", checkpoint_every=1, eval_windows=1)
    with job_fixture.stored(spec, options) as job:
        for count in sorted({min(2**bits, checkpoints) for bits in (7, 8, 15, 16)} | {checkpoints}):
            job.train(count - job.status.step)
            job.reset()
            job.client.load()
            job.status = resumed = job.client.status()
            if resumed.step != count or resumed.fallback:
                when = f"after {count:,} checkpoints and a reset"
                lost = lost_checkpoint(count, resumed.step, when)
                require([f"{lost} Their sequence number may have overflowed."])


def _checkpoint_is_near(status: Status) -> bool:
    passed = status.saved_step > 0 and status.step > 1.2 * status.checkpoint_every
    return not passed and status.checkpoint_every * status.step_us <= _LONGEST_WAIT_US


def _history(job: StoredTestJob, earlier: list[HistoryPoint]) -> list[HistoryPoint]:
    points = job.client.history()
    require(check_old_history(points, earlier, job.status.step, _EVAL_EVERY))
    return points


def _check_export_pause(job: StoredTestJob, speedup: int) -> None:
    """Checks that each request for weights renews the pause in training. A slow host can only make
    the pause look longer."""
    job.expect_guarded("while it trains")
    if (code := answer(job.client, "train")) != "busy":
        require([f"a job that resumed is not training: `train` is answered {code}, not busy"])
    renewal_s = _RENEWAL_S if speedup == 1 else _FAST_RENEWAL_S
    job.client.weights(0)
    time.sleep(renewal_s / speedup)
    asked = time.monotonic()
    _, step = job.client.weights(0)
    time.sleep((_HOLD_S - 0.7 * renewal_s) / speedup)
    job.client.status()  # A paused board looks at its clock when a request wakes it.
    job.wait_for(lambda now: now.step > step, "training never goes on after an export's pause")
    if (held_s := (time.monotonic() - asked) * speedup) < _HOLD_S - 0.2 * renewal_s:
        pause = f"within {held_s:.1f} s of `weights`, not after {_HOLD_S:.0f}"
        require([f"a running job cannot be exported: its pause ended {pause}"])
