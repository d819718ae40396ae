"""The `limits` fixture."""

import pytest

from hil.checks.budgets import failure_message
from hil.errors import UsageError
from hil.files.tomlfile import suggest
from hil.results.model import Measurement
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run


class Limits:
    def __init__(self, run: Run, test: str) -> None:
        self._run = run
        self._test = test

    def has(self, name: str) -> bool:
        return name in self._run.assignment.budgets.limits

    def check_if_set(self, name: str, value: float | None) -> None:
        self.check_those_set(**{name: value})

    def check_those_set(self, **values: float | None) -> None:
        """Checks the values that have a budget. If none has, the test does not apply."""
        names = [name for name in values if self.has(name)]
        if not names:
            raise NotApplicable
        for name in names:
            self.check(name, values[name])

    def check(self, name: str, value: float | None) -> None:
        """Record a measurement, and fail the test if it is outside its budget."""
        __tracebackhide__ = True
        budgets = self._run.assignment.budgets
        if name not in budgets.limits:
            raise UsageError(
                f"{self._test} checks {name}, which has no budget. Declare it under [all.custom] "
                f"in a --budgets file. {suggest(name, list(budgets.limits))}"
            )
        self.judge(budgets.measure(name, value, self._test))

    def judge(self, measurement: Measurement, detail: str = "", hint: str = "") -> None:
        __tracebackhide__ = True
        self.record(measurement)
        if not measurement.passed:
            said = failure_message(
                measurement, with_hint=self._run.assignment.learner.speaks_protocol
            )
            pytest.fail(f"{said}{hint}\n{detail}".strip(), pytrace=False)

    def record(self, measurement: Measurement) -> None:
        if measurement.nature == "timed" and self._run.assignment.build.debug_options:
            measurement = measurement.model_copy(update={"nature": "untracked"})
        self._run.record(measurements=[measurement])
