"""Which steps the lock-step check follows, within what the serial line and the time allow."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from hil.board import Board
from hil.checks.budgets import Effort
from hil.errors import UsageError
from hil.oracle.comparison import Findings, one_of_each
from hil.oracle.expectations import DivergedError, Expectations, Model
from hil.oracle.reference import Reference
from hil.procedures.lockstep.board_model import BoardModel, noisy_weights
from hil.procedures.lockstep.evaluation import Reading, check_evaluation
from hil.procedures.lockstep.follower import Follower
from hil.protocol.settings import Settings
from hil.protocol.tensors import GRADIENTS, WEIGHTS
from hil.results.model import Gap

_FIRST_STEPS = 2  # compared singly, since the second shows stale state from the first
_TIMED_STEPS = 16  # the next stretch, which is timed to see how many more will fit
_STRETCH_STEPS = 50  # the preferred length of a stretch, if the serial line allows it
_MAX_SAMPLES = 100


def check_job(board: Board, effort: Effort, long_job: Settings, *, short_run: bool) -> Findings:
    """Follows all of the board's job if that is a `short_run`. Then it follows as much of
    `long_job`, which has the real schedule, as the effort allows."""
    check = _Check(board, effort)
    with_long = not short_run or long_job.steps != board.job.steps
    line_bytes = effort.lockstep_bytes // (short_run + with_long)
    if short_run:
        check.follow_schedule(board.job, line_bytes, whole=True)
    if with_long:
        check.follow_schedule(long_job, line_bytes, whole=False)
    check.follow_perturbed_weights()
    return check.findings()


class _Check:
    def __init__(self, board: Board, effort: Effort) -> None:
        learner = board.learner
        self._effort, self._job = effort, board.job
        self._reference = Reference(
            learner.reference, learner.update, learner.framework, board.job, learner.heldout_loss
        )
        self._expectations = Expectations(self._reference)
        self._board = BoardModel(board)
        self._found = Findings(gaps=tuple(self._gaps()))
        self._readings: list[Reading] = []
        self._followed: list[str] = []

    def _gaps(self) -> Iterator[Gap]:
        if self._reference.optimizer:
            return
        yield Gap(kind="code", name="the optimizer", reason="the learner has no `update`")
        if not (shown := self._board.names(GRADIENTS)):
            raise UsageError(
                "the `reference` has nothing to be compared with. Call hil_gradient() after "
                "each hil_weights() in the firmware, or give the learner an `update`."
            )
        if hidden := ", ".join(name for name in self._board.names(WEIGHTS) if name not in shown):
            reason = "the firmware has no hil_gradient() for it"
            yield Gap(kind="code", name=f"the gradient of {hidden}", reason=reason)

    def follow_perturbed_weights(self) -> None:
        """Compares steps from perturbed weights. Fresh weights hide some bugs, since their biases
        are zero and their activations are small."""
        initial = self._board.initial
        weights = noisy_weights(initial.weights, self._job.seed)
        follower = Follower(self._board, self._expectations, self._job, 0)
        first = max(0, min(self._job.steps // 2, self._job.steps - _FIRST_STEPS))
        follower.go_to(first, Model(weights, initial.state), "perturbed weights, ")
        self._evaluate(follower)
        with contextlib.suppress(DivergedError):  # the run itself will show that
            for _ in range(min(_FIRST_STEPS, self._job.steps)):
                follower.follow(1)
        self._found += Findings(tuple(follower.errors))

    def follow_schedule(self, job: Settings, line_bytes: int, *, whole: bool) -> None:
        """Follows a schedule. Half of `line_bytes` is reserved for stretches that must be
        repeated."""
        if self._found.failure:
            return
        expectations = self._expectations
        if job is not self._job:  # a different schedule needs a new reference
            expectations = Expectations(replace(self._reference, settings=job))
        follower = Follower(self._board, expectations, job, self._board.line_bytes + line_bytes)
        follower.go_to(0, self._board.initial)
        reason = "more than the effort's schedule_steps, schedule_s or lockstep_bytes allow"
        try:
            self._walk(follower, job.steps, line_bytes // 2 // self._board.read_bytes, whole=whole)
        except DivergedError:
            reason = f"the reference itself diverges after step {follower.step:,}"
        gaps: tuple[Gap, ...] = ()
        if (left := job.steps - follower.compared) and not follower.failed:
            name = f"{left:,} of {job.steps:,} steps in the lock-step check"
            gaps = (Gap(kind="code", name=name, reason=reason),)
        self._found += Findings(tuple(follower.errors), tuple(follower.problems), gaps=gaps)
        count = f"{follower.compared:,} of the" if left else "all"
        self._followed.append(
            f"{count} {job.steps:,} steps of the {'short run' if whole else 'schedule'}"
            + f" ({follower.loosely:,} only as closely as rounding allows)" * bool(follower.loosely)
        )

    def _walk(self, follower: Follower, steps: int, reads: int, *, whole: bool) -> None:
        """Follows the steps. The first ones and the last are compared singly, with gradients."""
        last = steps - 1
        for _ in range(min(_FIRST_STEPS, last)):
            follower.follow(1)
        started = time.monotonic()
        follower.follow(min(_TIMED_STEPS, last - follower.step))
        step_s = (time.monotonic() - started) / _TIMED_STEPS
        most = steps if whole else self._effort.affordable_steps(step_s)
        longest = _STRETCH_STEPS if self._reference.optimizer else 1
        reads = reads if self._reference.optimizer else 2 * reads // 3  # and none is run again
        stretches = plan_stretches(range(follower.step, last), most, reads, longest)
        for stretch in [*stretches, range(last, steps)]:
            if stretch.start != follower.step and not follower.failed:
                follower.go_to(stretch.start, follower.model)
            follower.follow(len(stretch))
        if not follower.failed:
            self._evaluate(follower)

    def _evaluate(self, follower: Follower) -> None:
        result = self._board.board.client.evaluate(self._effort.eval_windows)
        self._readings.append(Reading(follower.state, follower.model.weights, result))

    def findings(self) -> Findings:
        found = self._found
        if not found.failure:
            found += check_evaluation(self._board, self._expectations, self._readings)
        summary = f"The reference followed {', and '.join(self._followed)}."
        worst = one_of_each(found.errors)
        return Findings(
            worst, found.problems, gaps=found.gaps, summary="" if found.failure else summary
        )


def plan_stretches(steps: range, most_steps: int, reads: int, longest: int) -> list[range]:
    """Covers `steps` with stretches of about `longest` steps, or with longer ones if there are too
    few `reads` of the model. If there are more than `most_steps`, it spreads stretches evenly
    over them instead, and the last one ends where they do."""
    if len(steps) <= most_steps:
        count = max(1, min(reads, -(-len(steps) // longest)))
        edges = [steps.start + len(steps) * n // count for n in range(count + 1)]
        return [range(*pair) for pair in pairwise(edges) if pair[0] < pair[1]]
    count = max(1, min(reads // 2, _MAX_SAMPLES, most_steps))  # each is written, then read
    length = min(most_steps // count, most_steps if longest > 1 else 1)
    ends = [steps.start + len(steps) * n // count for n in range(1, count + 1)]
    return [range(end - length, end) for end in ends]
