"""Turns an exception into a test case. The firmware's faults are failures; others are errors."""

import pytest

from hil.checks.budgets import Effort
from hil.errors import HilError
from hil.results.model import LEFT_TO_VIRTUAL, Case, Gap, Outcome


def case_for(name: str, error: HilError) -> Case:
    outcome: Outcome = "failed" if error.exit_code == 1 else "error"
    message, _, detail = str(error).partition("\n")
    return Case(name=name, outcome=outcome, message=message, detail=detail, cause=error.cause)


class NotApplicable(pytest.skip.Exception):  # type: ignore[misc,name-defined]
    """Raised when one of our tests has nothing to check for this learner. No case is recorded, and
    `name` is listed in the verdict as not exercised."""

    def __init__(self, name: str = "", reason: str = "no limit is set") -> None:
        super().__init__(reason)
        self.gaps = [Gap(kind="code", name=name, reason=reason)] if name else []


def left_to_virtual(name: str) -> Gap:
    """Describes a check that would be too slow on this board, or that needs the virtual one."""
    return Gap(kind="code", name=name, reason=LEFT_TO_VIRTUAL)


def skip_if_slow(effort: Effort, name: str) -> None:
    if not effort.slow_checks:
        raise NotApplicable(name, left_to_virtual(name).reason)
