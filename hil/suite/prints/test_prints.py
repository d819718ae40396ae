"""The run reaches its end, and what it printed is within its budgets."""

import pytest

from hil.build.model import Build
from hil.checks.series import judge_series, series_failure_message
from hil.prints import names
from hil.prints.learner import PrintsLearner
from hil.prints.listening import Listening
from hil.prints.series import source_of, value_of
from hil.prints.transcript import Series, Transcript
from hil.runner.limits import Limits
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run
from hil.virtual.serve import ServedChip

_MAX_REPEATED_S = 60  # a longer run is not made twice
_SKETCH_STACK = ". Make large arrays static, or in a sketch use SET_LOOP_TASK_STACK_SIZE()."


def test_the_run_reaches_its_end(printed: Transcript) -> None:
    assert printed.ended


def test_every_pattern_matched(printed: Transcript) -> None:
    if misses := printed.misses():
        pytest.fail("\n".join(misses), pytrace=False)


@pytest.mark.parametrize("name", names.SOURCES)
def test_budget(name: str, printed: Transcript, hil_run: Run, limits: Limits) -> None:
    budgets, series = hil_run.assignment.budgets, source_of(name, printed)
    if name not in budgets.limits:
        raise NotApplicable("learning" if name == "final_loss" else "", "no pattern reads {loss}")
    if series is None:
        if (measured := _measured_by_the_board(hil_run).get(name)) is not None:
            detail = "The virtual board measured this itself."
            hint = _SKETCH_STACK * (name == "stack0_free_min")
            limits.judge(budgets.measure(name, measured, f"test_budget[{name}]"), detail, hint)
            return
        if PrintsLearner.is_default(budgets.limits[name].source):
            hil_run.drop_limit(name)
            raise NotApplicable
        wanted = names.SOURCES[name][0]
        detail = f"No pattern reads {{{wanted}}}. {printed.nearest(wanted.replace('_', ' '))}"
        limits.judge(budgets.measure(name, None), detail)
        return
    value, detail = value_of(name, series), _evidence(printed, series)
    if value is None and series.values:
        detail = f"{len(series.values)} values are too few. {detail}"
        if PrintsLearner.is_default(budgets.limits[name].source):
            hil_run.drop_limit(name)
            raise NotApplicable(name, "too few values were printed")
    measurement = budgets.measure(name, value, f"test_budget[{name}]")
    limits.judge(measurement.model_copy(update={"resolution": series.resolution}), detail)


def test_own_measurements(printed: Transcript, hil_run: Run, limits: Limits) -> None:
    budgets, failures = hil_run.assignment.budgets, []
    own = {name: each for name, each in printed.series.items() if name not in names.SPECIAL}
    if not own:
        raise NotApplicable
    for name, series in own.items():
        measurement = judge_series(budgets, name, series.values, "test_own_measurements")
        limits.record(measurement.model_copy(update={"resolution": series.resolution}))
        if not measurement.passed:
            said = series_failure_message(budgets, measurement, series.values)
            failures.append((said, _evidence(printed, series)))
    if failures:
        problems, details = zip(*failures, strict=True)
        pytest.fail("\n".join(["; ".join(problems), *details]).strip(), pytrace=False)


def test_a_second_run_reaches_its_end(printed: Transcript, hil_run: Run) -> None:
    """This shows which figures repeat exactly, so that the history can hold them tightly."""
    session, learner = hil_run.session, hil_run.assignment.learner
    assert session is not None
    assert isinstance(learner, PrintsLearner)
    varying = [each.name for each in hil_run.result.measurements if each.nature == "varying"]
    is_cheap = session.is_sound_virtual and printed.duration_s <= _MAX_REPEATED_S
    if not (varying and is_cheap and hil_run.result.verdict == "passed"):
        raise NotApplicable
    session.reboot()
    again = learner.transcript(hil_run.assignment.budgets)
    Listening(session, learner.table, again).run(hil_run.listener.progress)

    def repeats(name: str) -> bool:
        return name not in printed or again[name].values == printed[name].values

    # If the losses differ, a score that came out the same did so by chance.
    if repeats(names.LOSS):
        hil_run.record(repeatable=tuple(filter(repeats, varying)))


def test_the_app_leaves_room_in_its_partition(flashed_build: Build, limits: Limits) -> None:
    limits.check("app_partition_percent", flashed_build.partition_percent)


def _measured_by_the_board(run: Run) -> dict[str, int]:
    chip = run.session.claimed if run.session else None
    return chip.status().lowest_free_bytes if isinstance(chip, ServedChip) else {}


def _evidence(printed: Transcript, series: Series) -> str:
    """Quotes the lines with the first and the last value, and with the two extremes."""
    if not series.values:
        return ""
    places = range(len(series.values))
    extremes = (choose(places, key=series.values.__getitem__) for choose in (min, max))
    return printed.quoted(sorted({series.lines[place] for place in (0, -1, *extremes)}))
