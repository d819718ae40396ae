"""A project's sensor learner: the template, and the one that the manual spells out."""

import json
import re

import numpy as np
import pytest

from hil.project.scaffold import start_project
from hil.virtual.serve import serve_chip


def edit(path, *replacements):
    text = path.read_text()
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    path.write_text(text)


def outcomes(done):
    (board,) = json.loads(done.stdout)["boards"]
    return {case["name"]: (case["outcome"], case["message"]) for case in board["cases"]}, board


@pytest.fixture
def template(tmp_path):
    start_project(tmp_path, "stream", print)
    return tmp_path


@pytest.fixture
def fridge(template, root, hil):
    """Only what the manual shows."""
    manual = (root / "docs/sensor-learners.md").read_text()
    names = ("main/main.c", "messages.toml", "learner.py", "test_fridge.py")
    blocks = re.findall(r"```(?:c|toml|python)\n(.*?)```", manual, re.DOTALL)
    for name, block in zip(names, blocks, strict=True):
        (template / name).write_text(block)
    (template / "hil.toml").write_text(
        'name = "fridge"\npython = "learner.py"\ntests = ["test_fridge.py"]\n'
        '[firmware]\nsources = ["main/*.c"]\n'
    )
    stale = hil("replay")
    assert (stale.returncode, "Run `hil messages`" in stale.stderr) == (2, True), stale.stderr
    assert hil("messages").returncode == 0
    return template


def test_the_template_passes_and_replays_a_faster_recording(template, hil):
    done = hil("run", "--bench", "virtual", "--json")
    cases, _ = outcomes(done)
    assert {outcome for outcome, _ in cases.values()} == {"passed"}, cases
    assert "test_an_alarm_reaches_the_network" in cases

    time_s = np.arange(30 * 208) / 208
    rows = np.column_stack([time_s, 0.2 * (time_s > 20), 0 * time_s, 1 + 0 * time_s])
    np.savetxt(template / "<b>.csv", rows, "%.6f", ",", header="time_s,x,y,z", comments="")
    result = json.loads(hil("replay", "<b>.csv", "--learn-s", 10, "--json").stdout)
    (recording,) = result["recordings"]
    assert (len(recording["scores"]), recording["first_alarm_s"]) == (30, 24)
    assert recording["alarms"][0]["tilt_deg"] == pytest.approx(np.degrees(np.arctan(0.2)), abs=0.1)
    assert "resampled" in result["warnings"][0]
    page = template / result["page"]
    assert "&lt;b&gt;.csv" in page.read_text()
    assert hil("replay", "--learn-s", "soon").returncode == 2
    assert not page.exists()


def test_the_manuals_learner_passes_and_sends_an_alarm_for_the_users_signal(fridge, hil):
    cases, board = outcomes(hil("run", "--bench", "virtual", "--json"))
    assert {outcome for outcome, _ in cases.values()} == {"passed"}, cases
    assert "test_it_sleeps_between_readings" in cases
    assert "test_fridge.py::test_a_wide_margin_raises_no_alarm" in cases
    assert "the sensor's driver" in [gap["name"] for gap in board["not_checked"]]

    rows = (f"2025-01-01 {hour:02}:00,{-18 if hour < 20 else -3.5}\n" for hour in range(24))
    (fridge / "freezer.csv").write_text("time,celsius\n" + "".join(rows))
    assert hil("deploy", "--bench", "virtual").returncode == 3  # nothing imitates its sensor
    options = ("--signal", "freezer.csv", "--margin-c", 10, "--force", "--json")
    done = hil("deploy", "--bench", "virtual", *options)
    (alarm,) = [each for each in json.loads(done.stdout)["uplinks"] if "age_s" in each]
    decoded = json.loads(hil("decode", alarm["hex"], "--json").stdout)
    assert (decoded["type"], decoded["state"]) == ("fridge", "warm")
    assert -8 <= decoded["celsius"] <= -3.5


def test_the_suite_names_each_mistake(template, hil):
    edit(
        template / "main/main.c",
        # The first frame of each block is skipped.
        ("uint32_t frame = 0;", "uint32_t frame = 1;"),
        # The count of windows is kept where a restart loses it.
        ("    hil_emit(job, state->tilt_deg,", "    static float n;\n    hil_emit(job, n++,"),
        ("tilt_heartbeat_pack(message, fields);", "tilt_heartbeat_pack(message, fields) + 1;"),
    )  # fmt: skip
    edit(template / "messages.toml", ("header = ", 'orders = ["tare"]\nheader = '))
    with (template / "hil.toml").open("a") as file:
        file.write("[virtual.custom]\ncore_percent = { max = 1e-9 }\n")
    edit(template / "learner.py", ("fault_s = 90", "fault_s = 110"), (">= self.fault_s", ">= 80"))
    chosen = "not (power_cuts or test_field or test_radio or test_protocol)"
    cases, _ = outcomes(hil("run", "--bench", "virtual", "--json", "--", "-k", chosen))
    for name, words in {
        "test_the_healthy_part_raises_no_alarm": "which is healthy then",
        "test_the_fault_raises_an_alarm": "raised no alarm",
        "test_every_message_decodes": "has 5 bytes, and this has 6",
        "test_the_size_of_the_blocks_changes_nothing": "blocks of different sizes",
        "test_the_declared_state_is_all_that_it_needs": "after a restart",
        "test_an_alarm_reaches_the_network": "the fault begins at 110 s",
        "test_it_keeps_up": "the share of a core",
        "test_a_downlink_gives_the_order_that_it_names": 'are [], and messages.toml lists ["tare"]',
    }.items():
        assert (cases[name][0], words in cases[name][1]) == ("failed", True), cases[name]
    done = hil("deploy", "--bench", "virtual")
    assert (done.returncode, "wrong order" in done.stderr) == (2, True), done.stderr


def test_an_ignored_gap_and_a_modem_that_cannot_be_reached_are_failures(template, hil):
    edit(
        template / "main/main.c",
        ("    if (block->flags & HIL_GAP) clear_window();\n", ""),
        ("hil_port_buses(), &hil_wio_e5};", "&buses, &hil_wio_e5};"),
        ("void app_main(void) {", """
            static void lose(const char *bytes, size_t length) { (void)bytes, (void)length; }
            void app_main(void) {
                static hil_buses buses;
                buses = *hil_port_buses(), buses.uart_write = lose;"""),
    )  # fmt: skip
    done = hil("run", "--bench", "virtual", "--json", "--", "-k", "a_gap or reaches_the_network")
    cases, _ = outcomes(done)
    assert done.returncode == 1
    assert "drop the unfinished window" in cases["test_a_gap_in_the_samples_is_heeded"][1]
    assert "so look at the firmware" in cases["test_an_alarm_reaches_the_network"][1]


START = "static void start(const hil_job *job) { (void)job; }"
SET_BY_START = (START, f"static bool started;\n{START.replace('(void)job', 'started = job')}")
MISTAKES_THAT_A_RESTART_SHOWS = {
    "start computes what is not state": (
        [
            SET_BY_START,
            ("hil_emit(job, state->tilt_deg,", "hil_emit(job, state->tilt_deg + started,"),
            ("&hil_lsm6ds3}", "started ? &hil_lsm6ds3 : NULL}"),
        ],
        "neither calls `start`", "after a power cut, the job has stopped",
    ),
    "a static count holds the alarm back, and a boot erases the checkpoints": (
        [
            (START, f"static uint32_t changed_s;\n{START}"),
            ("    state->changed_s = 0;", "    changed_s = 0;"),
            ("++state->changed_s", "++changed_s"),
            ("hil_stream_init(", "hil_port()->flash_erase(1 << 16, 32 << 16); hil_stream_init("),
        ],
        "alarm 1 came after", "it went back to step 0",
    ),
    "start sets the sensor up": (
        [
            SET_BY_START,
            ("static float *down;", "static hil_sensor mine;\nstatic float *down;"),
            ("&hil_lsm6ds3}", "&mine}"),
            ("void app_main(void) {", """
                static bool start_sensor(const hil_buses *buses, const hil_stream_plan *plan) {
                    return started && hil_lsm6ds3.start(buses, plan);
                }
                void app_main(void) {
                    mine = hil_lsm6ds3, mine.start = start_sensor;"""),
        ],
        None, "the sensor no longer answers",
    ),
}  # fmt: skip


@pytest.mark.parametrize("mistake", MISTAKES_THAT_A_RESTART_SHOWS)
def test_the_suite_names_a_mistake_that_only_a_restart_shows(template, hil, mistake):
    edits, in_replay, in_live_job = MISTAKES_THAT_A_RESTART_SHOWS[mistake]
    edit(template / "main/main.c", *edits)
    chosen = "power_cuts or declared_state" if in_replay else "power_cuts"
    cases, _ = outcomes(hil("run", "--bench", "virtual", "--json", "--", "-k", chosen))
    expected = {"test_the_live_job_goes_on_after_power_cuts": in_live_job}
    expected |= {"test_the_declared_state_is_all_that_it_needs": in_replay} if in_replay else {}
    for name, words in expected.items():
        assert (cases[name][0], words in cases[name][1]) == ("failed", True), cases[name]


def test_a_config_that_the_library_refuses_is_quoted(template, hil):
    edit(template / "main/main.c", ('"limit_deg", NULL', '"limit", NULL'))
    done = hil("replay")
    assert (done.returncode, "changeable is not a setting" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("fault", "expected"), [(None, ("passed", "")), ("no-sensor", ("skipped", "no sensor answers"))]
)
def test_a_board_on_a_port_says_what_it_could_not_run(template, hil, fault, expected):
    build = json.loads(hil("build", "--kind", "virtual", "--json").stdout)["folder"]
    with serve_chip(template / "board.flash", fault=fault) as chip:
        options = ("--port", chip.locate(), "--build", build, "--json", "--", "-k", "test_live")
        cases, _ = outcomes(hil("run", *options))
    outcome, message = cases["test_the_live_job_goes_on_after_power_cuts"]
    assert (outcome, expected[1] in message) == (expected[0], True), message
    outcome, message = cases["test_an_alarm_reaches_the_network"]
    assert (outcome, "not run on this board" in message) == ("skipped", True)


def test_a_project_that_does_not_say_it_follows_a_sensor_is_told_how(template, hil):
    edit(template / "hil.toml", ('python = "learner.py"', ""))
    done = hil("run", "--bench", "virtual")
    assert "hil.learner.StreamLearner" in " ".join((done.stdout + done.stderr).split())
