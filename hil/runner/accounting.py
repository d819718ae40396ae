"""What a run did not check: tests that did not run, limits not measured, and code not exercised."""

import ast
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from hil.checks.budgets import IF_FROM_TESTS, failure_message
from hil.checks.quantities import QUANTITIES
from hil.files.paths import PACKAGE
from hil.project.tested import remember
from hil.protocol.replies import Identity
from hil.results.kinds import BoardKind
from hil.results.model import ASSEMBLY, Case, Gap
from hil.runner.run import Run

_TEST_FILES = ("test_*.py", "*_test.py")


class Accounting:
    """A pytest plugin that compares the tests that ran with the suite's source. pytest's own list
    is not used, because options and conftest files can silently shorten it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._suite = run.assignment.suite
        self._collected: list[pytest.Item] = []
        self._ran: set[pytest.Item] = set()
        self._ignored: dict[str, Gap] = {}
        self._skipped_files: list[Case] = []

    def is_ours(self, item: pytest.Item) -> bool:
        return item.path in self._suite

    def name_of(self, item: pytest.Item) -> str:
        return item.name if self.is_ours(item) else item.nodeid

    def note_ran(self, item: pytest.Item) -> None:
        self._ran.add(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Applies --ignore to our files. pytest does not, because they are named explicitly."""
        config = session.config
        ignored = [Path(path).absolute() for path in config.getoption("ignore") or ()]
        left_out = {str(path) for path in self._suite if any(map(path.is_relative_to, ignored))}
        config.args = [arg for arg in config.args if arg not in left_out]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, bool | None, bool | None]:
        ignored, path = (yield), collection_path
        asked = [Path(arg.partition("::")[0]).absolute() for arg in config.args]
        wanted = any(map(path.is_relative_to, asked)) and not path.is_relative_to(PACKAGE)
        if ignored and wanted and _holds_tests(path):
            name = str(path).removeprefix(f"{config.rootpath}/")
            self._ignored[name] = Gap(kind="check", name=name, reason="ignored")
        return ignored

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        name = report.nodeid
        if report.skipped:
            why = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            message = why.removeprefix("Skipped: ")
            self._skipped_files.append(Case(name=name, outcome="skipped", message=message))
        elif report.passed and name.endswith(".py") and not report.result:
            self._ignored[name] = Gap(kind="check", name=name, reason="no test was found in it")

    def account(self, chosen: list[pytest.Item], *, interrupted: bool) -> None:
        """Record all that is missing. `chosen` is what pytest set out to run."""
        run = self._run
        run.record(cases=self._skipped_files)
        unreached = [self.name_of(item) for item in chosen if item not in self._ran]
        if unreached and not interrupted and run.result.verdict == "passed":
            message = f"pytest stopped before {unreached[0]}, though no test had failed."
            run.record(cases=[Case(name="pytest", outcome="error", message=message)])
        deselected = [self.name_of(item) for item in self._collected if item not in chosen]
        ours = {item.name.partition("[")[0] for item in self._collected if self.is_ours(item)}
        absent = [name for name in declared_tests(self._suite) if name not in ours]
        gaps = [
            *(Gap(kind="check", name=name, reason="left out") for name in (*deselected, *absent)),
            *(Gap(kind="check", name=name, reason="the run stopped first") for name in unreached),
            *self._ignored.values(),
        ]
        if gaps:
            run.record(warnings=[f"a partial run: {len(gaps)} of its tests were left out"])
        elif run.result.partial and not run.fatal:
            run.record(warnings=["a partial run: some of its tests were skipped"])
        if not (deselected or unreached) and run.result.verdict != "error":
            self._require_measurements(whole_suite=not absent)
            if not absent:
                self._remember_figures_of_tests()
        limits = run.assignment.budgets.limits
        gaps += [
            Gap(kind="limit", name=name, reason="not measured")
            for name in self._unmeasured()
            if (limits[name].minimum, limits[name].maximum) != (None, None)
        ]
        if run.identity:
            gaps += unexercised(run.identity)
        run.record(not_checked=gaps)

    def _remember_figures_of_tests(self) -> None:
        request = self._run.assignment.request
        if request.command == "run" and (project := request.settings.chosen.project):
            tests = {item.name for item in self._ran if _is_within(item.path, project.tests)}
            taken = [each for each in self._run.result.measurements if each.value is not None]
            by_tests = [each.name for each in taken if each.test in tests]
            remember(project, by_tests, [each.name for each in taken if each.test not in tests])

    def _unmeasured(self) -> list[str]:
        measured = {measurement.name for measurement in self._run.result.measurements}
        return [name for name in self._run.assignment.budgets.limits if name not in measured]

    def _require_measurements(self, *, whole_suite: bool) -> None:
        """A budget that nothing measured is a failure, unless the user left its test out."""
        run = self._run
        budgets, request = run.assignment.budgets, run.assignment.request
        names = self._unmeasured()
        if request.command != "run":
            # The smoke test measures less, but it does see every figure that the firmware reports.
            names = [n for n in request.settings.chosen.required_figures(budgets) if n in names]
        elif not whole_suite:
            names = [n for n in names if n not in QUANTITIES and n not in budgets.declared]
        missing = [budgets.measure(name, None) for name in names]
        if missing and run.result.verdict == "passed":
            message = "; ".join(map(failure_message, missing))
            message += f". {IF_FROM_TESTS}" * (request.command != "run")
            detail = run.transcript.nearest(missing[0].name) if run.transcript else ""
            case = Case(
                name="every_budget_is_measured", outcome="failed", message=message, detail=detail
            )
            run.record(cases=[case])
        run.record(measurements=missing)


def declared_tests(files: list[Path]) -> list[str]:
    """Returns the names of the tests that the files define or import."""
    names = []
    for path in files:
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef):
                names.append(node.name)
            elif isinstance(node, ast.ImportFrom):
                names += [alias.asname or alias.name for alias in node.names]
    return [name for name in dict.fromkeys(names) if name.startswith("test_")]


def unexercised(identity: Identity) -> Iterator[Gap]:
    """Yields the code that this board did not run. The board's `hello` is the source, since a
    finished build does not say how it was compiled."""
    kind = BoardKind.named(identity.kind)
    if identity.kernels in ("c", "fallback"):
        way = "`--bench xtensa` runs it" if kind is BoardKind.VIRTUAL else "this build runs C"
        yield Gap(kind="code", name=ASSEMBLY, reason=f"no assembly ran; {way}")
    if not kind.runs_real_images:
        yield Gap(kind="code", name="the ESP32-S3 port", reason="only a real board runs it")


def _is_within(path: Path, places: tuple[Path, ...]) -> bool:
    return any(path.resolve().is_relative_to(place.resolve()) for place in places)


def _holds_tests(path: Path) -> bool:
    if path.is_dir():
        return path.name[0] != "." and any(any(path.glob(each)) for each in _TEST_FILES)
    return any(map(path.match, _TEST_FILES))
