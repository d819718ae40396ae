"""Whose fault an error is, and how soon a hang is called one."""

import json
import os
import subprocess
import sys
import time

import pytest

from hil.errors import BenchError, UnavailableError, UsageError
from hil.project.scaffold import start_project
from hil.protocol import timeouts
from hil.runner.blame import Suspects, blame
from hil.virtual.load import cpu_times_s


def full_disk():
    error = UsageError("cannot write a file.")
    error.__context__ = OSError("No space left on device")
    return error


@pytest.mark.parametrize(
    ("error", "excused_by"),
    [
        (UnavailableError("It is guarded.", cause="guarded"), "job"),
        (UsageError("It kept none.", cause="no-checkpoint"), "job"),
        (BenchError("It changed.", cause="stalled"), "hardware"),
        (UnavailableError("It has another MAC.", cause="wrong-board"), "hardware"),
        (UsageError("It has no such sensor.", cause="settings"), "settings"),
        (UsageError("The signal has another shape."), "settings code"),
        (KeyError("step"), "settings code"),
        (BenchError("The virtual chip has stopped.", cause="unplugged"), "always"),
        (BenchError("There is no compiler."), "always"),
        (full_disk(), "always"),
    ],
)
def test_the_firmware_is_blamed_unless_another_suspect_explains_the_error(error, excused_by):
    names = ("hardware", "job", "settings", "code")
    for suspect in ("none", *names):
        failure = blame(error, Suspects(*(name == suspect for name in names)))
        assert (failure is None) == (excused_by == "always" or suspect in excused_by), suspect


def run(hil, *tests):
    done = hil("run", "--bench", "virtual", "--json", "--", "-k", " or ".join(tests))
    (board,) = json.loads(done.stdout)["boards"]
    return done.returncode, " ".join(case["message"] for case in board["cases"])


@pytest.fixture
def change_firmware(tmp_path):
    start_project(tmp_path, "learner", print)
    main = tmp_path / "main/main.c"
    sound = main.read_text()
    return lambda old, new: main.write_text(sound.replace(old, new))


def test_firmware_that_misreports_the_chip_fails_and_can_be_replaced(hil, change_firmware):
    change_firmware("void app_main(void) {", """
        static hil_platform lying;
        static void identify(hil_identity *it) { hil_port()->identify(it), it->mac[0] ^= 4; }
        #define hil_port() (lying = *hil_port(), lying.identify = identify, &lying)
        void app_main(void) {""")  # fmt: skip
    code, said = run(hil, "kind_that")
    assert (code, "MAC" in said, "look at the firmware" in said) == (1, True, True), said
    change_firmware("", "")
    assert run(hil, "kind_that")[0] == 0


def test_a_command_that_sends_heartbeats_for_ever_is_a_hang(hil, change_firmware, tmp_path):
    change_firmware("    float loss = 0, right = 0;", """
        float loss = 0, right = 0;
        while (most == 7) hil_yield(job->hil);""")  # fmt: skip
    (tmp_path / "test_mine.py").write_text(
        "from hil.protocol.timeouts import Cost\n"
        "def test_hang(board, monkeypatch):\n"
        "    monkeypatch.setattr(type(board.job), 'cost', lambda _: Cost(example_mac=1000))\n"
        "    board.evaluate(7)\n"
    )
    description = tmp_path / "hil.toml"
    description.write_text(
        f'tests = ["test_mine.py"]\n{description.read_text()}[virtual.effort]\nhang_s = 3\n'
    )
    code, said = run(hil, "test_hang")
    assert (code, "did not finish `eval` in 3 s" in said, "hang_s" in said) == (1, True, True), said


def test_a_slow_model_is_allowed_many_of_its_own_steps():
    unknown = timeouts.Cost()
    assert 10 < timeouts.hang_allowance_s(unknown, step_us=0, examples=341) < 30
    assert timeouts.hang_allowance_s(unknown, step_us=20 * 10**6, examples=0) == 100 * 20


@pytest.mark.parametrize(
    ("ran_s", "queued_s", "counted_s"), [(1, 0, 1), (0.1, 0.9, 0.1), (0.2, 1.8, 0.1), (0, 0.1, 0.9)]
)
def test_time_spent_queueing_for_a_core_does_not_count(monkeypatch, ran_s, queued_s, counted_s):
    now_s = 0
    monkeypatch.setattr(timeouts.time, "monotonic", lambda: now_s)
    stopwatch = timeouts.Stopwatch(lambda: (ran_s * now_s, queued_s * now_s))
    readings = [stopwatch.read_s() for _ in range(6) if (now_s := now_s + 1)]
    assert readings[-1] - readings[-2] == pytest.approx(counted_s)


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="only Linux tells")  # noqa: PTH110
def test_two_processes_on_one_core_queue_for_it():
    spin = f"import os\nos.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\nwhile True: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(2)]
    try:
        while (times_s := cpu_times_s(each.pid for each in spinners))[0] < 0.4:
            time.sleep(0.05)
    finally:
        for each in spinners:
            each.kill()
            each.wait()
    assert times_s[1] > times_s[0] / 4
