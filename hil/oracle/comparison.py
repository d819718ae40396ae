"""The lock-step check's comparison of a board's values with a reference's, and its diagnosis."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.results.model import Gap, TensorError

Array = NDArray[np.float64]

LOSS, HELDOUT_LOSS = "loss", "heldout_loss"  # compared like tensors, as the quantity "activation"
_MAX_LISTED = 8
_SMALLEST_SIZE = 1e-30  # below this, float32 products underflow


@dataclass(frozen=True)
class Expected:
    """What a correct board reports for one tensor: all its elements, or its fingerprint."""

    values: NDArray[np.floating[Any]] | float
    size: float  # errors are measured as a share of this
    rounding: Array | float = 0.0  # how far rounding alone is known to move the values


def compare(
    state: str,
    quantity: str,
    tensor: str,
    reported: ArrayLike,
    expected: Expected,
    tolerance: float,
    distance: Callable[[Array], Any] = np.abs,
) -> TensorError:
    """Returns the error of the element that is furthest beyond what it is allowed. For a
    fingerprint, `distance` estimates the whole tensor's error from the differences of its sums."""
    size = max(expected.size, _SMALLEST_SIZE)
    errors = np.ravel(distance(np.asarray(reported, np.float64) - expected.values)) / size
    allowed = np.broadcast_to(tolerance + np.ravel(expected.rounding) / size, errors.shape)
    worst = int(np.argmax(errors / np.maximum(allowed, _SMALLEST_SIZE)))  # NaN is the worst
    return TensorError(
        state=state, tensor=tensor, quantity=quantity, error=errors[worst], tolerance=allowed[worst]
    )


def is_wrong(comparison: TensorError) -> bool:
    return not comparison.error <= comparison.tolerance  # NaN is wrong too


def one_of_each(errors: Iterable[TensorError]) -> tuple[TensorError, ...]:
    """Keeps each value's first miss, or else its largest error, so that the results stay small."""
    groups: dict[tuple[str, str], list[TensorError]] = {}
    for each in errors:
        groups.setdefault((each.quantity, each.tensor), []).append(each)
    return tuple(
        next(filter(is_wrong, group), None) or max(group, key=lambda each: each.error)
        for group in groups.values()
    )


@dataclass(frozen=True, order=True)
class Origin:
    """Where in a training step a value is computed."""

    order: tuple[int, ...]  # a step computes the values with a lower order first
    code: str  # the code that runs between the value before and this one


_STAGES = {
    LOSS: "the forward pass, or the mean over the batch",
    "gradient": "the backward pass, at the wrong tensor that is nearest the loss",
    "momentum": "the optimizer's update of its state",
    "change": "the optimizer's update of the weights, or its schedule",
    HELDOUT_LOSS: (
        "evaluate(), which must return the mean of the reference's loss over the held-out examples "
        "(if it is meant to compute another loss, give the learner a `heldout_loss`)"
    ),
}


def stage_of(error: TensorError) -> Origin:
    """Places a value of a model whose layers the harness does not know."""
    stage = error.tensor if error.quantity == "activation" else error.quantity
    return Origin((list(_STAGES).index(stage),), _STAGES[stage])


@dataclass(frozen=True)
class Findings:
    errors: tuple[TensorError, ...] = ()
    problems: tuple[str, ...] = ()  # failures that are not about one tensor
    origin_of: Callable[[TensorError], Origin] = stage_of
    gaps: tuple[Gap, ...] = ()
    summary: str = ""  # how much of the run was followed

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            self.errors + other.errors,
            self.problems + other.problems,
            self.origin_of if self.errors else other.origin_of,
            self.gaps + other.gaps,
            self.summary or other.summary,
        )

    @property
    def failure(self) -> str | None:
        """The failure to report. A wrong tensor comes first, because it explains any other."""
        return _diagnose(self.errors, self.origin_of) or next(iter(self.problems), None)


def _diagnose(
    errors: Sequence[TensorError], origin_of: Callable[[TensorError], Origin]
) -> str | None:
    """Names the earliest point of a step at which the board leaves the reference in any state."""
    wrong = sorted(filter(is_wrong, errors), key=origin_of)
    if not wrong:
        return None
    first, origin = wrong[0], origin_of(wrong[0])
    what = {LOSS: "the loss", HELDOUT_LOSS: "the held-out loss"}.get(first.tensor)
    if first.quantity != "activation" or not what:
        what = f"the {first.quantity} of {first.tensor}"
    if first.quantity == "momentum" and origin_of is stage_of:  # a project's may be any state
        what = f"the optimizer's state {first.tensor}"
    size = f"is off by {first.error:.2g} of its size" if first.error < math.inf else "is not finite"
    also = [e.tensor for e in wrong[1:] if (e.state, e.quantity) == (first.state, first.quantity)]
    peers = dict.fromkeys(e.tensor for e in errors if origin_of(e) == origin)
    missed = {e.tensor for e in wrong if e.quantity == first.quantity}
    right = [name for name in peers if name not in missed]
    return (
        f"{what} {size}; the tolerance is {first.tolerance:.2g}. The error begins in "
        f"{origin.code}: all that a step computes before it agrees with the reference. "
        f"State: {first.state}."
        + (f" Also wrong: {', '.join(also)}." if also else "")
        + (f" Right: {', '.join(right)}." if 0 < len(right) <= _MAX_LISTED else "")
    )
