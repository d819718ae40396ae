"""The pytest hooks of a run. They order the tests, watch for crashes and record each result."""

import contextlib
import inspect
import signal
import threading
from collections.abc import Generator, Iterator

import numpy as np
import pytest

from hil.errors import HilError, unforeseen
from hil.protocol.error_codes import RefusedError
from hil.results.model import Case, Outcome
from hil.runner.accounting import Accounting
from hil.runner.assignment import DEFAULT_TEST_TIMEOUT_S
from hil.runner.outcomes import NotApplicable, case_for
from hil.runner.run import Run
from hil.runner.suites import rank
from hil.runner.time_limit import OutOfTime, time_limit

_SEVERITY = ("passed", "skipped", "error", "failed")


class RunHooks:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.interrupted = False
        self.collection_errors: list[str] = []
        self.accounting = Accounting(run)
        self._comparisons = 0  # tensor comparisons recorded before the current test
        self._case: Case | None = None
        self._called = self._inapplicable = False

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items.sort(key=self._rank)

    def _rank(self, item: pytest.Item) -> int:
        """Puts users' tests in the middle, so that the memory low-water marks cover them too."""
        return rank(item.path.stem if self.accounting.is_ours(item) else "")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report.longreprtext)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """pytest.exit() and a plugin's request to stop come here too."""
        self.interrupted = excinfo.type is KeyboardInterrupt and not self.collection_errors

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._comparisons = len(self.run.result.tensor_errors)
        if self.run.fatal:
            pytest.skip(f"not run, after the error above ({self.run.fatal.cause or 'error'})")
        self.run.board()  # every test gets the board, so that no run passes without one
        self.run.has_run_users_test |= not self.accounting.is_ours(item)
        self.run.listener.progress(item.name)
        with self._time_limit(item):
            yield

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        with self._time_limit(item):
            yield

    def _time_limit(self, item: pytest.Item) -> contextlib.AbstractContextManager[None]:
        """Limits users' tests only. Ours wait only on the board, and each wait has a timeout."""
        chosen_s = self.run.assignment.request.test_timeout_s
        default_s = DEFAULT_TEST_TIMEOUT_S if chosen_s is None else chosen_s
        return time_limit(item, 0 if self.accounting.is_ours(item) else default_s)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        session = self.run.session
        assert session is not None
        try:
            with self._interrupting_on_crash(), self._time_limit(item):
                yield
        except HilError:
            raise
        except (Exception, pytest.fail.Exception):
            session.client.exchange.check()  # a crash explains whatever else went wrong
            raise
        session.client.exchange.check()
        if session.speaks_protocol:
            session.client.status()  # blames a hang or a silent reboot on the test that met it

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        """Fails a test that returns False. pytest would pass one that has `return` for `assert`."""
        test = pyfuncitem.obj

        def judged(**arguments: object) -> object:
            __tracebackhide__ = True
            result = test(**arguments)
            if isinstance(result, bool | np.bool_) and not result:
                pytest.fail("the test returned False. Write `assert` for `return`.", pytrace=False)
            return result

        if not inspect.iscoroutinefunction(test):
            pyfuncitem.obj = judged
        try:
            return (yield)
        finally:
            pyfuncitem.obj = test

    @contextlib.contextmanager
    def _interrupting_on_crash(self) -> Iterator[None]:
        """Interrupts the test when the board crashes, even if the test is sleeping or computing."""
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
        error = self._blamed(item, call)
        self._inapplicable &= report.when != "setup"
        if isinstance(error, NotApplicable) and self.accounting.is_ours(item):
            self._inapplicable = True
            self.run.record(not_checked=set(error.gaps) - set(self.run.result.not_checked))
        elif isinstance(error, HilError):
            report.outcome, report.longrepr = "failed", f"{self.run.assignment.name}: {error}"
            if not isinstance(error, RefusedError) or error.cause in ("no-memory", "no-flash"):
                self.run.stop_for(error)
        elif isinstance(error, Exception) and not self.run.started:
            self.run.stop_for(unforeseen(error))
        elif error is not None and self._failure_is_hidden(item, report, error):
            report.outcome, report.longrepr = "failed", report.longrepr or str(error)
        if report.failed:
            vars(report).pop("wasxfail", None)  # otherwise pytest would not count the failure
        self._merge(self._allow_for_other_reference(self._phase_case(item, report, error)), report)
        if report.when == "teardown":
            self.accounting.note_ran(item)
        return report

    def _blamed(self, item: pytest.Item, call: pytest.CallInfo[None]) -> BaseException | None:
        """Returns what the test raised, or the firmware's failure that lies behind it."""
        error = call.excinfo.value if call.excinfo else None
        if not isinstance(error, Exception) or isinstance(error, AssertionError):
            return error
        if call.when == "call" and not isinstance(error, HilError):  # that is a failure already
            return error
        return self.run.blame(error, in_users_test=not self.accounting.is_ours(item)) or error

    def _failure_is_hidden(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException
    ) -> bool:
        """Returns whether a mark or a hook has hidden a failure. Only a user's test may be
        xfail."""
        if isinstance(error, pytest.skip.Exception) or report.failed:
            return False
        return report.passed or self.accounting.is_ours(item) or isinstance(error, OutOfTime)

    def _allow_for_other_reference(self, case: Case) -> Case:
        """Turns a mismatch into an error if the firmware's clone has a different reference model,
        since the firmware may then be right."""
        other = self.run.assignment.other_harness
        compared = len(self.run.result.tensor_errors) > self._comparisons
        if not (other and other.has_other_reference and compared):
            return case
        if case.outcome != "failed" or case.cause:
            return case
        message = f"the clone's reference model is not the one that judged this: {case.message}"
        update = {"outcome": "error", "cause": "other-reference", "message": message}
        return case.model_copy(update=update)

    def _phase_case(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None
    ) -> Case:
        name = self.accounting.name_of(item)
        if report.passed:
            return Case(name=name, outcome="passed")
        if isinstance(error, HilError):
            return case_for(name, error)
        message = str(error or report.longrepr).strip()
        if isinstance(error, OutOfTime):
            detail = report.longreprtext
            return Case(name=name, outcome="error", message=message, detail=detail, cause="timeout")
        if report.skipped:
            if hasattr(report, "wasxfail"):
                message = f"expected to fail: {report.wasxfail or message}"
            return Case(name=name, outcome="skipped", message=message)
        verdict = isinstance(error, AssertionError | pytest.fail.Exception)
        outcome: Outcome = "failed" if verdict or report.when == "call" else "error"
        if not verdict and error is not None:
            message = f"{type(error).__name__}: {message}"
        first_line = message.partition("\n")[0].removeprefix("AssertionError: ")
        detail = "" if report.longreprtext.strip() == first_line else report.longreprtext
        return Case(name=name, outcome=outcome, message=first_line, detail=detail)

    def _merge(self, phase: Case, report: pytest.TestReport) -> None:
        """Records a test as its worst phase or subtest. It passes only if its body ran."""
        before = self._case if report.when != "setup" else None
        self._called = report.when == "call" or (before is not None and self._called)
        case = max(before or phase, phase, key=lambda each: _SEVERITY.index(each.outcome))
        if report.when == "teardown" and case.outcome == "passed" and not self._called:
            case = Case(name=case.name, outcome="skipped", message="its body was not run")
        spent_s = (before.duration_s if before else 0) + report.duration
        self._case = case.model_copy(update={"duration_s": round(spent_s, 3)})
        if report.when == "teardown" and not (self._inapplicable and case.outcome == "skipped"):
            self.run.record(cases=[self._case])
            if case.outcome != "skipped" or not self.run.fatal:
                self.run.listener.log(f"{case.outcome}: {case.name}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.run.result.cases and not self.collection_errors:
            self.accounting.account(session.items, interrupted=self.interrupted)
        if session.testsfailed and self.run.result.verdict == "passed":
            message = "pytest counts a failure that no test's case shows. Read its log."
            self.run.record(cases=[Case(name="pytest", outcome="failed", message=message)])
