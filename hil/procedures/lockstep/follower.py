"""Following a board through a schedule with the reference, a stretch of steps at a time.

Both train from the board's own weights, and each loss and the stretch's last weights are compared.
A stretch that misses is run again in halves. Only a single step can fail the check, because there
both start from the same bits and rounding has no time to grow.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hil.oracle.comparison import LOSS, Expected, compare, is_wrong
from hil.oracle.expectations import Expectations, Key, Model
from hil.procedures.lockstep.board_model import BoardModel
from hil.protocol.settings import Settings
from hil.results.model import TensorError


class Follower:
    def __init__(
        self, board: BoardModel, expectations: Expectations, job: Settings, most_line_bytes: int
    ) -> None:
        self._board, self._expectations, self._job = board, expectations, job
        self._most_line_bytes = most_line_bytes
        self._label = ""
        self.step, self.model = 0, board.initial  # where the board is now
        self.errors: list[TensorError] = []
        self.problems: list[str] = []
        self.compared = 0  # the number of steps compared
        self.loosely = 0  # how many of those were in stretches that drifted by rounding
        self.failed = False

    @property
    def state(self) -> str:
        return f"{self._label}step {self.step} of {self._job.steps}"

    def go_to(self, step: int, model: Model, label: str = "") -> None:
        self._board.restore(self._job, step, model)
        self.step, self.model, self._label = step, model, label

    def follow(self, steps: int) -> None:
        """Trains the board on, unless it has failed. A learner that has no `update` is compared in
        the last of the steps only."""
        if self.failed:
            return
        if steps > 1 and not self._expectations.reference.optimizer:
            self._skip(steps - 1)
            steps = 1
        if steps == 1:
            self._follow_one()
        elif steps:
            self._follow_stretch(steps)

    def _skip(self, steps: int) -> None:
        self._board.board.train(steps)
        self.step, self.model = self.step + steps, self._board.read()

    def _follow_one(self) -> None:
        board, before = self._board, self.model
        losses = board.train(1)
        after, gradients = board.read(), board.gradients()
        reported: dict[Key, Any] = {("activation", LOSS): losses or math.nan}
        reported |= {("gradient", name): x for name, x in gradients.items()} | after.by_key()
        finite = {name: x for name, x in gradients.items() if np.isfinite(x).all()}
        batch = board.batch(self.step)
        for expected in self._expectations.of_step(before, batch, self.step, finite):
            errors = self._compare(reported, expected)
            self.failed = any(map(is_wrong, errors))
            if not self.failed:
                break
        self.errors += errors
        self._advance(1, after)

    def _follow_stretch(self, steps: int) -> None:
        board, before, first = self._board, self.model, self.step
        losses = board.train(steps)
        after = board.read()
        reported: dict[Key, Any] = {("activation", LOSS): losses or math.nan, **after.by_key()}
        batches = [board.batch(step) for step in range(first, first + steps)]

        def agrees(*, perturb: bool) -> bool:
            expected = self._expectations.of_steps(before, batches, first, perturb=perturb)
            return not any(map(is_wrong, self._compare(reported, expected)))

        if agrees(perturb=False):
            self._advance(steps, after)
        elif board.line_bytes > self._most_line_bytes and agrees(perturb=True):
            self.loosely += steps
            self._advance(steps, after)
        else:
            self._follow_halves(steps, after)

    def _follow_halves(self, steps: int, first_result: Model) -> None:
        first = self.step
        self.go_to(first, self.model, self._label)
        for half in (steps // 2, steps - steps // 2):
            self.follow(half)
        if self.failed:
            return
        again = self.model.by_key()
        if not all(np.array_equal(x, again[key]) for key, x in first_result.by_key().items()):
            self.failed = True
            self.problems.append(
                f"steps {first} to {self.step - 1} of {self._job.steps} left the reference, and "
                "gave other weights when they were run again from the same state. A step depends "
                "on something that hil_weights() and hil_state() do not declare: look for a static "
                "variable, a buffer that is not cleared, or a race."
            )

    def _compare(
        self, reported: Mapping[Key, Any], expected: Mapping[Key, Expected]
    ) -> list[TensorError]:
        tolerance = self._board.board.learner.tolerance
        return [
            compare(self.state, *key, reported[key], each, tolerance)
            for key, each in expected.items()
            if key in reported
        ]

    def _advance(self, steps: int, model: Model) -> None:
        self.step, self.model, self.compared = self.step + steps, model, self.compared + steps
