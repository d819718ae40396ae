"""A whole run: build, test every board, judge against history, and publish."""

import contextlib
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hil.errors import BenchError, HilError, UsageError, unforeseen
from hil.history.baseline_file import BaselineFile, read_baseline_file
from hil.history.judging import judge_and_record
from hil.project.learners import built_in_names
from hil.report.folder import claim, withdraw
from hil.report.provenance import new_results
from hil.report.publish import publish
from hil.results.model import BoardResult, Results
from hil.results.progress import Log
from hil.runner.assignment import RunRequest, assign
from hil.runner.code_coverage import assign_instrumented, with_coverage
from hil.runner.outcomes import case_for
from hil.runner.stopping import deadline_error, ignore_interrupts, interruption_error
from hil.runner.supervisor import Show, supervise

_UNFINISHED = BenchError("this run has not ended, or was killed.", cause="unfinished")


def execute(request: RunRequest, deadline_s: float | None, log: Log, show: Show) -> Results:
    """Runs the tests and always publishes the results. A UsageError is raised after publishing, and
    every other failure is recorded in the results."""
    started = time.monotonic()
    wait_s = request.boards.wait if deadline_s is None else min(request.boards.wait, deadline_s)
    with claim(request.out, wait_s, log):
        # If this run is killed, the previous run's verdict must not be taken for this one's.
        withdraw(request.out, request.command, _UNFINISHED)
        if not request.coverage:
            return _execute(request, started, deadline_s, log, show)
        with tempfile.TemporaryDirectory(prefix="hil-coverage-") as counters:
            return _execute(request, started, deadline_s, log, show, Path(counters).resolve())


def _execute(
    request: RunRequest,
    started: float,
    deadline_s: float | None,
    log: Log,
    show: Show,
    counters: Path | None = None,
) -> Results:
    results = new_results(request.command, request.source)
    learner = request.settings.chosen.learner.name
    boards = [BoardResult(name="bench", kind="unknown", learner=learner)]
    usage: UsageError | None = None
    baselines = BaselineFile()
    deadline = None if deadline_s is None else started + deadline_s
    try:
        with _alarm(deadline):
            targets = (
                request.boards.targets() if request.command == "run" else [request.boards.target()]
            )
            boards = [BoardResult(name=t.name, kind=t.kind, learner=learner) for t in targets]
            if project := request.settings.chosen.project:
                baselines = read_baseline_file(project.folder, [learner, *built_in_names()])
            else:
                baselines = read_baseline_file(Path())
            if counters:
                assignments = assign_instrumented(request, targets, counters, log)
            else:
                assignments = assign(request, targets, log)
        boards, usage = supervise(assignments, show, deadline)
    except (Exception, KeyboardInterrupt) as stop:  # noqa: BLE001
        ignore_interrupts()
        error = _explained(stop)
        usage = error if isinstance(error, UsageError) else None
        boards = [b.model_copy(update={"cases": (case_for("set-up", error),)}) for b in boards]
    update = {
        "boards": tuple(boards), "pytest_args": request.pytest_args,
        "duration_s": round(time.monotonic() - started, 2),
    }  # fmt: skip
    results = results.model_copy(update=update)
    if counters and boards[0].build_id:
        results = with_coverage(results, assignments[0], counters)
    elif usage is None and request.command == "run":
        results = judge_and_record(results, baselines)
    publish(results, request.out)
    if usage:
        raise usage
    return results


def _explained(stop: Exception | KeyboardInterrupt) -> HilError:
    if isinstance(stop, KeyboardInterrupt):
        return interruption_error()
    return stop if isinstance(stop, HilError) else unforeseen(stop)


@contextlib.contextmanager
def _alarm(deadline: float | None) -> Iterator[None]:
    """Raises an error inside the `with` block at the deadline, so that a build is bounded too."""

    def ring(*_: object) -> None:
        raise deadline_error()

    signal.signal(signal.SIGALRM, ring)
    if deadline is not None:
        signal.setitimer(signal.ITIMER_REAL, min(max(deadline - time.monotonic(), 1e-3), 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
