"""`hil run --coverage`: the lines and branches of the firmware that a run executed, from gcovr."""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from hil.bench.target import Target
from hil.bench.virtual_target import VirtualTarget
from hil.build.generated import write_generated
from hil.build.instrumented import build_instrumented, find_gcov, linked_functions
from hil.build.model import Build
from hil.build.user import UserFirmware
from hil.checks.budgets import Budgets, without_time_limits
from hil.errors import BenchError, HilError, UsageError
from hil.files.paths import write_atomically
from hil.report.folder import COVERAGE_COUNTS, COVERAGE_PAGE, COVERAGE_TITLE
from hil.results.kinds import BoardKind
from hil.results.model import CodeCoverage, Gap, Results
from hil.results.progress import Log
from hil.runner.assignment import Assignment, RunRequest, assign
from hil.runner.outcomes import case_for
from hil.virtual.serve import attach_chip

_NOT_JUDGED = Gap(
    kind="check", name="time, memory and regressions", reason="--coverage changes the build"
)


def assign_instrumented(
    request: RunRequest, targets: list[Target], counters: Path, log: Log
) -> list[Assignment]:
    """Returns the one board's assignment, with a build that counts into the folder `counters`."""
    _check_request(request, targets)
    find_gcov()
    firmware = request.builds.source

    def make() -> Build:
        app = request.settings.app
        if isinstance(app, UserFirmware) and app.generated and not app.table.sources:
            # The page shows the source, so a model's must outlast its build.
            folder = write_generated(firmware, app, log)
            app = UserFirmware(
                app.folder, app.table.model_copy(update={"sources": (f"{folder}/main",)})
            )
        return build_instrumented(firmware, app, counters, log)

    (own,) = assign(request, targets, log, make)
    return [replace(own, budgets=_without_affected_limits(own.budgets))]


def _check_request(request: RunRequest, targets: list[Target]) -> None:
    target = targets[0]
    if request.builds.build:
        raise UsageError("--coverage compiles the firmware itself. Leave out --build.")
    if len(targets) > 1:
        raise UsageError("--coverage takes one virtual board. Add --board, or use --bench virtual.")
    if not isinstance(target, VirtualTarget) or target.kind is not BoardKind.VIRTUAL:
        raise UsageError("--coverage works only on the virtual board. Use --bench virtual.")
    with attach_chip(target.link) as served:
        if served:  # its last boot would outlive the run, and so would never be counted
            raise UsageError("--coverage cannot use a board that `hil virtual` serves. Stop that.")
    for name in (COVERAGE_PAGE, COVERAGE_COUNTS):
        if os.path.lexists(request.out / name):
            raise UsageError(
                f"{request.out / name} was not written by hil, and would be lost. Move it, or give "
                "--out another folder."
            )


def _without_affected_limits(budgets: Budgets) -> Budgets:
    """Removes the limits on times and sizes, which the counters change. A leak still fails."""
    budgets = without_time_limits(budgets)
    limits = dict(budgets.limits)
    for name, limit in limits.items():
        is_size = budgets.quantity(name).unit == "bytes" or ".memory." in limit.source
        if (is_size and name != "leak_bytes") or name == "core_percent":
            limits[name] = replace(limit, minimum=None, maximum=None, provisional=False)
    return replace(budgets, limits=limits)


def with_coverage(results: Results, assignment: Assignment, counters: Path) -> Results:
    """Writes the page, adds the figures, and keeps every measurement out of the history."""
    (board,) = results.boards
    untracked = [each.model_copy(update={"nature": "untracked"}) for each in board.measurements]
    update = {"measurements": tuple(untracked), "not_checked": (*board.not_checked, _NOT_JUDGED)}
    coverage = None
    try:
        coverage = _report(assignment, counters)
    except HilError as error:
        update["cases"] = (*board.cases, case_for("coverage", error))
    boards = (board.model_copy(update=update),)
    return results.model_copy(update={"boards": boards, "coverage": coverage})


def _report(assignment: Assignment, counters: Path) -> CodeCoverage:
    if not any(counters.glob("*.gcda")):
        raise BenchError("there is no coverage, because the firmware saved no counts.")
    request = assignment.request
    root, app = request.source.resolve(), request.settings.app
    measured = [f"{request.builds.source.resolve()}/core/"]
    if isinstance(app, UserFirmware):
        named = (*app.sources(), *app.include_folders())
        measured = [f"{root}/", *(str((root / name).resolve()) for name in named)]
    counts, summary, page = (
        counters / name for name in (COVERAGE_COUNTS, "sum.json", COVERAGE_PAGE)
    )
    _run_gcovr(
        counters, root, *(f"--filter={re.escape(path)}" for path in measured),
        f"--gcov-executable={shlex.join(find_gcov())}", f"--gcov-object-directory={counters}",
        "--gcov-ignore-errors=source_not_found",  # the build's stand-in headers are gone by now
        "--gcov-ignore-parse-errors=negative_hits.warn",  # a reset cut a function short
        "--gcov-suspicious-hits-threshold=0", f"--json={counts}", str(counters),
    )  # fmt: skip
    if not isinstance(app, UserFirmware) and assignment.build.elf and sys.platform != "darwin":
        exclude_unlinked(counts, assignment.build.elf)
    _run_gcovr(
        counters, root, f"--add-tracefile={counts}", f"--json-summary={summary}",
        f"--html-details={page}", "--html-single-page", "--html-self-contained",
        f"--html-title={COVERAGE_TITLE}",
    )  # fmt: skip
    totals = json.loads(summary.read_bytes())
    if not totals["line_total"]:
        raise BenchError(f"gcovr found no counts for the sources in {root}.")
    write_atomically(request.out / COVERAGE_PAGE, page.read_bytes())
    write_atomically(request.out / COVERAGE_COUNTS, counts.read_bytes())
    return CodeCoverage(
        lines_percent=totals["line_percent"],
        branches_percent=totals["branch_percent"] if totals["branch_total"] else 100.0,
    )


def _run_gcovr(folder: Path, root: Path, *options: str) -> None:
    no_settings = folder / "cfg"
    no_settings.touch()
    command = [
        sys.executable, "-P", "-m", "gcovr", f"--config={no_settings}", f"--root={root}",
        "--merge-lines", "--merge-mode-functions=merge-use-line-min", *options,
    ]  # fmt: skip
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise BenchError(f"gcovr could not read the counts:\n{done.stderr[-2000:]}")


def exclude_unlinked(counts: Path, elf: Path) -> None:
    """Marks the library's functions that this app cannot reach, so that they are not counted."""
    linked, report = linked_functions(elf), json.loads(counts.read_bytes())
    anywhere = {name for _, name in linked}
    for file in report["files"]:
        source = Path(file["file"]).name
        kept = {name for home, name in linked if home in ("", source)}
        if source.endswith(".h"):  # its functions are compiled into the files that include it
            kept = anywhere
        for line in file["lines"]:
            if line["function_name"] not in kept:
                for each in (line, *line["branches"]):
                    each["gcovr/excluded"] = True
    counts.write_text(json.dumps(report))
