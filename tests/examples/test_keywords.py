import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from hil.bench.session import connect
from hil.bench.virtual_target import VirtualTarget
from hil.files.clips import Clip
from hil.procedures.clip_replay import ClipPlayer
from hil.procedures.teaching import Deployment, deploy
from hil.project.choices import BuildChoice, JobChoice
from hil.protocol import samples
from hil.protocol.teaching import Lesson, Teacher


def quiet(*_):
    pass


@pytest.fixture
def choice(root):
    return JobChoice({}, root / "examples/keywords")


def test_it_learns_recorded_words_and_calls_other_sounds_unknown(hil, choice, tmp_path):
    for clip in choice.trainer().clips(None, choice.job()):
        folder = tmp_path / ("test" if clip.heldout else "taught")
        folder.mkdir(exist_ok=True)
        name = clip.name if clip.label is None else f"{clip.label}_me_{clip.name[-1]}"
        stereo = np.repeat(np.c_[clip.samples, clip.samples], 2, axis=0)
        soundfile.write(folder / f"{name}.wav", stereo, 16_000)
    soundfile.write(tmp_path / "taught/9_me_0.wav", np.zeros(4000), 8000)
    done = hil("replay", "--project", choice.project, "--teach", "taught", "test", "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["accuracy"], result["examples"], result["lessons"]) == (100, 12, 1)
    assert [clip["recognized"] for clip in result["clips"]].count(None) == 3
    assert ["9_me_0.wav was not taught" in warning for warning in result["warnings"]] == [True]
    again = hil("replay", "--project", choice.project, "test/silence.wav", "--json")
    assert (again.returncode, json.loads(again.stdout)["examples"]) == (0, 0), again.stderr


def test_the_firmware_has_pythons_features_and_gives_itself_a_lesson_in_a_noisy_room(choice):
    learner, data = choice.trainer(), choice.load_data()
    clips = learner.clips(None, choice.job())
    with connect(VirtualTarget("keywords", "virtual"), quiet) as session:
        build = BuildChoice().make("virtual", quiet, choice.app)
        deploy(session, Deployment(learner, choice.job(), data, rehearse=12), build, quiet, quiet)
        client, teacher = session.client, Teacher(session.client)
        ClipPlayer(client).teach(clips[:2], Lesson(steps=1), quiet)
        on_board = teacher.read(teacher.stored())["x"]
        assert on_board == pytest.approx(data.train["x"][:2].reshape(2, -1), abs=0.02)

        def in_a_room(*numbers):
            room = np.random.default_rng(0).normal(0, 0.002, (len(numbers) + 6) * 8000)
            for second, number in enumerate(numbers, 2):
                room[8000 * second :][: len(clips[number].samples)] += clips[number].samples
            return room

        samples.play(client, 32768 * in_a_room(2), label=2)  # The noise must not take the label.
        assert (teacher.wait().lessons, teacher.class_counts()) == (2, {0: 1, 1: 1, 2: 1})

        for gain in (1, 0.03):  # Only the job's own data has word 3.
            heard = ClipPlayer(client).hear(Clip("a room", gain * in_a_room(6, 4, 5, 7)))
            assert [number for _, number in heard.sounds] == [2, 0, 1, 3]

        # A word is compared with only nine examples, which must not all be the latest voice's.
        deploy(session, Deployment(learner, choice.job(), data, force=True), build, quiet, quiet)
        ClipPlayer(client).teach([clips[0]] * 4 + [replace(clips[3], label=0)] * 9, Lesson(), quiet)
        assert ClipPlayer(client).hear(clips[4]).recognized == 0


def test_its_code_stays_short(root):
    folder = root / "examples/keywords"
    assert len((folder / "learner.py").read_text().splitlines()) <= 80
    assert len([*filter(str.strip, (folder / "main/main.c").read_text().splitlines())]) <= 210
