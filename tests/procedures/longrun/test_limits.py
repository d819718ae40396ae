import json

import pytest

from hil.checks.budgets import load_budgets
from hil.errors import UsageError
from hil.procedures.longrun.limits import packed_limits
from hil.project.learners import choose
from hil.project.scaffold import start_project


def test_more_bounds_than_a_board_can_judge_are_refused(tmp_path):
    file = tmp_path / "limits.toml"
    file.write_text("".join(f"[measurements.m{n}]\nmin = 0\nmax = 1\n" for n in range(10)))
    assert len(packed_limits(load_budgets(file, "virtual"))) == 20 * 12
    file.write_text(file.read_text() + "[measurements.one_more]\nmax = 1\n")
    with pytest.raises(UsageError, match="sets 21 bounds"):
        packed_limits(load_budgets(file, "virtual"))


@pytest.fixture
def declare(tmp_path):
    """Makes a project whose steps report `rate`, and whose test measures `idle_ma`."""
    start_project(tmp_path, "learner", print)
    main, description = tmp_path / "main/main.c", tmp_path / "hil.toml"
    main.write_text(main.read_text().replace("(void)number;", 'hil_report(job, "rate", number);'))
    (tmp_path / "test_mine.py").write_text(
        'def test_idle(limits):\n    limits.check("idle" + "_ma", 1)  # limits.check("lost", 1)\n'
    )
    start = f'tests = ["test_mine.py"]\n{description.read_text()}[measurements.idle_ma]\nmax = 9\n'
    return lambda text, idle="from_tests = true\n": description.write_text(start + idle + text)


def ending(hil, *command):
    done = hil(*command, "--bench", "virtual", "--json")
    return done.returncode, json.loads(done.stdout), done.stderr


def test_a_figure_that_never_arrives_fails_with_tests_and_after_a_reset(hil, declare):
    declare('[measurements.lost]\nmin = 1\ntake = "mean"\n')
    code, result, _ = ending(hil, "smoke")
    assert (code, result["reasons"][0].count("never measured")) == (1, 1)
    ending(hil, "train", "--detach")
    for _ in ("as it ends", "after a reset"):
        code, result, _ = ending(hil, "train")
        assert (code, result["cause"]) == (1, "limit")
    code, result, _ = ending(hil, "status")
    assert (code, "never arrived" in result["failure"]) == (1, True)


def test_a_figure_is_excused_while_the_tests_that_measured_it_are_unchanged(hil, declare, tmp_path):
    def required():
        chosen = choose(tmp_path, None)
        names = chosen.required_figures(chosen.budgets(None, "virtual", None, None))
        return [name for name in names if name in ("idle_ma", "rate")]

    declare("[measurements.rate]\nmin = 0\n", idle="")
    tests = tmp_path / "test_mine.py"
    tests.write_text(tests.read_text() + '    limits.check("rate", 1)\n')
    assert required() == ["idle_ma", "rate"]
    assert ending(hil, "run")[0] == 0
    assert required() == ["rate"]
    tests.write_text(tests.read_text().replace("    limits", "    pass  # limits"))
    assert required() == ["idle_ma", "rate"]


def test_a_figure_that_arrived_before_a_reset_counts_for_the_limits_of_that_time(hil, declare):
    declare("[measurements.rate]\nmin = 0\n")
    ending(hil, "train", "--detach")
    assert ending(hil, "train")[0] == 0
    code, result, _ = ending(hil, "train")
    assert (code, result["resumed_step"], "rate" in result["measurements"]) == (0, 1000, False)
    declare("[measurements.rate]\nmin = 5000\n")
    code, _, said = ending(hil, "train")
    assert (code, "never measured" in said, "since the reset" in said) == (1, True, True)
