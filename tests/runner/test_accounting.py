"""A check that did not run, a limit not measured and code not exercised show in the verdict."""

import json
import shutil

import pytest
from junitparser import JUnitXml

from hil.files.paths import PACKAGE
from hil.learners.text.learner import learner
from hil.report.folder import claim
from hil.runner.accounting import declared_tests
from hil.runner.other_harness import other_harness
from hil.runner.suites import suite_files

SMALL = ("run", "--bench", "virtual", "--width", 16)
SUITE = suite_files(learner, "run", built_in=True)
ONLY_IDENTITY = [f"--ignore={path}" for path in SUITE if path.stem != "test_identity"]


def board_of(folder):
    return json.loads((folder / "results" / "results.json").read_text())["boards"][0]


def write(folder, **files):
    for name, source in files.items():
        (folder / f"{name}.py").write_text(f"import pytest, time\n{source}\n")


def test_every_report_tells_what_was_not_checked(hil, tmp_path):
    (tmp_path / "mine").mkdir()
    write(
        tmp_path / "mine",
        conftest="collect_ignore = ['test_dropped.py']\n"
        "def pytest_collection_modifyitems(items):\n"
        "    items[:] = [item for item in items if item.name != 'test_removed']",
        test_dropped="def test_a(): assert 0",
        test_current="pytest.importorskip('ina219')\ndef test_current(board): assert 0",
        test_misspelt="def tset_a(): assert 0",
        test_some="def test_removed(): assert 0\ndef test_deselected(): assert 0\n"
        "@pytest.mark.xfail(reason='a known leak')\ndef test_excused(): assert 0",
    )
    done = hil(*SMALL, "--", *ONLY_IDENTITY, "mine", "-k", "not test_deselected")
    assert done.returncode == 0, done.stdout + done.stderr
    board = board_of(tmp_path)
    gaps = {(gap["kind"], gap["name"]) for gap in board["not_checked"]}
    ran = {case["name"] for case in board["cases"] if case["outcome"] == "passed"}
    assert {name for kind, name in gaps if kind == "check"} == {
        *(set(declared_tests(SUITE)) - ran),
        *("mine/test_dropped.py", "mine/test_misspelt.py"),
        *("mine/test_some.py::test_removed", "mine/test_some.py::test_deselected"),
    }
    assert {("check", "test_median_step"), ("limit", "state_bytes")} <= gaps
    assert (board["partial"], "a partial run" in board["warnings"][0]) == (True, True)
    last_line = done.stdout.splitlines()[-1]
    assert all(words in last_line for words in ("PASSED", "partial run", "No assembly ran"))
    reports = [path.read_text() for path in (tmp_path / "results").glob("[jrs]*")]
    assert len(reports) == 4
    for text in (" ".join(done.stdout.split()), *reports):
        for words in ("partial", "ina219", "a known leak", "not measured", "no assembly ran"):
            assert words in text
    assert "<title>Passed, in part:" in (tmp_path / "results" / "report.html").read_text()
    assert (tmp_path / "results" / "summary.md").read_text().startswith("## ✅ PASSED, in part\n")
    with claim(tmp_path / "results", 0, print):  # the next run takes these for hil's own
        (suite,) = JUnitXml.fromfile(str(tmp_path / "results" / "junit.xml"))
    assert suite.skipped == sum(kind == "check" for kind, _ in gaps) + 2


def test_no_mark_hook_or_return_hides_a_failure(hil, tmp_path):
    (tmp_path / "b.toml").write_text("[all.memory]\napp_partition_percent = { max = 0 }")
    write(
        tmp_path,
        conftest="def pytest_collection_modifyitems(items):\n"
        "    items[0].add_marker(pytest.mark.xfail)\n"
        "@pytest.hookimpl(wrapper=True)\n"
        "def pytest_runtest_makereport(item):\n"
        "    report = yield\n"
        "    if item.name == 'test_mine': report.outcome = 'passed'\n"
        "    return report",
        test_mine="def test_mine(): assert 0\ndef test_mine_returns(): return 1 > 2",
    )
    hil(*SMALL, "--budgets", "b.toml", "--", "test_mine.py", "-k", "app_leaves or test_mine")
    assert [case["outcome"] for case in board_of(tmp_path)["cases"]] == ["failed"] * 3


@pytest.mark.parametrize("stop", ["pytest.exit('', 0)", "request.session.shouldstop = 'enough'"])
def test_a_run_that_stops_early_has_no_verdict(hil, tmp_path, stop):
    write(tmp_path, test_mine=f"def test_a(request): {stop}\ndef test_b(): assert 0")
    assert hil(*SMALL, "--", "test_mine.py", "-k", "kind_that or test_mine").returncode == 3
    gap = {"kind": "check", "name": "test_mine.py::test_b", "reason": "the run stopped first"}
    assert gap in board_of(tmp_path)["not_checked"]


def test_a_users_test_has_a_time_limit(hil, tmp_path):
    write(
        tmp_path,
        test_mine="def test_endless():\n"
        "    try: time.sleep(600)\n"
        "    except Exception: pass\n"
        "@pytest.mark.time_limit(0)\n"
        "def test_slow(): time.sleep(0.4)",
    )
    assert hil(*SMALL, "--test-timeout", 0.2, "--", "test_mine.py", "-k", "mine").returncode == 3
    cases = [(case["outcome"], case["cause"]) for case in board_of(tmp_path)["cases"]]
    assert cases == [("error", "timeout"), ("passed", None)]


def test_a_refused_handshake_does_not_leave_the_next_test_waiting_for_the_lock(hil, tmp_path):
    write(
        tmp_path,
        conftest="from hil.bench.session import Session\n"
        "def confirm(self, *args, **keys):\n"
        "    original(self, *args, **keys)\n"
        "    self.client.request('nonsense')\n"
        "original, Session._confirm = Session._confirm, confirm",
        test_mine="def test_a(): pass\ndef test_b(): pass",
    )
    done = hil(*SMALL, "--wait", 1, "--", "test_mine.py", "-k", "mine")
    assert "in use" not in done.stdout + done.stderr
    assert [case["outcome"] for case in board_of(tmp_path)["cases"]][1:] == ["skipped"]


def test_a_clones_firmware_is_not_blamed_for_differing_from_another_reference(hil, tmp_path, root):
    clone = tmp_path / "clone"
    shutil.copytree(root / "firmware", clone / "firmware")
    shutil.copytree(PACKAGE, clone / "hil", ignore=shutil.ignore_patterns("__pycache__"))
    assert other_harness(clone / "firmware") is None
    with (clone / "hil/learners/text/reference/update.py").open("a") as file:
        file.write("DECAY = 0.5\n")
    write(
        tmp_path,
        test_mine="from hil.results.model import TensorError\n"
        "def test_compares(record):\n"
        "    error = TensorError(state='', tensor='wq', quantity='', error=1, tolerance=0)\n"
        "    record(tensor_errors=[error])\n"
        "    pytest.fail('wq differs')",
    )
    done = hil(*SMALL, "--firmware", clone / "firmware", "--", "test_mine.py", "-k", "mine")
    board = board_of(tmp_path)
    assert (done.returncode, board["cases"][0]["cause"]) == (3, "other-reference")
    assert "differ in learners/text/reference/update.py." in board["warnings"][0]
