"""Accepting a run's measurements as the baseline, in the repository and in the history."""

from dataclasses import dataclass
from pathlib import Path

from hil.errors import UsageError
from hil.history.baseline_file import read_baseline_file, write_accepted
from hil.history.database import Series, history_path, open_history
from hil.history.tracked import (
    no_longer_measured,
    other_problems,
    record_run,
    tracked_measurements,
    why_not_recorded,
)
from hil.report.wording import has_regressed
from hil.results.model import MERGED, BoardResult, Measurement, Results


@dataclass(frozen=True)
class Acceptance:
    """A regression that is now accepted."""

    board: str
    measurement: Measurement
    in_force: bool  # if False, it becomes the baseline when the main branch reaches it


def acceptable_boards(results: Results) -> list[BoardResult]:
    """Returns the boards that passed, or failed only by regressions. Refuses any other run."""
    if results.command == MERGED:
        raise UsageError(
            "these results were merged from several jobs. Give each job's own results."
        )
    if results.command != "run":
        raise UsageError("only `hil run` is compared with a baseline. Give its results.")
    if results.coverage:
        raise UsageError("--coverage changes the build, so this run cannot be a baseline.")
    regressed = [board for board in results.boards if has_regressed(board)]
    for board in regressed or results.boards:
        if others := other_problems(board):
            raise UsageError(
                f"{board.name} did not pass {others[0]}, so this run cannot be a baseline. "
                "Only regressions can be accepted: fix the rest, and run again."
            )
    return [board for board in results.boards if not other_problems(board)]


def accept_in_file(results: Results, folder: Path) -> int:
    """Writes the run's gated values to the folder's hil-baseline.toml. Returns how many changed.

    A time on silicon is written only if it regressed, since one run is a poor baseline for it.
    """
    changed = 0
    for board in acceptable_boards(results):
        before = read_baseline_file(folder).accepted(results, board)
        values = {}
        for each in tracked_measurements(board):
            is_new = each.key not in before or before[each.key].value != each.value
            if each.measurement.regressed or (each.gated and each.rule != "noisy" and is_new):
                values[each.key] = each.value
        removed = no_longer_measured(before, board)
        if values or removed:
            write_accepted(folder, results, board, values, removed)
        changed += len(values) + len(removed)
    return changed


def accept_in_history(results: Results) -> list[Acceptance]:
    """Returns the run's regressions, and accepts them in this machine's history, if it has the
    job's earlier runs."""
    accepted = []
    with open_history(history_path()) as db:
        for board in acceptable_boards(results):
            worse = [each for each in tracked_measurements(board) if each.measurement.regressed]
            series = Series.find(db, results, board) if worse else None
            in_force = series is not None and why_not_recorded(results, series) is None
            if in_force:
                record_run(db, series, results, board, [each.key for each in worse])
            elif series:
                for each in worse:
                    series.accept(each.key, each.value)
            accepted += [Acceptance(board.name, each.measurement, in_force) for each in worse]
    return accepted
