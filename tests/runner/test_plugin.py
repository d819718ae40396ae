"""Users' own tests, under `hil run` and under plain pytest."""

import json
import subprocess
import sys

import pytest

USER_TESTS = r"""
import dataclasses

import pexpect
import pytest
from pytest_embedded_idf import IdfApp, IdfDut, IdfSerial


def test_mine_headroom(board, limits):
    board.train(steps=5)
    limits.check("internal_free_min", board.memory().internal_free_min)
    limits.check("vowels", sum(map(board.sample(length=300).count, "aeIou")))


def test_mine_leaves_it_training(board):
    board.configure(dataclasses.replace(board.job, steps=10**7))
    board.client.request("train")
    assert board.client.request("status").keys["state"] == "training"


def test_mine_starts_afresh(board):
    board.train(steps=1)
    assert board.client.status().step == 1


def test_mine_expect(dut, board):
    assert (type(dut), type(dut.app)) == (IdfDut, IdfApp) and isinstance(dut.serial, IdfSerial)
    dut.write("hello")
    assert dut.expect(r"build=([0-9a-f]+)")[1].decode() == board.identity.build
    with pytest.raises(pexpect.TIMEOUT):
        dut.expect("never printed", timeout=0.2)


def test_mine_reset(dut, board):
    boot = board.identity.boot
    dut.serial.hard_reset()
    dut.expect_exact("Calling app_main()")
    assert board.identity.boot != boot
"""


@pytest.fixture
def plain_pytest(tmp_path):
    def run(*args, cwd=tmp_path):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *map(str, args)]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)

    return run


def cases(done):
    return json.loads(done.stdout)["boards"][0]["cases"]


def run_mine(hil, tmp_path, source, *options):
    (tmp_path / "test_mine.py").write_text(source)
    small = ("--bench", "virtual", "--width", 16, "--json")
    return hil("run", *small, *options, "--", "test_mine.py", "-k", "mine")


def test_users_tests_have_the_board_the_limits_and_the_dut(hil, tmp_path):
    (tmp_path / "b.toml").write_text("[all.custom]\nvowels = { min = 1 }")
    done = run_mine(hil, tmp_path, USER_TESTS, "--budgets", "b.toml")
    assert [case["outcome"] for case in cases(done)] == ["passed"] * 5, done.stderr
    assert "a partial run" in done.stderr


def test_a_crash_reaches_a_test_that_is_asleep_and_names_its_place(hil, tmp_path):
    source = (
        "import time\n"
        "def test_mine(board):\n"
        "    board.configure()\n"
        "    board.client.train()\n"
        "    time.sleep(3600)\n"
        "def test_mine_next(board):\n"
        "    assert board.memory().intact\n"
    )
    done = run_mine(hil, tmp_path, source, "--fault", "panic")
    assert [(c["outcome"], c["cause"]) for c in cases(done)] == [
        ("failed", "panic"),
        ("skipped", None),
    ]
    backtrace = json.loads(done.stdout)["boards"][0]["crash"]["backtrace"]
    assert any(frame["function"] and frame["line"] for frame in backtrace)


def test_a_reboot_that_prints_no_crash_still_fails_its_test(hil, tmp_path):
    source = "def test_mine(dut):\n    dut.write('reboot')\n    dut.expect('app_main')\n"
    done = run_mine(hil, tmp_path, source)
    assert done.returncode == 1
    assert "rebooted unexpectedly" in cases(done)[0]["message"]


def test_bench_trouble_is_retried_and_the_retry_reported(hil, tmp_path):
    source = (
        "import pathlib\n"
        "def test_mine(board, hil_run):\n"
        "    if not pathlib.Path('cut').exists():\n"
        "        pathlib.Path('cut').touch()\n"
        "        hil_run.session.connection.claimed.power_cycle()\n"
        "    assert len(board.train(2).losses) == 2\n"
    )
    done = run_mine(hil, tmp_path, source)
    assert done.returncode == 0, done.stderr
    (retry,) = json.loads(done.stdout)["boards"][0]["retries"]
    assert "reopened the port" in retry


def test_a_run_in_which_everything_skips_is_not_green(hil, tmp_path):
    done = run_mine(hil, tmp_path, "import pytest\ndef test_mine(board):\n    pytest.skip('no')\n")
    assert done.returncode == 3


SKIPPED_SUBTEST = """
def test_mine(subtests):
    with subtests.test():
        pytest.skip()
    assert 0
"""
FAILED_TEARDOWN = """
@pytest.fixture
def bad():
    yield
    assert 0

def test_mine(bad):
    pytest.skip()
"""


@pytest.mark.parametrize("source", [SKIPPED_SUBTEST, FAILED_TEARDOWN], ids=["subtest", "teardown"])
def test_a_skip_does_not_hide_a_later_failure(hil, tmp_path, source):
    passing = "import pytest\ndef test_mine_too(board):\n    assert board.memory().intact\n"
    assert run_mine(hil, tmp_path, passing + source).returncode == 1


def test_tests_that_need_no_board_or_never_run_are_not_green(hil):
    small = ("run", "--bench", "virtual", "--width", 16)
    assert hil(*small, "--fault", "no-psram", "--", "-k", "app_leaves").returncode == 1
    assert hil(*small, "--", "--setup-plan", "-k", "kind_that").returncode == 3


def test_a_test_file_that_does_not_load_is_bad_usage(hil, tmp_path):
    done = run_mine(hil, tmp_path, "def test_mine(:\n")
    assert (done.returncode, "SyntaxError" in done.stderr) == (2, True)


def test_plain_pytest_runs_the_suite(plain_pytest, root, tmp_path):
    options = ("--bench=virtual", "--width=16", "--heads=2", f"--out={tmp_path}")
    done = plain_pytest("hil/suite", *options, "-k", "median or gradcheck", cwd=root)
    assert (done.returncode, "2 passed" in done.stdout) == (0, True), done.stdout


def test_an_option_of_the_users_own_keeps_its_name(plain_pytest, tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser):\n parser.addoption('--layers')"
    )
    (tmp_path / "test_mine.py").write_text(
        "def test_mine(board, pytestconfig):\n"
        "    assert (pytestconfig.option.layers, board.job.layers, board.job.ffn) == ('x', 1, 9)\n"
    )
    done = plain_pytest("-p", "hil.plugin", "--bench=virtual", "--layers=x", "--ffn=9")
    assert done.returncode == 0, done.stdout + done.stderr


def test_plain_pytest_gives_bench_trouble_its_exit_code(plain_pytest, tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_mine(board):\n    board.train(5)\n")
    done = plain_pytest("-p", "hil.plugin", "--bench=virtual", "--width=16", "--fault=brownout")
    assert done.returncode == 3, done.stdout


def test_with_no_board_named_none_is_opened_and_nothing_is_green(plain_pytest, tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_mine(dut):\n    assert dut\n")
    done = plain_pytest("-p", "hil.plugin")
    assert (done.returncode, "this test needs a board" in done.stdout) == (1, True)
