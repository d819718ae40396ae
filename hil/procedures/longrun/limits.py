"""Checks a long run's own measurements against the limits that its project declares."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hil.checks.budgets import IF_FROM_TESTS, Budgets, failure_message
from hil.checks.series import (
    Bound,
    bounds_of,
    goals_met,
    judge_series,
    own_limited_names,
    series_failure_message,
)
from hil.errors import FirmwareError, UsageError
from hil.protocol.client import Client
from hil.protocol.replies import Status, StoredJob

_TAKES = ("last", "min", "max")  # the values that a board keeps of each figure, by their codes
_MAX_BOUNDS = 20  # as in firmware/core/hil/store/limits.c
_HOST_FIGURES = ("heldout_loss", "heldout_drop_percent")  # which hil_report() does not give
_LARGEST = float(np.finfo(np.float32).max)


def _board_bounds(budgets: Budgets, name: str, *, required: bool) -> Iterator[Bound]:
    """A board keeps no mean or median, so such a figure gets a bound that any number meets."""
    if budgets.quantity(name).take in (None, *_TAKES):
        yield from bounds_of(budgets, name)
    elif required:
        yield Bound(_LARGEST, is_maximum=True, take="max", shows_learning=False)


def packed_limits(budgets: Budgets, required: Sequence[str] = ()) -> bytes:
    """Returns the data of the `limits` command, with which the board judges the run itself. It
    fails a run that never reports one of the `required` figures."""
    bounds = [
        struct.pack(
            "<If?B??", zlib.crc32(name.encode()), min(max(bound.value, -_LARGEST), _LARGEST),
            bound.is_maximum, _TAKES.index(bound.take), bound.shows_learning, name in required,
        )
        for name in own_limited_names(budgets)
        if name not in _HOST_FIGURES
        for bound in _board_bounds(budgets, name, required=name in required)
    ]  # fmt: skip
    if len(bounds) > _MAX_BOUNDS:
        raise UsageError(
            f"the project sets {len(bounds)} bounds on its own measurements, and a board judges "
            f"at most {_MAX_BOUNDS} in a long run. Remove a `min` or a `max` from some of them."
        )
    return b"".join(bounds)


@dataclass(frozen=True)
class Verdict:
    failure: FirmwareError | None
    learned: bool  # a figure such as the accuracy met its goal
    not_judged: list[str]  # figures with a limit that a long run cannot judge


def judge_limits(
    client: Client, budgets: Budgets, status: Status, stored: StoredJob, required: Sequence[str]
) -> Verdict:
    """Judges a finished run, which must have been evaluated since the board last started."""
    last, extremes = client.metrics() | {"heldout_loss": status.heldout}, client.extremes()
    names = [name for name in own_limited_names(budgets) if name != "heldout_drop_percent"]
    judged = {
        name: judge_series(budgets, name, [last[name]], extremes=extremes.get(name, ()))
        for name in names
        if name in last and budgets.quantity(name).take in (None, *_TAKES)
    }
    missed = [
        series_failure_message(budgets, m, [last[m.name]]) for m in judged.values() if not m.passed
    ]
    absent = [name for name in names if name in required and name not in last]
    # A reset clears the figures, but the board's own verdict on these same limits outlives it.
    if not status.resumed_step or stored.limits_crc != zlib.crc32(packed_limits(budgets, required)):
        since = f" since the reset at step {status.resumed_step:,}" * bool(status.resumed_step)
        why = f"{since}. {IF_FROM_TESTS}"
        missed += [failure_message(budgets.measure(name, None)) + why for name in absent]
    return Verdict(
        FirmwareError(f"{'; '.join(missed)}.", cause="limit") if missed else None,
        learned=bool(goals_met(budgets, judged.values())),
        not_judged=[name for name in names if name not in judged and name not in absent],
    )
