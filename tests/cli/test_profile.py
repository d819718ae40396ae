"""`hil profile`, and the gate that it puts on the default job's counts."""

import json
import tomllib

import pytest


@pytest.fixture
def shipped(root):
    return (root / "fixtures/instructions.toml").read_text()


def write_budgets(folder, text):
    (folder / "fixtures").mkdir()
    (folder / "fixtures/instructions.toml").write_text(text)


def assert_budgets_are_snug(result, budgets):
    for name, limit in budgets.items():
        assert result[name] <= limit["max"], f"{name} is over its budget"
        assert limit["max"] <= result[name] * 1.04, f"set {name} to {result[name] * 1.02:.4g}"


@pytest.mark.xtensa
def test_compact_meets_its_budgets_and_the_targets(hil, shipped):
    done = hil("profile", "--compact", "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert_budgets_are_snug(result, tomllib.loads(shipped)["xtensa"]["compact"])
    assert (result["mac"], result["kernels"], result["spills"]) == (247_603_200, "xtensa", False)
    assert result["projected_step_s"] <= 1.25
    assert result["plain_instructions_per_mac"] > 2 * result["instructions_per_mac"]
    stores = sum(layer["wide_stores"] for layer in result["layers"].values())
    assert result["s3_instructions_per_mac"] + 3 * stores / result["mac"] <= 1.25


@pytest.mark.xtensa
def test_float32_meets_its_budgets_and_fails_a_tighter_one(hil, shipped, tmp_path):
    budgets = tomllib.loads(shipped)["xtensa"]["float32"]
    line = f"s3_instructions_per_mac = {{ max = {budgets['s3_instructions_per_mac']['max']:.3f} }}"
    write_budgets(tmp_path, shipped.replace(line, "s3_instructions_per_mac = { max = 0.5 }"))
    done = hil("profile", "--json")
    result = json.loads(done.stdout)
    assert_budgets_are_snug(result, budgets)
    assert (done.returncode, len(result["over"])) == (1, 1)
    assert "at most 0.5 (fixtures/instructions.toml, xtensa.float32.s3_instr" in done.stderr


@pytest.mark.xtensa
def test_counts_repeat_exactly(hil):
    job = ("--width", 32, "--batch", 2)
    first, second = (json.loads(hil("profile", *job, "--json").stdout) for _ in range(2))
    assert first == second
    assert not first["budgeted"]
    text = hil("profile", *job).stdout
    assert f"{first['s3_instructions_per_mac']:.3f} on the S3" in text
    assert "a projection, not measured on silicon" in text
    assert all(layer in text for layer in first["layers"])


@pytest.mark.parametrize("board", [("--bench", "virtual"), ("--port", "no-such-port")])
def test_other_boards_are_refused(hil, board):
    done = hil("profile", *board)
    assert done.returncode == 2
    assert "only the xtensa board counts instructions" in done.stderr


def test_a_misspelt_budget_is_refused_before_any_work(hil, shipped, tmp_path):
    write_budgets(tmp_path, shipped.replace("projected_step_s", "projected_steps_s"))
    done = hil("profile")
    assert done.returncode == 2
    assert "projected_step_s" in done.stderr
