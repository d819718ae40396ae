"""`hil replay vibration` and `hil run --learner vibration`, as a user runs them."""

import json

import numpy as np
import pytest
from junitparser import JUnitXml

from hil.learners.vibration.machine import Machine, Run, from_time
from hil.learners.vibration.scoring import area_under_curve
from hil.radio.messages import decode

MACHINE = Machine(rate_hz=200, channels=1, seed=3)


@pytest.fixture
def recordings(write_wav):
    def write(name, runs, **how):
        pieces = MACHINE.recording(name, runs, **how).pieces()
        return write_wav(name, np.concatenate([piece.values for piece in pieces]) / 32768)

    write("learn.wav", MACHINE.tour(40))
    write("healthy.wav", MACHINE.tour(20), take=1)
    write("<b>worn.wav", [Run(1.0, 60)], take=2, bearing=from_time(10))
    write("late.wav", [Run(1.0, 60)], take=3, bearing=from_time(44, 5))
    write("later.wav", [Run(1.0, 36)], take=3, bearing=from_time(10, 5))
    write_wav("stuck.wav", np.full((4000, 1), 0.25))


def test_with_no_arguments_it_finds_a_synthetic_machines_faults(hil, tmp_path):
    done = hil("replay", "vibration")
    verdicts = [line.split(": ")[2].split(" at ")[0] for line in done.stdout.splitlines()[1:-1]]
    assert (done.returncode, verdicts) == (0, ["no alarm", "alarm", "alarm"]), done.stderr
    assert (tmp_path / "results/vibration.html").read_text().count('aria-label="What changed"') == 2


@pytest.mark.usefixtures("recordings")
def test_each_recording_is_judged_from_the_state_that_learning_left(hil, tmp_path):
    names = ["<b>worn.wav", "healthy.wav", "stuck.wav", "<b>worn.wav", "late.wav"]
    watches = [word for name in names for word in ("--watch", name)]
    done = hil("replay", "vibration", "--learn", "learn.wav", *watches, "--window", 2, "--json")
    result = json.loads(done.stdout)
    worn, healthy, stuck, again, _ = result["watched"]
    assert [each["path"] for each in result["watched"]] == names
    assert (len(worn["scores"]), worn["scores"]) == (30, again["scores"])
    assert 40 <= worn["first_alarm_s"] <= 50
    assert healthy["first_alarm_s"] is stuck["first_alarm_s"] is None
    assert decode(bytes.fromhex(worn["uplinks"][-1]))["type"] == "vibration-alarm"
    assert decode(bytes.fromhex(stuck["uplinks"][-1]))["sensor"] == "stuck"
    assert "late.wav raised no alarm, but of its 30 windows 8 are anomalous" in done.stderr
    assert any("are anomalous and 10 are unusable" in each for each in result["warnings"])
    assert 0 < result["state_bytes"] <= 128 * 1024
    assert "&lt;b&gt;worn.wav" in (tmp_path / result["page"]).read_text()


@pytest.mark.usefixtures("recordings")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--watch", "healthy.wav"], "Add --learn"),
        (["--learn", "learn.wav", "--window", "0.1"], "a spectrum needs 32"),
        (["--learn", "stuck.wav", "--window", "30"], "stuck.wav is too short"),
        (["--learn", "stuck.wav"], "nothing to learn from (stuck.wav: sensor stuck on x"),
    ],
)
def test_bad_usage_names_its_cause(hil, arguments, message):
    done = hil("replay", "vibration", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.usefixtures("recordings")
def test_the_suite_passes_and_users_recordings_are_cases_in_junit(hil, tmp_path):
    (tmp_path / "pump.toml").write_text("""
        learn = ["learn.wav"]
        watch = [
            { path = "healthy.wav", expect = "no-alarm" },
            { path = "<b>worn.wav", expect = "alarm", after_s = 10, within_s = 60 },
            { path = "stuck.wav", expect = "stuck" },
            { path = "./healthy.wav", expect = "alarm" },
            { path = "./<b>worn.wav", expect = "alarm", within_s = 20 },
            { path = "././<b>worn.wav", expect = "no-alarm" },
            { path = "././healthy.wav", expect = "clipped" },
            { path = "late.wav", expect = "no-alarm" },
            { path = "./later.wav", expect = "no-alarm" },
        ]
    """)
    done = hil("run", "--learner", "vibration", "--bench", "virtual", "--recordings", "pump.toml")
    cases = [case for suite in JUnitXml.fromfile(tmp_path / "results/junit.xml") for case in suite]
    failed = {case.name: case.result[0].message for case in cases if not case.is_passed}
    assert done.returncode == 1, done.stderr
    assert sum(case.name.startswith("test_recording[") for case in cases) == 9
    assert [name.startswith("test_recording[./") for name in failed] == [True] * 5, failed
    assert "should bring an alarm by 20 s" in failed["test_recording[./<b>worn.wav]"]
    assert "26 of 36 windows are anomalous" in failed["test_recording[./later.wav]"]
    assert "raised no alarm, but of its 60 windows" in " ".join(done.stdout.split())


def test_training_data_that_ends_in_no_state_is_reported(hil, write_wav):
    machine = Machine(200, 1, speeds=tuple(0.3 * 1.1 ** np.arange(20)), ramp_s=0, tone_g=0.5)
    (piece,) = machine.recording("", [Run(0, 60), *machine.tour(2)]).pieces()
    path = write_wav("many.wav", piece.values / 32768)
    result = json.loads(hil("replay", "vibration", "--learn", path, "--json").stdout)
    unlearned = 100 - sum(state["seconds"] for state in result["states"])
    assert result["unlearned_percent"] == unlearned > 0
    assert f"{unlearned:g}% of the training data is in no state" in result["warnings"][0]


@pytest.mark.parametrize(
    ("machine", "learn", "healthy", "faults"),
    [
        (
            "fan",
            "learn-high learn-off learn-low",
            "healthy-off healthy-low healthy-high",
            "weight-low weight-high",
        ),
        ("motor", "learn", "healthy", "propeller bearing"),
    ],
    ids=["fan", "motor"],
)
def test_a_real_machine(hil, klingon_data, machine, learn, healthy, faults):
    folder = klingon_data / machine
    if not folder.is_dir():
        pytest.skip(f"HIL_TEST_DATA has no {machine} folder")
    words = [("--learn", folder / f"{name}.wav") for name in learn.split()]
    words += [("--watch", folder / f"{name}.wav") for name in f"{healthy} {faults}".split()]
    watched = json.loads(hil("replay", "vibration", *sum(words, ()), "--json").stdout)["watched"]
    scores = np.concatenate([each["scores"] for each in watched[:-2]])
    assert not any(each["alarms"] for each in watched[:-2])
    assert np.mean(scores > 1) <= 0.1
    for each in watched[-2:]:
        assert each["first_alarm_s"] <= 60
        assert area_under_curve(each["scores"], scores) >= 0.98
