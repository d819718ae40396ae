"""Checks a long run's own measurements against the limits that its project declares."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np

from hil.checks.budgets import Budgets, failure_message
from hil.checks.series import (
    bounds_of,
    goals_met,
    judge_series,
    own_limited_names,
    series_failure_message,
)
from hil.errors import FirmwareError, UsageError
from hil.protocol.client import Client

_TAKES = ("last", "min", "max")  # the values that a board keeps of each figure, by their codes
_MAX_BOUNDS = 20  # as in firmware/core/hil/store/limits.c
_HOST_FIGURES = ("heldout_loss", "heldout_drop_percent")  # which hil_report() does not give


def packed_limits(budgets: Budgets) -> bytes:
    """Returns the data of the `limits` command, with which the board judges the run itself."""
    largest = float(np.finfo(np.float32).max)
    bounds = [
        struct.pack(
            "<If?B?x", zlib.crc32(name.encode()), min(max(bound.value, -largest), largest),
            bound.is_maximum, _TAKES.index(bound.take), bound.shows_learning,
        )
        for name in own_limited_names(budgets)
        for bound in bounds_of(budgets, name)
        if bound.take in _TAKES and name not in _HOST_FIGURES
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
    client: Client, budgets: Budgets, heldout_loss: float, *, all_must_arrive: bool
) -> Verdict:
    """Judges a finished run, which must have been evaluated since the board last started.

    With `all_must_arrive`, it fails if the firmware never reported a declared figure with a limit.
    """
    last, extremes = client.metrics() | {"heldout_loss": heldout_loss}, client.extremes()
    names = [name for name in own_limited_names(budgets) if name != "heldout_drop_percent"]
    judged = {
        name: judge_series(budgets, name, [last[name]], extremes=extremes.get(name, ()))
        for name in names
        if name in last and budgets.quantity(name).take in (None, *_TAKES)
    }
    missed = [
        series_failure_message(budgets, m, [last[m.name]]) for m in judged.values() if not m.passed
    ]
    expected = budgets.declared if all_must_arrive else ()
    absent = [name for name in names if name in expected and name not in last]
    missed += [failure_message(budgets.measure(name, None)) for name in absent]
    return Verdict(
        FirmwareError(f"{'; '.join(missed)}.", cause="limit") if missed else None,
        learned=bool(goals_met(budgets, judged.values())),
        not_judged=[name for name in names if name not in judged and name not in absent],
    )
