"""Checking the firmware's evaluate() against the reference."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.oracle.comparison import HELDOUT_LOSS, Findings, compare
from hil.oracle.expectations import Expectations
from hil.oracle.reference import Reference, Tensors
from hil.procedures.lockstep.board_model import BoardModel, heldout_sample
from hil.protocol.dataset import Examples
from hil.protocol.replies import Evaluation
from hil.protocol.settings import specs_of
from hil.results.model import Gap

_Loss = Callable[[Tensors, Any], float]  # the loss of some weights on some examples


@dataclass(frozen=True)
class Reading:
    """What evaluate() returned for some weights."""

    state: str
    weights: Tensors
    result: Evaluation


def check_evaluation(
    board: BoardModel, expectations: Expectations, readings: list[Reading]
) -> Findings:
    reference, data = expectations.reference, board.data
    heldout = data.heldout if isinstance(data, Examples) else None
    if heldout is None and not reference.evaluation:
        reason = "the firmware makes its own data, and the learner has no `heldout_loss`"
        return Findings(gaps=(Gap(kind="code", name="evaluate()", reason=reason),))
    for each in readings:
        if heldout is not None and not 0 < each.result.windows <= len(heldout):
            used = f"evaluate() says that it used {each.result.windows} held-out examples"
            return Findings(problems=(f"{used} of {len(heldout)}. Set *used to their count.",))

    def compared_with(loss: _Loss) -> Findings:
        errors = []
        for each in readings:
            expected = expectations.of_loss(loss(each.weights, _used(heldout, each.result.windows)))
            key, tolerance = ("activation", HELDOUT_LOSS), board.board.learner.tolerance
            errors.append(compare(each.state, *key, each.result.loss, expected, tolerance))
        return Findings(tuple(errors))

    if reference.evaluation:
        return compared_with(reference.heldout_loss)
    size = board.batch_size or 1
    findings = compared_with(_mean_loss(reference, size))
    for loss in _other_forms(reference, size) if findings.failure else ():
        with contextlib.suppress(UsageError):  # the reference need not work in this form
            if not (other := compared_with(loss)).failure:
                return other
    return findings


def _used(heldout: NDArray[Any] | None, count: int) -> NDArray[Any] | None:
    return None if heldout is None else heldout_sample(heldout, count)


def _mean_loss(reference: Reference, batch_size: int) -> _Loss:
    """Returns a function for the mean loss. The reference is only given batches of the size that it
    trains on, so each example that is left over fills a batch of its own."""

    def loss(weights: Tensors, examples: NDArray[Any]) -> float:
        whole = len(examples) - len(examples) % batch_size
        batches = [examples[at : at + batch_size] for at in range(0, whole, batch_size)]
        counts = [batch_size] * len(batches) + [1] * (len(examples) - whole)
        batches += [examples[[at] * batch_size] for at in range(whole, len(examples))]
        losses = [reference.gradients(weights, batch)[0] for batch in batches]
        return float(np.average(losses, weights=counts))

    return loss


def _other_forms(reference: Reference, batch_size: int) -> Iterator[_Loss]:
    """An evaluation usually leaves out what only regularizes training, such as label smoothing or
    a weight penalty. So it may match the reference with real settings at zero. It also takes a
    mean where the training loss is a sum."""
    settings = reference.settings
    reals = [spec.attribute for spec in specs_of(type(settings)) if spec.kind is float]
    for zeroed in [*([name] for name in reals), reals]:
        plain = settings.changed(**dict.fromkeys(zeroed, 0.0))
        yield _mean_loss(replace(reference, settings=plain), batch_size)

    def mean_of_a_sum(weights: Tensors, examples: NDArray[Any]) -> float:
        one, two = (reference.gradients(weights, examples[[0] * n])[0] for n in (1, 2))
        total = reference.gradients(weights, examples)[0]
        return total / len(examples) if math.isclose(2 * one, two) else math.nan

    yield mean_of_a_sum
