import math
from typing import get_args

import pytest

from hil.checks.budgets import BudgetFile, failure_message, load_budgets
from hil.checks.quantities import QUANTITIES, LossName, MemoryName, TimingName
from hil.errors import UsageError


@pytest.fixture
def budgets(tmp_path):
    def load(text, kind="virtual"):
        (tmp_path / "b.toml").write_text(text)
        return load_budgets(tmp_path / "b.toml", kind)

    return load


@pytest.mark.parametrize("kind", ["esp32s3", "virtual", "xtensa"])
def test_every_quantity_has_a_shipped_limit(kind):
    names = {*get_args(MemoryName), *get_args(TimingName), *get_args(LossName)}
    assert set(QUANTITIES) == names
    unlimited = {"loss_drop_percent", "final_loss"}
    if kind == "virtual":  # Its jitter comes from its own checks, and not from the firmware.
        unlimited.add("step_jitter_percent")
    assert set(load_budgets(None, kind).limits) == names - unlimited


def test_silicons_timing_limits_are_provisional():
    assert load_budgets(None, "esp32s3").limits["step_median_us"].provisional


def test_a_kind_overrides_all_and_the_user_overrides_both(budgets):
    text = "[all.timing]\nstep_worst_us = {max = 7}\n[xtensa.timing]\nstep_worst_us = {max = 9}"
    assert budgets(text).limits["step_worst_us"].maximum == 7
    assert budgets(text, "xtensa").limits["step_worst_us"].maximum == 9
    assert budgets(text).limits.keys() == load_budgets(None, "virtual").limits.keys()


@pytest.mark.parametrize(
    ("value", "passed"),
    [(9, False), (10, True), (20, True), (21, False), (None, False), (math.nan, False)],
)
def test_limits_are_inclusive_and_nothing_else_passes(budgets, value, passed):
    assert budgets("[all.custom]\nx = {min = 10, max = 20}").measure("x", value).passed == passed


def test_infinity_does_not_pass_a_minimum(budgets):
    assert not budgets("version = 1").measure("loss_drop", math.inf).passed


def test_a_message_names_the_value_the_limit_and_its_place(budgets):
    measured = budgets("[virtual.memory]\ninternal_free_min = {min = 32768}").measure(
        "internal_free_min", 32767
    )
    assert "is 32767 bytes; the budget is at least 32768 bytes" in failure_message(measured)
    assert "b.toml, virtual.memory.internal_free_min" in failure_message(measured)


def test_only_limits_marked_so_grow_with_the_job_and_none_shrinks(budgets):
    limits = budgets(
        "[all.timing]\nstep_median_us = {max = 1000, scales = true}\nstep_worst_us = {max = 5}"
    )
    assert limits.scaled({"work": 3}).limits["step_worst_us"].maximum == 5
    assert limits.scaled({"work": 3}).limits["step_median_us"].maximum == 3000
    assert limits.scaled({"work": 0.1}).limits["step_median_us"].maximum == 1000
    assert limits.scaled({"work": 3}).limits["leak_bytes"].maximum == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[virtual.memory]\ninternal_fre_min = {min = 1}", "Did you mean internal_free_min"),
        ("[virtul.memory]", "Did you mean virtual"),
        ('[all.memory]\nleak_bytes = {max = "0"}', "no quotes"),
        ("[all.memory]\nleak_bytes = {}", "a min, a max, or both"),
        ("[all.memory]\nleak_bytes = {min = 2, max = 1}", "swap them"),
        ("[all.memory]\nleak_bytes = {max = inf}", "leak_bytes"),
        ("[all.custom]\nleak_bytes = {max = 1}", "Rename it"),
        ("version = 2", "Upgrade"),
    ],
)
def test_a_mistake_is_refused_with_the_way_out(budgets, text, said):
    with pytest.raises(UsageError, match=said):
        budgets(text)


def test_the_current_folders_copy_of_the_defaults_does_not_override_a_project(root, monkeypatch):
    monkeypatch.chdir(root)
    own = BudgetFile.model_validate({"all": {"memory": {"stack0_free_min": {"min": 9000}}}})
    budgets = load_budgets(None, "virtual", shipped="learner.toml", own=[(own, "hil.toml")])
    assert budgets.limits["stack0_free_min"].minimum == 9000
