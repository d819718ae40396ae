"""A stored job's checkpoints and clocks, checked against docs/reference/checkpoints.md."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hil.protocol.replies import Status, StepRecord

_WORK_PER_CHECKPOINT = 36
_LOSS_SPAN_STEPS, _TIME_SPAN_STEPS = 20, 8
_MAX_LEFT_S = 2**32 - 1
# Serving the host and the display count as elapsed, and dwarf a tiny model's steps.
_OVERHEAD_FACTOR, _OVERHEAD_US = 20, 1_000_000


@dataclass(frozen=True)
class Cadence:
    steps: int
    checkpoint_every: int  # 0 means automatic
    eval_every: int
    evaluation_steps: float  # the cost of one evaluation, in training steps
    floor_s: float  # the shortest automatic interval
    timed: bool = True  # False if a step may take under a microsecond

    def is_evaluated(self, step: int) -> bool:
        return step == self.steps or step % self.eval_every == 0

    def shortest_interval(self, checkpoint_us: int, step_us: float) -> int:
        work_us = max(_WORK_PER_CHECKPOINT * checkpoint_us, round(self.floor_s * 1e6))
        return max(1, math.ceil(work_us / step_us))

    def interval(self, saved_step: int, checkpoint_us: int, step_us: float) -> int:
        """Returns the steps between checkpoints. Automatic ones divide the rest equally."""
        if self.checkpoint_every or not step_us:
            return self.checkpoint_every or self.steps
        shortest, unsaved = self.shortest_interval(checkpoint_us, step_us), self.steps - saved_step
        return shortest if unsaved < shortest else math.ceil(unsaved / (unsaved // shortest))

    def times_due(self, every: int, after: int, until: int) -> int:
        """Counts an event that is due at each multiple of its interval, and at the end."""
        return until // every - after // every + (after < until == self.steps and until % every > 0)


def check_interval(status: Status, cadence: Cadence) -> Iterator[str]:
    expected = cadence.interval(status.saved_step, status.checkpoint_us, status.step_us)
    if status.checkpoint_us == 0 or (status.step and cadence.timed and not status.step_us):
        yield (
            f"at step {status.step:,}, `status` has checkpoint_us={status.checkpoint_us} and "
            f"step_us={status.step_us}: the checkpoint interval and the time left need both"
        )
    elif status.checkpoint_every != expected:
        why = (
            f"A step takes {status.step_us:,} µs and a checkpoint {status.checkpoint_us:,}, and "
            f"the floor is {cadence.floor_s:g} s (effort.checkpoint_floor_s in the budgets)."
        )
        yield (
            f"the checkpoint interval is {status.checkpoint_every:,} steps, not {expected:,}. "
            + ("The job was stored with that one." if cadence.checkpoint_every else why)
        )


def check_checkpoints(before: Status, after: Status, cadence: Cadence) -> Iterator[str]:
    """Checks the checkpoints between two stops, by the step time that the firmware used."""
    unsaved, every = after.step - after.saved_step, cadence.checkpoint_every
    if every or after.step == cadence.steps:
        due = after.step if after.step == cadence.steps else after.step // every * every
        if after.saved_step != (expected := max(due, before.saved_step)):
            yield (
                f"after step {after.step:,} of {cadence.steps:,} the newest checkpoint is at step "
                f"{after.saved_step:,}, not {expected:,}. Look at when a checkpoint falls due."
            )
    elif unsaved >= after.checkpoint_every:
        yield (
            f"a checkpoint is overdue: {unsaved:,} steps are unsaved, and the interval is "
            f"{after.checkpoint_every:,}. Look at when a checkpoint falls due."
        )
    elif unsaved == 0 and after.step == before.step + 1:
        gap = after.step - before.saved_step
        if gap < (shortest := cadence.shortest_interval(before.checkpoint_us, after.step_us)):
            yield (
                f"checkpoints come too often, which wears the flash out: the one at step "
                f"{after.step:,} came {gap:,} after the last, and the interval is at least "
                f"{shortest:,}. Look at when a checkpoint falls due."
            )


def check_time_left(status: Status, cadence: Cadence, tolerance: float = 0.001) -> Iterator[str]:
    steps, step = cadence.steps, status.step
    if cadence.checkpoint_every:
        checkpoints = cadence.times_due(cadence.checkpoint_every, step, steps)
    else:
        checkpoints = math.ceil((steps - status.saved_step) / max(1, status.checkpoint_every))
    evaluations = cadence.times_due(cadence.eval_every, step, steps)
    parts_s = (
        (steps - step) * status.step_us / 1e6,
        checkpoints * status.checkpoint_us / 1e6,
        evaluations * cadence.evaluation_steps * status.step_us / 1e6,
    )
    expected_s = min(sum(parts_s), _MAX_LEFT_S) if parts_s[0] else 0
    rounding_s = 1 + evaluations / 1e6 if expected_s else 0
    if abs(status.left_s - expected_s) > rounding_s + tolerance * expected_s:
        yield (
            f"the time left is given as {status.left_s:,} s at step {step:,} of {steps:,}, but the "
            "board's own times make it {:,.0f} s of steps, {:,.0f} of checkpoints and {:,.0f} of "
            "evaluations".format(*parts_s)
        )


def check_elapsed(
    before: Status, after: Status, step_us: Sequence[int], cadence: Cadence
) -> Iterator[str]:
    """Checks the elapsed time. `step_us` holds as many of the step times between as are known."""
    saved = after.saved_step != before.saved_step
    least_us = sum(step_us) + saved * after.checkpoint_us
    steps = after.step - before.step
    evaluations = cadence.times_due(cadence.eval_every, before.step, after.step)
    checkpoints = saved + steps // (cadence.checkpoint_every or cadence.steps)
    work_us = (steps + evaluations * cadence.evaluation_steps) * after.step_us
    work_us = max(least_us, work_us + checkpoints * after.checkpoint_us)
    grown_us = after.elapsed_us - before.elapsed_us
    if not least_us <= grown_us <= _OVERHEAD_FACTOR * work_us + _OVERHEAD_US:
        yield (
            f"the elapsed time grew by {grown_us:,} µs from step {before.step:,} to "
            f"{after.step:,}, in which the board's work took {work_us:,.0f}"
        )


def check_averages(before: Status, status: Status, records: Sequence[StepRecord]) -> Iterator[str]:
    """Takes the steps between two stops of a model that began at step 0. Each average is a plain
    mean at first, and then exponential."""
    loss, step_us = before.loss if before.step else 0.0, before.step_us
    for record in records:
        loss += (record.loss - loss) / min(record.step, _LOSS_SPAN_STEPS)
        span = min(record.step, _TIME_SPAN_STEPS)
        step_us = math.floor(step_us + (record.us - step_us) / span + 0.5)
    tolerance = 1e-5 * max([abs(loss), *(abs(record.loss) for record in records)])
    if records and (status.step_us != step_us or not abs(status.loss - loss) <= tolerance):
        yield (
            f"at step {status.step:,}, `status` has loss={status.loss:.6g} and step_us="
            f"{status.step_us}, but the steps' own figures make them {loss:.6g} and {step_us}"
        )
