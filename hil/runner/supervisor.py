"""Runs each board in its own process, so that one that hangs holds up no other."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Pipe, wait

from hil.errors import BenchError, HilError, UsageError
from hil.results.model import BoardResult
from hil.runner.assignment import Assignment
from hil.runner.messages import GRACE_S, Changes, Finished, LogLine, Progress
from hil.runner.outcomes import case_for
from hil.runner.stopping import deadline_error, ignore_interrupts, interruption_error

Show = Callable[[str, LogLine | Progress], None]


class _Worker:
    def __init__(self, assignment: Assignment) -> None:
        self.name = assignment.name
        self.result = assignment.blank_result()
        self.finished: Finished | None = None
        self.output = assignment.request.out / f"{self.name}.pytest.log"
        # An earlier run's log is kept until this run has the board.
        self._draft = self.output.with_suffix(".new.log") if self.output.exists() else self.output
        # PYTHONOPTIMIZE would strip the checks' assertions.
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONOPTIMIZE"}
        self.pipe, theirs = Pipe()
        with self._draft.open("wb") as output, theirs:
            # -P: a `hil` folder in the working directory must not stand in for this package.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hil.runner.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment,
                pass_fds=[theirs.fileno()], start_new_session=True,
            )  # fmt: skip

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):
            self.pipe.send(message)

    def receive(self, show: Show) -> None:
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self.pipe.close()
            return
        if isinstance(message, Changes):
            self.result = message.applied_to(self.result)
            if self.result.log and self._draft != self.output:
                self._draft = self._draft.replace(self.output)
        elif isinstance(message, Finished):
            self.finished = message
        else:
            show(self.name, message)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()

    def problem(self, stopped: HilError | None) -> HilError | None:
        """Returns the reason why this board's result is incomplete, if it is."""
        if self.finished is None:
            return stopped or BenchError(
                f"its process ended with no result. Read {self._draft}.", cause="no-result"
            )
        if self.finished.usage_problem:
            lines = self._draft.read_text(errors="replace").splitlines()
            said = [line for line in lines if line.startswith("ERROR:") or ": error:" in line]
            return UsageError(" ".join([self.finished.usage_problem, *said[-1:]]), cause="usage")
        return None


def supervise(
    assignments: list[Assignment], show: Show, deadline: float | None
) -> tuple[list[BoardResult], UsageError | None]:
    """Returns a result for every board, even after Ctrl-C, SIGTERM or the monotonic `deadline`."""
    workers: list[_Worker] = []
    stopped: HilError | None = None
    try:
        try:
            workers.extend(map(_Worker, assignments))
            for worker, assignment in zip(workers, assignments, strict=True):
                worker.send(assignment)
            if not _follow(workers, show, deadline):
                stopped = deadline_error()
        except KeyboardInterrupt:
            stopped = interruption_error()
        if stopped:
            ignore_interrupts()
            for worker in workers:
                worker.send(None)
            _follow(workers, show, time.monotonic() + GRACE_S)
    finally:
        ignore_interrupts()
        for worker in workers:
            worker.end()
    problems = [worker.problem(stopped) for worker in workers]
    results = [_completed(w.result, problem) for w, problem in zip(workers, problems, strict=True)]
    results += [_completed(late.blank_result(), stopped) for late in assignments[len(workers) :]]
    return results, next((p for p in problems if isinstance(p, UsageError)), None)


def _follow(workers: list[_Worker], show: Show, deadline: float | None) -> bool:
    """Relays messages. Returns True when every worker has ended, or False at the deadline."""
    while busy := {w.pipe: w for w in workers if not (w.pipe.closed or w.finished)}:
        left_s = None if deadline is None else deadline - time.monotonic()
        if left_s is not None and left_s <= 0:
            return False
        ready = wait(list(busy), left_s)
        for pipe, worker in busy.items():
            if pipe in ready:
                worker.receive(show)
    return True


def _completed(result: BoardResult, problem: HilError | None) -> BoardResult:
    if problem is None:
        return result
    return result.model_copy(update={"cases": (*result.cases, case_for("run", problem))})
