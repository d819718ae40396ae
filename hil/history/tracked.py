"""Which of a run's measurements the history follows, and how a run is recorded in it."""

import math
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hil.history.database import Series
from hil.history.regression import Rule, bad_signs, rule_for
from hil.report.provenance import may_hold
from hil.report.wording import problems
from hil.results.model import REGRESSION, BoardResult, Measurement, Results

TREND_RUNS = 40


@dataclass(frozen=True)
class Tracked:
    """A measurement that is compared from run to run."""

    index: int  # its place among the board's measurements
    key: str  # its name, with a number if the board measured that name more than once
    value: float
    rule: Rule
    measurement: Measurement

    @property
    def gated(self) -> bool:
        """Whether a change for the worse can fail a run."""
        return self.rule != "shown" and bool(bad_signs(self.measurement))


def tracked_measurements(board: BoardResult) -> list[Tracked]:
    """Returns the measurements to track. There are none after an injected or a bench fault."""
    if board.fault or board.verdict == "error":
        return []
    found = []
    names = [measurement.name for measurement in board.measurements]
    for index, measurement in enumerate(board.measurements):
        value, rule = measurement.value, rule_for(measurement, board.clock)
        if rule and value is not None and math.isfinite(value):
            repeat = names[:index].count(measurement.name)
            key = f"{measurement.name}#{repeat + 1}" if repeat else measurement.name
            found.append(Tracked(index, key, value, rule, measurement))
    return found


def no_longer_measured(keys: Iterable[str], board: BoardResult) -> list[str]:
    """Returns the keys that the run has no value for. A skipped or failed test may not have come
    to its measurement, so only a whole run with no other failure can tell."""
    if board.partial or not tracked_measurements(board) or other_problems(board):
        return []
    measured = {each.name for each in board.measurements}
    return [key for key in keys if key.partition("#")[0] not in measured]


def other_problems(board: BoardResult) -> list[str]:
    """Returns the names of the cases that did not pass, other than regressions."""
    return [case.name for case in problems(board) if case.cause != REGRESSION]


def why_not_recorded(results: Results, series: Series | None) -> str | None:
    """Returns the reason that a passing run stays out of the history, or None if it goes in."""
    if results.commit is None:
        return "its firmware is not in git"
    if not results.on_main:
        return "it is not of the main branch"
    if results.dirty:
        return "it has uncommitted changes"
    if series and series.is_superseded(results.commit):
        return "its commit is older than an accepted change"
    return None


def record_run(
    db: sqlite3.Connection,
    series: Series | None,
    results: Results,
    board: BoardResult,
    new_baselines: Iterable[str],
) -> Series:
    """Adds a board's run to its series, which it returns.

    The measurements that `new_baselines` names are from now on compared only with this run and
    later ones. A series that no project has claimed goes to the project that made its commits.
    """
    project = results.project
    if series is None or (
        project
        and not series.owned
        and not may_hold(Path(board.firmware), series.last_commits(TREND_RUNS))
    ):
        series = Series.create(db, results, board)
    if project:
        series.claim(project)
    run = series.add_run(results, {each.key: each.value for each in tracked_measurements(board)})
    for key in new_baselines:
        series.restart(key, run)
    return series
