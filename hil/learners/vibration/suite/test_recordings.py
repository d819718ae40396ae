"""The user's own recordings, from --recordings: one test case each."""

import pytest

from hil.board import Board
from hil.learners.vibration.expectations import Expectations, Expected
from hil.learners.vibration.monitor import Monitor
from hil.learners.vibration.replay import ReplayPlan
from hil.runner.fixtures import RUN
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    run = metafunc.config.stash.get(RUN, None)
    data = run.assignment.data if run else None
    each = data.each if isinstance(data, Expectations) else []
    cases = [pytest.param(n, expected, id=expected.path) for n, expected in enumerate(each)]
    metafunc.parametrize(("index", "expected"), cases or [pytest.param(0, None, id="none")])


@pytest.fixture(scope="module")
def training(hil_run: Run, session_board: Board) -> tuple[ReplayPlan, Monitor]:
    if not isinstance(data := hil_run.assignment.data, Expectations):
        raise NotApplicable
    plan = data.plan(lambda _: None)
    monitor = Monitor(session_board.client, plan.settings)
    plan.train(monitor)
    hil_run.record(warnings=[*plan.recordings.warnings, *monitor.learning_warnings()])
    return plan, monitor


def test_recording(
    hil_run: Run, training: tuple[ReplayPlan, Monitor], index: int, expected: Expected
) -> None:
    plan, monitor = training
    outcome = monitor.watch(plan.watch[index])
    if mismatch := expected.mismatch(outcome):
        pytest.fail(mismatch, pytrace=False)
    if expected.expect == "no-alarm" and (doubt := outcome.doubt()):
        hil_run.record(warnings=[doubt])
