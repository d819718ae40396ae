import json

import pytest

from hil.errors import UsageError
from hil.report.merge import merge
from hil.report.store import load_results


@pytest.fixture
def job(make, publish_to):
    def write(name, *boards, commit="a" * 40):
        out = publish_to(make.results(*boards, commit=commit), name)
        (out / "serial.log").write_text(f"the log of {name}")
        return out

    return write


def test_boards_of_one_name_keep_their_own_logs(job, make, hil, tmp_path):
    board = make.board(log="serial.log")
    paths = [job("east/results", board), job("west/results", board, make.crashed_board())]
    done = hil("report", paths[0], paths[1] / "results.json", "--out", "all", "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "failed")
    merged = load_results(tmp_path / "all")
    assert [board.name for board in merged.boards] == ["east/desk-1", "west/desk-1", "desk-2"]
    assert (tmp_path / "all" / merged.boards[1].log).read_text() == "the log of west/results"
    assert "the log of east/results" in (tmp_path / "all" / "report.html").read_text()
    assert merged.commit == "a" * 40


@pytest.mark.parametrize(
    "content",
    [None, "", '{"version": 1, "sta', "[]", "{}", '{"version": 1}', "[" * 100_000, "no boards"],
    ids=lambda content: str(content)[:16],
)
def test_a_missing_or_broken_input_is_never_green(job, make, tmp_path, content):
    lost = job("lost") / "results.json"
    if content is None:
        lost.unlink()
    elif content != "no boards":
        lost.write_text(content)
    merged = merge([job("sound", make.board()), lost.parent], tmp_path / "all")
    assert [(board.name, board.verdict) for board in merged.boards] == [
        ("desk-1", "passed"),
        ("lost", "error"),
    ]
    assert merged.exit_code == 3
    assert str(lost) in merged.boards[1].cases[0].message


def test_with_no_readable_input_the_usage_is_wrong(hil, tmp_path):
    done = hil("report", "nowhere")
    assert done.returncode == 2
    assert "cannot read nowhere" in done.stderr
    assert not (tmp_path / "results").exists()


def test_a_newer_version_is_refused(job, make, tmp_path):
    (tmp_path / "new.json").write_text('{"version": 2}')
    with pytest.raises(UsageError, match=r"version 2.*Upgrade"):
        merge([job("sound", make.board()), tmp_path / "new.json"], tmp_path / "all")


def test_a_stored_verdict_is_not_believed(job, make, tmp_path):
    file = job("a", make.crashed_board()) / "results.json"
    file.write_text(file.read_text().replace('"verdict": "failed"', '"verdict": "passed"'))
    assert merge([file], tmp_path / "all").verdict == "failed"


def test_different_commits_are_pointed_out(job, make, tmp_path):
    paths = [job("a", make.board()), job("b", make.board(), commit="b" * 40)]
    merged = merge(paths, tmp_path / "all")
    assert merged.commit is None
    assert "not of one commit (a: aaaaaaaaaa on main; b: bbbbbbbbbb on main)" in merged.warnings[0]


def test_an_input_given_twice_counts_once(job, make, tmp_path):
    path = job("a", make.board())
    assert len(merge([path, path / "results.json"], tmp_path / "all").boards) == 1


def test_an_input_is_never_overwritten(job, make):
    paths = [job("a", make.board()), job("b", make.board())]
    with pytest.raises(UsageError, match="another --out"):
        merge(paths, paths[0])


@pytest.mark.parametrize("log", ["../private.txt", "link.log", "absolute", "gone.log", "\x00"])
def test_no_file_outside_the_results_is_published(job, make, tmp_path, publish_to, log):
    private = tmp_path / "private.txt"
    private.write_text("not for the report")
    (job("a") / "link.log").symlink_to(private)
    path = job("a", make.board(log=str(private) if log == "absolute" else log))
    merged = merge([path], tmp_path / "all")
    assert "was not copied" in merged.boards[0].warnings[0]
    for folder in (path, publish_to(merged, "all")):
        assert "not for the report" not in (folder / "report.html").read_text()
