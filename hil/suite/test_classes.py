"""A classifier tells apart as many classes as it did. Its accuracy can hide the loss of a rare one,
and so can held-out data that has lost that class too."""

from collections.abc import Callable

import numpy as np

from hil.board import Board
from hil.checks.budgets import Effort
from hil.protocol.dataset import Examples
from hil.protocol.teaching import Teacher
from hil.results.model import Allowance, Measurement
from hil.runner.limits import Limits
from hil.runner.outcomes import NotApplicable
from hil.suite.fixtures import ShortRun

_LEAST_EXAMPLES, _MOST_EXAMPLES = 4, 64  # tried of each class, until one is recognized


def test_classes_are_recognized(
    short_run: ShortRun,
    session_board: Board,
    effort: Effort,
    limits: Limits,
    record: Callable[..., None],
) -> None:
    """A class is recognized if `predict` is right for any of its held-out examples. The history
    judges their number. This follows the short run, whose model the board still holds."""
    board = session_board
    if not (board.identity.outputs and isinstance(board.data, Examples)):
        raise NotApplicable
    teacher = Teacher(board.client)
    signature = teacher.signature
    if signature.classes == 1:
        raise NotApplicable
    if board.client.status().step != len(short_run.losses):
        board.start()
        board.train()
    rows = signature.rows(board.data.heldout)
    affordable = effort.lockstep_bytes // (signature.example_bytes * signature.classes)
    tries = int(np.clip(affordable, _LEAST_EXAMPLES, _MOST_EXAMPLES))

    def is_recognized(number: int) -> bool:
        examples = rows[signature.classes_of(rows) == number]
        spread = np.array_split(examples, min(tries, len(examples))) if len(examples) else []
        return any(
            signature.accuracy(each[:1], teacher.predict_all(each["x"][:1])) for each in spread
        )

    missed = [number for number in range(signature.classes) if not is_recognized(number)]
    limits.record(Measurement(
        name="classes_recognized", value=signature.classes - len(missed), unit="count", passed=True,
        meaning="the classes that `predict` gets right for a held-out example", nature="exact",
        better="higher", allowance=Allowance(amount=0.5), test="test_classes_are_recognized",
    ))  # fmt: skip
    if missed and len(short_run.losses) == board.job.steps:
        record(warnings=[
            "the trained model recognizes no held-out example of class "
            f"{', '.join(map(str, missed[:20]))}. Check that `load` gives it examples to train on "
            "and to hold out, and that `predict` can choose it."
        ])  # fmt: skip
