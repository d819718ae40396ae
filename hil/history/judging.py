"""Judging a run against its baselines: the main branch's earlier runs, and hil-baseline.toml."""

import sqlite3
from dataclasses import dataclass

from hil.errors import HilError
from hil.history.baseline_file import FILE_NAME, Accepted, BaselineFile
from hil.history.database import Series, history_path, open_history
from hil.history.regression import MIN_RUNS, Comparison, bad_signs, compare
from hil.history.tracked import (
    TREND_RUNS,
    Tracked,
    no_longer_measured,
    record_run,
    tracked_measurements,
    why_not_recorded,
)
from hil.report import figures
from hil.results.model import LAST_GOOD, REGRESSION, BoardResult, Case, Measurement, Results

_IF_NOISE = " If it is noise, give that measurement an `allowance`."


@dataclass(frozen=True)
class _Judged:
    measurement: Measurement
    failure: Case | None = None
    excused: bool = False  # it is worse than the main branch's, but `hil baseline` accepted that
    from_file: bool = False  # hil-baseline.toml has a value that the history has yet to record
    caveat: str = ""  # why it was not gated


def judge_and_record(results: Results, file: BaselineFile | None = None) -> Results:
    """Adds baselines, trends and regressions. A history that cannot be read leaves no verdict."""
    if not any(map(tracked_measurements, results.boards)):
        return results
    try:
        with open_history(history_path()) as db:
            boards = [
                _judge_board(db, file or BaselineFile(), results, board) for board in results.boards
            ]
    except HilError as error:
        case = Case(
            name="history",
            outcome="error",
            message=f"regressions were not checked: {error}",
            cause="history",
        )
        boards = [
            board.model_copy(update={"cases": (*board.cases, case)})
            if tracked_measurements(board)
            else board
            for board in results.boards
        ]
    return results.model_copy(update={"boards": tuple(boards)})


def _judge_board(
    db: sqlite3.Connection, file: BaselineFile, results: Results, board: BoardResult
) -> BoardResult:
    tracked = tracked_measurements(board)
    if not tracked:
        return board
    series, in_file = Series.find(db, results, board), file.accepted(results, board)
    judged = [_judge(each, series, in_file.get(each.key), results, board) for each in tracked]
    failures = [each.failure for each in judged if each.failure]
    failures += map(_not_measured, no_longer_measured(in_file, board))
    on_main = series.last_names() if series else []
    warnings = [
        f"the main branch measures {key} and this run does not, so it was not compared"
        for key in no_longer_measured(on_main, board)
    ]
    passed = board.verdict == "passed" and not failures
    reason = why_not_recorded(results, series) if passed else "it did not pass"
    pairs = list(zip(tracked, judged, strict=True))
    if reason is None:
        moved = [each.key for each, found in pairs if found.excused or found.from_file]
        series = record_run(db, series, results, board, moved)
        for key in in_file.keys() & moved:
            series.mark_reached(key, in_file[key].stamp)
    measurements = list(board.measurements)
    for each, found in pairs:
        measurements[each.index] = found.measurement
    return board.model_copy(
        update={
            "measurements": tuple(measurements),
            "cases": (*board.cases, *failures),
            "warnings": (*board.warnings, *warnings),
            "history": _summary(judged, reason),
        }
    )


def _judge(
    tracked: Tracked,
    series: Series | None,
    in_file: Accepted | None,
    results: Results,
    board: BoardResult,
) -> _Judged:
    """A value in hil-baseline.toml replaces the history's, until the main branch has a run with
    it. From then on the history goes on from that value, so that an improvement is held too."""
    measurement, key = tracked.measurement, tracked.key
    earlier = series.values(key) if series else []
    accepted = [value] if series and (value := series.accepted(key)) is not None else []
    from_file = in_file is not None and not (series and series.reached(key) == in_file.stamp)
    if in_file and tracked.rule == "noisy" and earlier:
        # Only the earlier runs can tell how noisy this time is.
        accepted += [in_file.value] if from_file else []
    elif in_file:
        earlier = [in_file.value] if from_file else [in_file.value, *earlier]
        accepted = []  # once the file has a value, only a change to the file accepts a worse one
    if not earlier:
        return _Judged(measurement)
    signs = bad_signs(measurement)
    found = compare(
        tracked.value, earlier, rule=tracked.rule, signs=signs, unit=measurement.unit,
        allowance=measurement.allowance, resolution=measurement.resolution,
        repeats=measurement.name in board.repeatable,
    )  # fmt: skip
    excused = found.regressed and any(
        all(sign * (tracked.value - value) <= found.allowance for sign in signs)
        for value in accepted
    )
    measurement = measurement.model_copy(
        update={
            "baseline": found.baseline,
            "regressed": found.regressed and not excused,
            "trend": series.trend(key, TREND_RUNS) if series else (),
        }
    )
    failure = None
    if measurement.regressed:
        origin = f"{LAST_GOOD} the one that {FILE_NAME} was written for."
        if not from_file or (tracked.rule == "noisy" and measurement.trend):
            last_good = measurement.trend[-1].commit[:10]
            origin = f"{LAST_GOOD} {last_good}.{_other_cause(results, measurement)}"
        failure = _regression(measurement, tracked.value, found, origin)
    return _Judged(measurement, failure, excused, from_file, _caveat(tracked, len(earlier)))


def _caveat(tracked: Tracked, runs: int) -> str:
    measurement = tracked.measurement
    if not bad_signs(measurement):
        return f"{measurement.name} is not gated, as it has no limit and no `better`"
    if tracked.rule == "noisy" and runs < MIN_RUNS and not measurement.allowance:
        return f"times are gated once it has {MIN_RUNS} runs"
    return "times on this clock are not gated" if tracked.rule == "shown" else ""


def _other_cause(results: Results, measurement: Measurement) -> str:
    """Returns a sentence on what, besides this run's own changes, may have made it worse."""
    commits = [point.commit for point in measurement.trend]
    if results.commit is None:
        return " If this firmware is another project's, give it its own HIL_STATE_DIR."
    if results.dirty:
        return ""
    if results.commit == commits[-1]:
        return " That is this commit: look at the compiler, the build's options and the bench."
    if results.commit in commits:
        return " This commit is older, and passed in its day."
    return "" if results.on_main else " If the main branch has improved since, merge it."


def _regression(measurement: Measurement, value: float, found: Comparison, origin: str) -> Case:
    now, before, allowance = (
        figures.quantity(number, measurement.unit)
        for number in (value, found.baseline, found.allowance)
    )
    if now == before:
        now, before = (figures.exact(x, measurement.unit) for x in (value, found.baseline))
    verb = "crept, over several runs," if found.crept else "went"
    return Case(
        name=f"history[{measurement.name}]",
        outcome="failed",
        cause=REGRESSION,
        message=(
            f"{measurement.name} {verb} from {before} to {now} ({figures.change(measurement)}); "
            f"the allowance is {allowance}. {origin} If this is deliberate, run "
            f"`hil baseline`.{_IF_NOISE * (measurement.nature == 'varying')}"
        ),
    )


def _not_measured(key: str) -> Case:
    return Case(
        name=f"history[{key}]",
        outcome="failed",
        cause=REGRESSION,
        message=(
            f"{FILE_NAME} has a value for {key}, and this run has none to compare with it. If it "
            "was renamed or removed on purpose, run `hil baseline`."
        ),
    )


def _summary(judged: list[_Judged], why_not: str | None) -> str:
    """Says in one sentence what the run was compared with, and whether it was recorded."""
    compared = [each for each in judged if each.measurement.baseline is not None]
    sources = dict.fromkeys(FILE_NAME if each.from_file else "the main branch" for each in compared)
    parts = [f"compared with {' and '.join(sources)}" if sources else "no baseline yet"]
    parts += dict.fromkeys(each.caveat for each in judged if each.caveat)
    if any(each.excused for each in judged):
        parts.append("an accepted change was let through")
    parts.append(f"not recorded, as {why_not}" if why_not else "this run was recorded")
    return "; ".join(parts) + "."
