import pytest

from hil.checks.budgets import load_budgets
from hil.errors import UsageError
from hil.procedures.longrun.limits import packed_limits


def test_more_bounds_than_a_board_can_judge_are_refused(tmp_path):
    file = tmp_path / "limits.toml"
    file.write_text("".join(f"[measurements.m{n}]\nmin = 0\nmax = 1\n" for n in range(10)))
    assert len(packed_limits(load_budgets(file, "virtual"))) == 20 * 12
    file.write_text(file.read_text() + "[measurements.one_more]\nmax = 1\n")
    with pytest.raises(UsageError, match="sets 21 bounds"):
        packed_limits(load_budgets(file, "virtual"))
