"""hil-baseline.toml, from `hil baseline` on one machine to a run's verdict on another."""

import json

import pytest

from hil.errors import UsageError
from hil.history.accepting import accept_in_file
from hil.history.baseline_file import FILE_NAME, read_baseline_file
from hil.history.database import history_path
from hil.history.judging import judge_and_record
from hil.report.markdown import changes_markdown
from hil.results.model import Case

BRANCH = {"on_main": False, "branch": "bigger"}


@pytest.fixture
def run(make, tmp_path):
    """Judges a run of one measurement, with the baseline file that `tmp_path` has."""

    def judge(value, *, measured=None, board=None, **fields):
        measurement = make.measurement(value=value, **measured or {})
        results = make.results(make.board(measurements=(measurement,), **board or {}), **fields)
        return judge_and_record(results, read_baseline_file(tmp_path))

    return judge


def test_an_acceptance_turns_the_branch_green_and_keeps_main_green(run, tmp_path):
    run(100_000)
    regressed = run(110_000, **BRANCH)
    assert regressed.verdict == "failed"
    accept_in_file(regressed, tmp_path)
    assert run(110_000, **BRANCH).verdict == "passed"
    worse_still = run(112_000, **BRANCH)
    assert FILE_NAME in worse_still.boards[0].cases[-1].message
    assert [run(x).verdict for x in (110_000, 110_000, 112_000)] == ["passed", "passed", "failed"]


def test_a_branch_without_the_acceptance_is_still_held_to_main(run, tmp_path):
    run(100_000)
    accept_in_file(run(110_000, **BRANCH), tmp_path)
    run(110_000, **BRANCH)
    (tmp_path / FILE_NAME).unlink()
    assert run(110_000, **BRANCH).verdict == "failed"


def test_the_file_gates_a_machine_with_no_history(run, tmp_path):
    accept_in_file(run(100_000, **BRANCH), tmp_path)
    history_path().unlink()
    assert [run(x, **BRANCH).verdict for x in (100_000, 110_000)] == ["passed", "failed"]


def test_an_improvement_is_held_and_the_same_value_can_be_accepted_again(run, tmp_path):
    accept_in_file(run(110_000), tmp_path)
    run(110_000)
    run(100_000)
    again = run(110_000, **BRANCH)
    assert again.verdict == "failed"
    accept_in_file(again, tmp_path)
    assert run(110_000, **BRANCH).verdict == "passed"


def test_a_time_on_silicon_is_written_only_when_it_regressed(run, tmp_path):
    timed = {"measured": {"unit": "us", "nature": "timed"}}
    assert [accept_in_file(run(1000, **timed), tmp_path) for _ in range(5)] == [0] * 5
    accept_in_file(run(1100, **timed, **BRANCH), tmp_path)
    assert [run(x, **timed, **BRANCH).exit_code for x in (1110, 1200)] == [0, 1]
    assert [run(1100, **timed).exit_code for _ in range(7)] == [0] * 7
    assert run(1200, **timed).exit_code == 1


@pytest.mark.parametrize(
    "other",
    [
        {"board": {"kind": "xtensa", "clock": "instructions"}},
        {"board": {"name": "desk-2"}},
        {"board": {"learner": "fan"}},
        {"board": {"job": {"lr": 0.1, "a.b": "x", "compact": True}}},
        {"pytest_args": ("-k", 'a "b"')},
    ],
)
def test_each_job_has_its_own_values_and_comments_are_kept(run, tmp_path, other):
    path = tmp_path / FILE_NAME
    accept_in_file(run(100_000, **BRANCH), tmp_path)
    path.write_text(path.read_text().replace("[[baseline]]", "# Why.\n[[baseline]]"))
    for value in (200_000, 300_000):
        accept_in_file(run(value, **other, **BRANCH), tmp_path)
    assert [run(x, **other, **BRANCH).exit_code for x in (300_000, 310_000)] == [0, 1]
    assert [run(x, **BRANCH).exit_code for x in (100_000, 110_000)] == [0, 1]
    assert "# Why." in path.read_text()


def test_a_run_with_another_failure_writes_nothing(run, tmp_path):
    failed = run(100_000, board={"cases": (Case(name="test_loss", outcome="failed"),)})
    with pytest.raises(UsageError, match="did not pass test_loss"):
        accept_in_file(failed, tmp_path)
    assert not (tmp_path / FILE_NAME).exists()


def test_a_figure_of_the_file_that_is_renamed_fails_until_that_is_accepted(run, tmp_path):
    accept_in_file(run(100_000, **BRANCH), tmp_path)
    renamed = {"measured": {"name": "model_bytes"}, **BRANCH}
    failed = run(200_000, **renamed)
    assert failed.verdict == "failed"
    assert "has a value for state_bytes" in failed.boards[0].cases[-1].message
    assert "hil baseline" in changes_markdown(failed)
    accept_in_file(failed, tmp_path)
    assert [run(x, **renamed).exit_code for x in (200_000, 210_000)] == [0, 1]


def test_a_figure_that_a_skipped_test_did_not_take_is_kept(run, tmp_path):
    accept_in_file(run(100_000), tmp_path)
    cases = (Case(name="test_a", outcome="passed"), Case(name="test_b", outcome="skipped"))
    partial = run(5, measured={"name": "other"}, board={"cases": cases})
    assert partial.verdict == "passed"
    accept_in_file(partial, tmp_path)
    assert "state_bytes" in (tmp_path / FILE_NAME).read_text()


def test_the_comment_shows_a_figure_that_came_and_one_that_went(make):
    def judged(name, **fields):
        board = make.board(measurements=(make.measurement(), make.measurement(name)))
        return judge_and_record(make.results(board, **fields))

    judged("old_bytes")
    comment = changes_markdown(judged("new_bytes", **BRANCH))
    assert "| `new_bytes` | none | 97.7 KiB |" in comment
    assert "the main branch measures old_bytes and this run does not" in comment


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text.replace("value = ", "valeu = "), "valeu"),
        (lambda text: text.replace("esp32s3", "esp32-s3"), "kind is .esp32-s3"),
        (lambda text: text + text.partition("version = 1")[2], "two entries are for the same job"),
    ],
)
def test_a_mistake_in_the_file_is_named(run, tmp_path, edit, words):
    accept_in_file(run(100_000), tmp_path)
    path = tmp_path / FILE_NAME
    path.write_text(edit(path.read_text()))
    with pytest.raises(UsageError, match=words):
        read_baseline_file(tmp_path)


def test_hil_baseline_finds_the_project_of_results_from_another_machine(
    run, hil, publish_to, tmp_path
):
    project = {"learner": "fan", "series": {}, "firmware": "/elsewhere/fan"}
    run(100_000, board=project)
    publish_to(run(110_000, board=project, **BRANCH))
    history_path().unlink()
    (tmp_path / "fan").mkdir()
    (tmp_path / "fan/hil.toml").write_text('name = "fan"\n[firmware]\nidf = "."\n')
    (tmp_path / "fan/CMakeLists.txt").touch()
    refused = hil("baseline")
    assert (refused.returncode, "--project" in refused.stderr) == (2, True)
    done = hil("baseline", "../results", "--json", cwd=tmp_path / "fan")
    assert json.loads(done.stdout)["accepted"][0]["value"] == 110_000
    assert "value = 110000" in (tmp_path / "fan" / FILE_NAME).read_text()


def test_a_renamed_project_does_not_lose_its_values_in_silence(run, hil, tmp_path):
    accept_in_file(run(100_000, board={"learner": "fan", "series": {}}), tmp_path)
    (tmp_path / "hil.toml").write_text('name = "pump"\n[firmware]\nsources = ["main.c"]\n')
    (tmp_path / "main.c").touch()
    refused = hil("run", "--bench", "virtual", cwd=tmp_path)
    assert refused.returncode == 2
    assert "values for the learner 'fan', which is none of pump" in " ".join(refused.stderr.split())
