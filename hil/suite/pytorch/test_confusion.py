"""A classifier's accuracy is that of its own outputs, which also give its confusion matrix."""

import math
from collections.abc import Callable

import pytest

from hil.board import Board
from hil.checks.budgets import Effort
from hil.procedures.lockstep.board_model import heldout_sample
from hil.pytorch.board_module import heldout_outputs
from hil.pytorch.confusion import confusion_matrix
from hil.runner.outcomes import NotApplicable
from hil.suite.fixtures import ShortRun

_MAX_CLASSES = 100


def test_the_accuracy_is_that_of_the_outputs(
    short_run: ShortRun, session_board: Board, effort: Effort, record: Callable[..., None]
) -> None:
    """This follows the short run, whose model the board still holds."""
    client, data, loss = session_board.client, session_board.data, session_board.job.loss
    if loss == "mse":
        raise NotApplicable
    if loss == "cross_entropy" and data.program.output_shape[0] > _MAX_CLASSES:
        raise NotApplicable("the confusion matrix", f"there are over {_MAX_CLASSES} classes")
    if client.status().step != len(short_run.losses):
        session_board.start()
        session_board.train()
    affordable = effort.lockstep_bytes // (4 * math.prod(data.program.output_shape))
    count = max(1, min(effort.eval_windows, len(data.heldout), affordable))
    client.evaluate(count)
    reported = client.metrics().get("accuracy", math.nan)
    outputs = heldout_outputs(client, data.program, count)
    matrix = confusion_matrix(outputs, heldout_sample(data.heldout, count)["y"], loss)
    record(confusion=tuple(map(tuple, matrix.tolist())))
    counted = 100 * matrix.trace() / matrix.sum()
    assert reported == pytest.approx(counted, abs=1e-3), (
        f"the firmware reports an accuracy of {reported:.6g}%, but {counted:.6g}% of its own "
        f"outputs for those {count:,} examples are right"
    )
