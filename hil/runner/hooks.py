"""pytest's view of a run: the order of the tests, the crash watch, and each test's case."""

import contextlib
import signal
import threading
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from hil.checks.budgets import complaint
from hil.checks.quantities import QUANTITIES
from hil.errors import HilError, unforeseen
from hil.protocol.refusals import RefusedError
from hil.report.model import Case, Outcome
from hil.runner.assignment import TESTS
from hil.runner.outcomes import case_for
from hil.runner.run import Run
from hil.suite import FIRST, LAST

_SEVERITY = ("passed", "skipped", "error", "failed")


class RunHooks:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.interrupted = False
        self.collection_errors: list[str] = []
        self._tests = TESTS[run.assignment.order.command]
        self._collected: list[pytest.Item] = []
        self._case: Case | None = None
        self._called = False

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        self._collected = list(items)
        yield
        items.sort(key=self._rank)

    def _rank(self, item: pytest.Item) -> int:
        """Users' tests run in the middle, so that the lowest marks of memory cover them too."""
        order = (*FIRST, "", *LAST)
        ours = item.path.parent == self._tests and item.path.stem in order
        return order.index(item.path.stem if ours else "")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report.longreprtext)

    def pytest_keyboard_interrupt(self) -> None:
        self.interrupted = not self.collection_errors

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self.run.fatal:
            pytest.skip(f"not run, after the trouble above ({self.run.fatal.cause or 'error'})")
        self.run.board()  # even for a test that asks for none: no run is green without its board
        self.run.listener.progress(item.name)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        session = self.run.session
        assert session is not None
        try:
            with self._interrupting_on_crash():
                yield
        except HilError:
            raise
        except (Exception, pytest.fail.Exception):
            session.client.exchange.check()  # a crash explains whatever else went wrong
            raise
        session.client.status()  # a hang or a silent reboot belongs to the test that met it

    @contextlib.contextmanager
    def _interrupting_on_crash(self) -> Iterator[None]:
        """Reach a test that is sleeping or computing, not only one that waits on the board."""
        assert self.run.session is not None
        exchange, main = self.run.session.client.exchange, threading.get_ident()

        def interrupt(*_: object) -> None:
            if exchange.link.on_trouble and not exchange.watching:
                exchange.check()

        signal.signal(signal.SIGUSR1, interrupt)
        exchange.link.on_trouble = lambda: signal.pthread_kill(main, signal.SIGUSR1)
        try:
            exchange.check()
            yield
        finally:
            exchange.link.on_trouble = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, HilError):
            report.outcome, report.longrepr = "failed", f"{self.run.assignment.name}: {error}"
            if not isinstance(error, RefusedError) or error.cause in ("no-memory", "no-flash"):
                self.run.stop_for(error)
        elif isinstance(error, Exception) and not self.run.started:
            self.run.stop_for(unforeseen(error))
        self._merge(self._phase_case(item, report, error), report)
        return report

    def _phase_case(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None
    ) -> Case:
        ours = item.path.parent == self._tests
        name = item.name if ours else item.nodeid
        if report.passed:
            return Case(name=name, outcome="passed")
        if isinstance(error, HilError):
            return case_for(name, error)
        message = str(error or report.longrepr).strip()
        if report.skipped:
            return Case(name=name, outcome="skipped", message=message)
        verdict = isinstance(error, AssertionError | pytest.fail.Exception)
        outcome: Outcome = "failed" if verdict or report.when == "call" else "error"
        if not verdict and error is not None:
            message = f"{type(error).__name__}: {message}"
        first_line = message.partition("\n")[0].removeprefix("AssertionError: ")
        detail = "" if report.longreprtext.strip() == first_line else report.longreprtext
        return Case(name=name, outcome=outcome, message=first_line, detail=detail)

    def _merge(self, phase: Case, report: pytest.TestReport) -> None:
        """A test's case is its worst phase or subtest, and it passes only if its body ran."""
        before = self._case if report.when != "setup" else None
        self._called = report.when == "call" or (before is not None and self._called)
        case = max(before or phase, phase, key=lambda each: _SEVERITY.index(each.outcome))
        if report.when == "teardown" and case.outcome == "passed" and not self._called:
            case = Case(name=case.name, outcome="skipped", message="its body was not run")
        spent_s = (before.duration_s if before else 0) + report.duration
        self._case = case.model_copy(update={"duration_s": round(spent_s, 3)})
        if report.when == "teardown":
            self.run.record(cases=[self._case])
            if case.outcome != "skipped" or not self.run.fatal:
                self.run.listener.tell(f"{case.outcome}: {case.name}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not (self.interrupted or self.collection_errors) and self.run.result.cases:
            self._require_measurements(session.items)
        if session.testsfailed and self.run.result.verdict == "passed":
            message = "pytest counts a failure that no test's case shows. Read its log."
            self.run.record(cases=[Case(name="pytest", outcome="failed", message=message)])

    def _require_measurements(self, items: list[pytest.Item]) -> None:
        """A budget that nothing measured is a failure, unless the user left tests out."""
        run, budgets = self.run, self.run.assignment.budgets
        if left_out := len(self._collected) - len(items):
            run.record(warnings=[f"a partial run: {left_out} of its tests were left out"])
            return
        if self._tests != TESTS["run"] or run.result.verdict == "error":
            return
        whole_suite = _test_names(self._tests) <= {_bare_name(item) for item in items}
        missing = [
            budgets.measure(name, None)
            for name in budgets.limits
            if (whole_suite or name not in QUANTITIES)
            and name not in {measurement.name for measurement in run.result.measurements}
        ]
        if missing and run.result.verdict == "passed":
            message = "; ".join(map(complaint, missing))
            case = Case(name="every_budget_is_measured", outcome="failed", message=message)
            run.record(cases=[case])
        run.record(measurements=missing)


def _test_names(folder: Path) -> set[str]:
    lines = (line for path in folder.glob("test_*.py") for line in path.read_text().splitlines())
    return {line[4:].partition("(")[0] for line in lines if line.startswith("def test_")}


def _bare_name(item: pytest.Item) -> str:
    return item.name.partition("[")[0]
