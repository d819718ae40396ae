"""`hil run`, as a user runs it."""

import json
import os
import resource
import signal

import psutil
import pytest
from junitparser import Error, Failure, JUnitXml

SMALL = ("run", "--bench", "virtual", "--width", 32)
QUICK = ("--", "-k", "test_loss_falls")


def results(folder):
    return json.loads((folder / "results" / "results.json").read_text())


def problems(folder):
    report = JUnitXml.fromfile(str(folder / "results" / "junit.xml"))
    found = (result for suite in report for case in suite for result in case.result)
    return [result for result in found if isinstance(result, Failure | Error)]


def processes_of(state):
    """Every process of a run inherits its state folder, which no other test has."""
    return [
        process.pid
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("HIL_STATE_DIR") == state
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


@pytest.fixture
def nothing_left(eventually):
    return lambda: eventually(lambda: not processes_of(os.environ["HIL_STATE_DIR"]), 30)


@pytest.fixture
def sleeper(tmp_path):
    (tmp_path / "test_sleep.py").write_text(
        "import pathlib, time\n"
        "def test_sleep(board):\n"
        "    pathlib.Path('asleep').touch()\n"
        "    time.sleep(600)\n"
    )
    return ("--", "test_sleep.py", "-k", "test_sleep or kind_that")


def test_the_full_model_passes_on_klingon_and_publishes_everything(hil, tmp_path, klingon_data):
    done = hil("run", "--bench", "virtual", "--corpus", klingon_data / "klingon.txt", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == results(tmp_path)
    (board,) = results(tmp_path)["boards"]
    assert (board["kind"], board["clock"], board["job"]["params"]) == (
        "virtual",
        "host-cpu",
        319040,
    )
    assert {case["outcome"] for case in board["cases"]} == {"passed"}
    assert len(board["losses"]) == 20
    assert board["tensor_errors"]
    junit = (tmp_path / "results" / "junit.xml").read_text()
    assert all(measurement["name"] in junit for measurement in board["measurements"])
    assert hil("explain", tmp_path / "results" / board["log"]).stdout.startswith("clean")


def test_a_budget_one_byte_too_tight_fails_and_the_flash_is_not_rewritten(hil, tmp_path):
    only = ("--", "-k", "test_training_state")
    first = hil(*SMALL, *only)
    assert (first.returncode, "flashed" in first.stderr) == (0, True)
    used = int(results(tmp_path)["boards"][0]["measurements"][0]["value"])
    (tmp_path / "b.toml").write_text(f"[virtual.memory]\nstate_bytes = {{ max = {used - 1} }}")
    second = hil(*SMALL, "--budgets", "b.toml", *only)
    assert (second.returncode, "already holds this build" in second.stderr) == (1, True)
    (failure,) = problems(tmp_path)
    assert f"is {used} bytes; the budget is at most {used - 1} bytes" in failure.message


def test_a_declared_measurement_that_never_arrives_fails(hil, tmp_path):
    assert hil("init", "--template", "prints").returncode == 0  # whose whole suite is quick
    (tmp_path / "b.toml").write_text("[all.custom]\nidle_ma = { max = 40 }")
    assert hil("run", "--bench", "virtual", "--budgets", "b.toml").returncode == 1
    (failure,) = problems(tmp_path)
    assert "idle_ma has a budget, but was never measured" in failure.message


def test_a_model_that_does_not_fit_is_refused_with_both_figures(hil, tmp_path):
    assert hil("run", "--bench", "virtual", "--width", 1024, *QUICK).returncode == 1
    (failure,) = problems(tmp_path)
    assert "bytes of PSRAM, and 8," in failure.message


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("noisy-line", 0, "noisy-line"),
        ("replug", 0, "replug"),
        ("panic", 1, "panic"),
        ("hang", 1, "hang"),
        ("slow", 1, "steps are slow"),
        ("no-psram", 1, "psram"),
        ("brownout", 3, "brownout"),
        ("unplug", 3, "unplug"),
        ("stale-flash", 3, "stale-flash"),
    ],
)
def test_each_fault_has_its_exit_code(hil, tmp_path, nothing_left, fault, code, cause):
    done = hil(*SMALL, "--fault", fault, "--", "-k", "loss_falls or median or bit_for_bit")
    assert done.returncode == code, done.stdout + done.stderr
    (board,) = results(tmp_path)["boards"]
    found = problems(tmp_path)
    assert {type(problem) for problem in found} == {0: set(), 1: {Failure}, 3: {Error}}[code]
    said = [f"{p.type} {p.message}" for p in found] or board["retries"] + board["warnings"]
    assert any(cause in text for text in said), said
    if code == 1 or fault == "brownout":
        assert board["retries"] == []
    nothing_left()


def test_recovery_tries_each_remedy_in_order(hil, tmp_path):
    hil(*SMALL, "--fault", "stale-flash", *QUICK)
    tried = [
        note.split(": ")[1].split(",")[0] for note in results(tmp_path)["boards"][0]["retries"]
    ]
    assert tried == ["reopened the port", "reset the chip", "flashed it again", "cycled its power"]


def test_a_hung_board_holds_up_none_of_the_other_seven(hil, tmp_path):
    done = hil("run", "--bench", "virtual:8", "--width", 16, "--fault", "hang:virtual-3", *QUICK)
    assert done.returncode == 1
    verdicts = {board["name"]: board["verdict"] for board in results(tmp_path)["boards"]}
    assert verdicts == {f"virtual-{n}": "failed" if n == 3 else "passed" for n in range(1, 9)}


def test_a_line_that_cannot_hold_the_highest_rate_draws_a_warning(hil, tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_VIRTUAL_BAUD", "460800")
    assert hil(*SMALL, "--", "-k", "test_loss_falls").returncode == 0
    assert "did not hold 921600 baud" in results(tmp_path)["boards"][0]["warnings"][-1]


def test_it_keeps_a_real_boards_pace(hil):
    done = hil(*SMALL, "--paced", "--", "-k", "kind_that or an_attached_run")
    assert done.returncode == 0, done.stdout


@pytest.mark.xtensa
def test_the_suite_passes_on_xtensa(hil, tmp_path):
    done = hil("run", "--bench", "xtensa", "--width", 32, timeout=800)
    assert done.returncode == 0, done.stdout
    (board,) = results(tmp_path)["boards"]
    assert (board["kind"], board["clock"]) == ("xtensa", "instructions")
    assert "No assembly ran" not in done.stdout


def test_no_board_is_exit_3_with_a_junit_error(hil, tmp_path):
    assert hil("run").returncode == 3
    (error,) = problems(tmp_path)
    assert isinstance(error, Error)
    assert "hil boards --save" in error.message


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--corpus", "missing.txt"), "missing.txt"),
        (("--steps", 2), "at least 4 steps"),
        (("--board", "desk"), "the boards are virtual"),
        (("--", "--no-such-flag"), "--no-such-flag"),
        (("--", "-k", "nothing_matches"), "run no test"),
    ],
)
def test_bad_usage_is_exit_2_and_leaves_no_old_verdict(hil, tmp_path, arguments, said):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "junit.xml").write_text("<testsuites/>")
    done = hil(*SMALL, *arguments)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert problems(tmp_path)


@pytest.mark.parametrize("option", [("--lr", "nan"), ("--width", 0), ("--deadline", -1)])
def test_a_number_out_of_range_is_exit_2(hil, option):
    done = hil("run", "--bench", "virtual", "--json", *option)
    assert (done.returncode, option[0] in json.loads(done.stdout)["error"]) == (2, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_publishes_what_it_has(
    spawn, tmp_path, sleeper, eventually, nothing_left, stop
):
    run = spawn(*SMALL, *sleeper)
    eventually((tmp_path / "asleep").exists)
    run.send_signal(stop)
    assert run.wait(60) == 3
    cases = results(tmp_path)["boards"][0]["cases"]
    assert [(case["outcome"], case["cause"]) for case in cases] == [
        ("passed", None),
        ("error", "interrupted"),
    ]
    nothing_left()


def test_the_deadline_ends_a_run_that_would_not_end(hil, tmp_path, sleeper):
    assert hil(*SMALL, "--deadline", 3, *sleeper).returncode == 3
    assert results(tmp_path)["boards"][0]["cases"][-1]["cause"] == "deadline"


def test_a_killed_run_leaves_no_process_or_lock(
    hil, spawn, tmp_path, sleeper, eventually, nothing_left
):
    run = spawn(*SMALL, *sleeper)
    eventually((tmp_path / "asleep").exists)
    busy = hil(*SMALL, "--wait", 0, "--out", "other", *QUICK)
    assert (busy.returncode, "pid" in busy.stdout) == (3, True), busy.stdout
    run.kill()
    nothing_left()
    assert hil(*SMALL, "--wait", 0, *QUICK).returncode == 0


def test_a_fault_of_the_harness_is_not_blamed_on_the_firmware(hil, tmp_path):
    done = hil(
        *SMALL, *QUICK, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (8, 8))
    )
    assert (done.returncode, "Too many open files" in done.stdout + done.stderr) == (3, True)


def test_a_debug_builds_times_stay_out_of_the_history(hil, tmp_path):
    assert hil("build", "--kind", "virtual", "--out", "build").returncode == 0
    config = tmp_path / "build" / "config" / "sdkconfig.json"
    config.write_text(json.dumps({"IDF_TARGET": "esp32s3", "HEAP_POISONING_COMPREHENSIVE": True}))
    assert hil(*SMALL, "--build", "build", "--", "-k", "median").returncode == 0
    (board,) = results(tmp_path)["boards"]
    assert "debug build" in board["warnings"][0]
    assert board["measurements"][0]["nature"] == "untracked"


def test_a_build_with_the_c_kernels_is_another_job_to_the_history(hil, tmp_path):
    assert hil(*SMALL, "--c-kernels", "--", "-k", "kind_that").returncode == 0
    assert results(tmp_path)["boards"][0]["job"]["c_kernels"]


def test_another_accounts_pytest_embedded_folder_is_not_in_the_way(hil, tmp_path):
    (tmp_path / "pytest-embedded").touch()  # which root cannot write into either
    assert hil(*SMALL, *QUICK, env=os.environ | {"TMPDIR": str(tmp_path)}).returncode == 0


def test_a_board_whose_process_dies_appears_as_an_error(hil, tmp_path):
    (tmp_path / "test_die.py").write_text("import os\ndef test_die(board):\n    os._exit(0)\n")
    assert hil(*SMALL, "--", "test_die.py", "-k", "test_die or kind_that").returncode == 3
    (error,) = problems(tmp_path)
    assert "no result" in error.message
