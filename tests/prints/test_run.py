"""`hil run` in a project whose firmware only prints."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = """
version = 1
name = "fit"
tests = ["test_own.py"]

[firmware]
sources = ["trainer.c"]

[measurements.current]
unit = "mA"
max = 50

[prints]
patterns = [
    "step {step} loss={loss} took {step_time} ms",
    "free heap {free_heap}",
    "drew {current}",
    "accuracy {accuracy}%",
]
until = "training done"
send = "g"
"""
OWN_TEST = """
def test_the_slow_step(printed):
    times = printed["step_time"]
    assert times.steps[times.values.index(90_000)] == 30
"""


@pytest.fixture
def run(hil, tmp_path):
    shutil.copy(Path(__file__).with_name("trainer.c"), tmp_path)
    (tmp_path / "test_own.py").write_text(OWN_TEST)
    (tmp_path / ".gitignore").write_text("results\n__pycache__\n")

    def git(*args):
        person = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        subprocess.run(["git", *person, *args], cwd=tmp_path, check=True, capture_output=True)

    def commit_and_run(project, *args):
        (tmp_path / "hil.toml").write_text(project)
        git("add", ".")
        git("commit", "--allow-empty", "-m", "A change")
        done = hil("run", "--bench", "virtual", "--json", *args)
        return done, json.loads(done.stdout)["boards"][0]

    git("init", "-b", "main")
    return commit_and_run


def test_a_sound_run_passes_and_a_worse_one_is_a_regression(run, tmp_path):
    done, board = run(PROJECT)
    assert done.returncode == 0, done.stderr
    assert not board["partial"]
    assert "test_own.py::test_the_slow_step" in [case["name"] for case in board["cases"]]
    found = {each["name"]: (each["value"], each["unit"]) for each in board["measurements"]}
    assert found["current"] == (41, "mA")
    assert found["accuracy"] == (87.1, "percent")
    assert found["step_median_us"] == (83_000, "us")
    assert (board["learner"], board["job"], len(board["losses"])) == ("fit", {}, 40)
    assert {"loss", "step_us", "current"} <= {curve["name"] for curve in board["curves"]}
    junit = (tmp_path / "results/junit.xml").read_text()
    assert not any(word in junit for word in ("job.", "params", "corpus", "assembly"))

    done, board = run(PROJECT.replace('"g"', '"w"'))  # the accuracy falls only to 84.1%
    regressed = {each["name"] for each in board["measurements"] if each["regressed"]}
    assert (done.returncode, regressed) == (1, {"final_loss", "accuracy"})


def test_figures_that_differ_from_boot_to_boot_are_not_held_tightly(run):
    done, board = run(PROJECT.replace('"g"', '"v"'))
    assert (done.returncode, board["repeatable"]) == (0, [])


def test_a_write_past_a_block_that_is_never_freed_fails(run):
    done, board = run(PROJECT.replace('"g"', '"o"'))
    assert (done.returncode, board["cases"][0]["cause"]) == (1, "heap-corruption")


def test_what_was_never_read_fails_with_the_nearest_lines(run):
    project = PROJECT.replace('"free heap {', '"free-heap {').replace("max = 50", "max = 40")
    limits = "internal_largest_block = { min = 1 }\nstack0_free_min = { min = 16_000 }"
    done, board = run(f"{project}[all.memory]\n{limits}\n")
    failed = {case["name"]: case for case in board["cases"] if case["outcome"] == "failed"}
    assert done.returncode == 1
    assert failed.keys() == {
        "test_every_pattern_matched", "test_own_measurements", "test_budget[leak_bytes]",
        "test_budget[internal_free_min]", "test_budget[internal_largest_block]",
        "test_budget[stack0_free_min]",
    }  # fmt: skip
    unread = failed["test_budget[internal_largest_block]"]
    assert "No pattern reads {largest_block}" in unread["detail"]
    assert "measured this itself" in failed["test_budget[stack0_free_min]"]["detail"]
    assert "| free heap " in done.stderr.partition("No line of the run matched")[2][:120]


def test_the_virtual_board_measures_memory_that_is_not_printed(run):
    project = PROJECT.replace('"free heap {free_heap}",', "")
    done, board = run(project.replace('"g"', '"l"'))  # it keeps 40 blocks of 64 bytes
    found = {each["name"]: each["value"] for each in board["measurements"]}
    assert done.returncode == 0, done.stderr
    assert 40 * 64 <= (300 << 10) - found["internal_free_min"] < 40 * 128
    assert 256 < found["stack0_free_min"] < 16_384
    assert found["psram_free_min"] > 7 << 20


def test_a_stored_run_is_guarded_against_it(hil, run):
    assert hil("train", "--bench", "virtual", "--width", 8, "--detach").returncode == 0
    done, board = run(PROJECT)
    assert (done.returncode, board["cases"][0]["cause"]) == (3, "guarded")
    done, board = run(PROJECT, "--force", "--", "-k", "the_slow_step")
    assert (done.returncode, board["partial"]) == (0, True)
