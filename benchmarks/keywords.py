"""Measures examples/keywords on the Free Spoken Digit Dataset, from raw audio through the firmware.

    python -m benchmarks.keywords FOLDER speaker classes speed

`speaker` teaches each speaker's words, `classes` teaches five new digits after five old ones, and
`speed` counts a lesson and a recognition on the xtensa board. Takes from 5 on are the test.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks.mutants.bugs import ROOT
from benchmarks.spoken_digits import train_in_pytorch
from hil.bench.session import Session, connect
from hil.bench.virtual_target import VirtualTarget
from hil.checks import projection
from hil.files.clips import Clip
from hil.files.usercode import import_file
from hil.procedures.clip_replay import ClipPlayer
from hil.procedures.teaching import Deployment, deploy
from hil.project.choices import BuildChoice, JobChoice
from hil.protocol.samples import read_sensor, resume_sensor
from hil.protocol.teaching import Lesson, Teacher

EXAMPLE = ROOT / "examples/keywords"
RATE_HZ = 8000
Choice = Callable[[str, int, int], bool]  # takes a speaker, a digit and a take


def _quiet(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Digits:
    clips: list[Clip]
    precision: str

    def pick(self, chosen: Choice) -> list[Clip]:
        named = ((clip, Path(clip.name).stem.split("_")) for clip in self.clips)
        return [clip for clip, (digit, who, take) in named if chosen(who, int(digit), int(take))]

    @contextlib.contextmanager
    def choice_of(self, clips: list[Clip], **given: Any) -> Iterator[JobChoice]:
        """Yields the example's job, with these clips as its data, or else its own."""
        with tempfile.TemporaryDirectory() as folder:
            for clip in clips:
                Path(folder, Path(clip.name).name).symlink_to(Path(clip.name).resolve())
            data = {"data": Path(folder)} if clips else {}
            yield JobChoice({**data, "precision": self.precision, **given}, EXAMPLE)

    @contextlib.contextmanager
    def deployed(
        self, clips: list[Clip], steps: int, seed: int = 1, kind: str = "virtual"
    ) -> Iterator[Session]:
        """Trains the model on these clips in PyTorch, and deploys it as `hil deploy` does."""
        with self.choice_of(clips, seed=seed) as choice, tempfile.TemporaryDirectory() as folder:
            if steps:
                train_in_pytorch(choice, steps, init := Path(folder, "init.safetensors"))
            job = choice.changed(init=init) if steps else choice
            asked = Deployment(job.trainer(), job.job(), job.load_data(), force=True)
            build = BuildChoice().make(kind, _quiet, job.app)
            with connect(VirtualTarget(f"keywords-{kind}", kind), _quiet) as session:
                deploy(session, asked, build, _quiet, _quiet)
                yield session
                Teacher(session.client).forget("all")

    def model_alone(self, session: Session, clips: list[Clip]) -> float:
        """Returns the network's own accuracy, with no word detection and no "unknown"."""
        features, teacher = import_file(EXAMPLE / "learner.py").features, Teacher(session.client)
        x, y = [features(clip.samples) for clip in clips], [clip.label for clip in clips]
        rows = teacher.signature.rows((x, y))
        return teacher.signature.accuracy(rows, teacher.predict_all(rows["x"])) or 0


def teach(session: Session, clips: list[Clip]) -> None:
    ended, missed = ClipPlayer(session.client).teach(clips, Lesson(), _quiet)
    if missed or ended.state != "kept":
        print(f"  the lesson was {ended.state}, and {len(missed)} words were not detected")


def accuracy(session: Session, clips: list[Clip]) -> float:
    """An answer of "unknown" counts as wrong."""
    player = ClipPlayer(session.client)
    return 100 * sum(player.hear(clip).recognized == clip.label for clip in clips) / len(clips)


def disturbed(clips: list[Clip]) -> dict[str, list[Clip]]:
    """Noise is measured against each clip's own power, and begins half a second before it."""
    random = np.random.default_rng(0)

    def noisy(samples: NDArray[Any], snr_db: float) -> NDArray[Any]:
        padded = np.pad(samples, RATE_HZ // 2)
        white = np.fft.rfft(random.normal(size=len(padded)))
        pink = np.fft.irfft(white / np.sqrt(50 + np.fft.rfftfreq(len(padded), 1 / RATE_HZ)))
        pink = np.resize(pink, len(padded))
        return np.asarray(padded + pink / pink.std() * samples.std() * 10 ** (-snr_db / 20))

    changes: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
        "20 dB quieter": lambda samples: samples / 10,
        "clipped": lambda samples: 3 * samples / abs(samples).max(),
        "noise 20 dB down": lambda samples: noisy(samples, 20),
        "noise 10 dB down": lambda samples: noisy(samples, 10),
    }
    return {
        name: [replace(clip, samples=change(clip.samples)) for clip in clips]
        for name, change in changes.items()
    }


def other_sounds() -> list[Clip]:
    """Returns ten each of hisses, rumbles, knocks, beeps, whistles and buzzes."""
    random, sounds = np.random.default_rng(0), []
    for _ in range(10):
        s = np.arange(random.integers(1500, 6000)) / RATE_HZ
        hiss, swell = random.normal(size=len(s)), np.hanning(len(s)) ** random.uniform(0, 1)
        rumble = np.convolve(hiss, random.uniform(0.7, 0.97) ** np.arange(50), "same")
        turns = 2 * np.pi * random.uniform(100, 400) * s
        tones = np.sin(7 * turns), np.sin(3 * turns + 9000 * s**2), np.sign(np.sin(turns))
        sounds += [rumble * np.exp(-25 * s), *(swell * each for each in (hiss, rumble, *tones))]
    return [Clip("a sound", 0.2 * sound / abs(sound).max()) for sound in sounds]


def unknown(session: Session, clips: list[Clip]) -> float:
    return accuracy(session, [replace(clip, label=None) for clip in clips])


def one_speaker(digits: Digits, speaker: str) -> dict[str, float]:
    def own(takes: range, classes: range = range(10)) -> list[Clip]:
        return digits.pick(lambda who, d, take: who == speaker and d in classes and take in takes)

    def score(name: str, taught: list[Clip]) -> None:
        Teacher(session.client).forget("all")
        if taught:
            teach(session, taught)
        found[name] = accuracy(session, test)
        found[f"{name}, the network alone"] = digits.model_alone(session, test)
        found[f"{name}, other sounds unknown"] = unknown(session, other_sounds())

    found: dict[str, float] = {}
    test, others = own(range(5, 25)), digits.pick(lambda who, *_: who != speaker)
    with digits.deployed(others, 1200) as session:
        score("deployed", [])
        score("one take", own(range(1)))
        for name, clips in disturbed(own(range(5, 10))).items():
            found[f"one take, {name}"] = accuracy(session, clips)
        score("five takes", own(range(5)))
    with digits.deployed([], 0) as session:
        score("from scratch", own(range(5)))
        for takes in (1, 5):
            Teacher(session.client).forget("all")
            teach(session, own(range(takes), range(5)))
            untaught = own(range(5, 15), range(5, 10))
            found[f"{takes} of each of five digits, the rest unknown"] = unknown(session, untaught)
    return found


def new_speaker(digits: Digits, speakers: tuple[str, ...]) -> None:
    results = [one_speaker(digits, speaker) for speaker in speakers]
    print(f"{'percent':45}", *(f"{name:>8}" for name in (*speakers, "mean")))
    for name in results[0]:
        each = [found[name] for found in results]
        print(f"{name:45}", *(f"{percent:8.1f}" for percent in (*each, np.mean(each))))


def five_after_five(digits: Digits, seed: int) -> list[float]:
    """The old digits are trained on takes 0 to 14, and the new ones taught with takes 0 to 2."""
    old = np.random.default_rng(seed).permutation(10)[:5]
    old_test = digits.pick(lambda _, digit, take: digit in old and take >= 15)
    new_test = digits.pick(lambda _, digit, take: digit not in old and take >= 15)
    trained = digits.pick(lambda _, digit, take: digit in old and take < 15)
    with digits.deployed(trained, 600, seed) as session:
        before = accuracy(session, old_test), digits.model_alone(session, old_test)
        teach(session, digits.pick(lambda _, digit, take: digit not in old and take < 3))
        after = [
            (accuracy(session, t), digits.model_alone(session, t)) for t in (old_test, new_test)
        ]
        return [*before, *after[0], *after[1]]


def new_classes(digits: Digits, seeds: int) -> None:
    line = "{}: old digits go from {:.1f}% ({:.1f}%) to {:.1f}% ({:.1f}%); new {:.1f}% ({:.1f}%)"
    print("The network's own accuracy is in brackets.")
    results = []
    for seed in range(1, seeds + 1):
        results.append(five_after_five(digits, seed))
        print(line.format(f"seed {seed}", *results[-1]), flush=True)
    print(line.format("mean", *np.mean(results, axis=0)))


def speed(digits: Digits, speaker: str) -> None:
    """After `stalls`, the clock counts stalls too. Each cache line that is filled is charged as one
    of mapped flash in a recognition, and as one of PSRAM in a lesson, with no overlap."""
    others = digits.pick(lambda who, *_: who != speaker)
    with digits.deployed(others, 1200, kind="xtensa") as session:
        client, teacher, player = (
            session.client,
            Teacher(session.client),
            ClipPlayer(session.client),
        )

        def lines() -> np.ndarray[Any, Any]:
            client.mark_exported(teacher.progress().revision)  # A guarded board refuses `stalls`.
            reply = client.request("stalls")
            return np.array([reply.integer("psram_fills"), reply.integer("psram_writebacks")])

        for takes in (1, 5):
            teacher.forget("all")
            lines()
            teach(session, digits.pick(lambda who, _, t, n=takes: who == speaker and t < n))  # type: ignore[misc]
            teacher.forget("lessons")
            resume_sensor(client)
            before, gaps = lines(), read_sensor(client).gaps
            teacher.start_lesson(Lesson())
            lesson = teacher.wait()
            cycles = (lines() - before) @ (
                projection.PSRAM_FILL_CYCLES,
                projection.PSRAM_WRITEBACK_CYCLES,
            )
            waits_s = cycles / projection.CPU_HZ
            print(
                f"{10 * takes} words: {lesson.steps} steps take a projected "
                f"{lesson.us / 1e6 + waits_s:.2f} s, saving included; {waits_s:.2f} s is memory. "
                f"The microphone had {read_sensor(client).gaps - gaps} gaps."
            )
            times_ms = []
            for clip in digits.pick(lambda who, _, take: who == speaker and take in (5, 6)):
                before = lines()
                us = player.hear(clip).us
                cycles = (lines() - before) @ (
                    projection.FLASH_FILL_CYCLES,
                    projection.PSRAM_WRITEBACK_CYCLES,
                )
                times_ms.append(us / 1e3 + 1e3 * cycles / projection.CPU_HZ)
            print(
                f"  a word, with the features of half a second after it: a projected median of "
                f"{np.median(times_ms):.1f} ms, and at most {max(times_ms):.1f} ms"
            )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("what", type=click.Choice(["speaker", "classes", "speed"]), nargs=-1, required=True)
@click.option("--speaker", "speakers", multiple=True, help="By default, each one in the folder.")
@click.option("--precision", default="int8")
@click.option("--seeds", default=8)
def main(
    folder: Path, what: tuple[str, ...], speakers: tuple[str, ...], precision: str, seeds: int
) -> None:
    example = JobChoice({}, EXAMPLE)
    digits = Digits(example.trainer().clips(folder, example.job()), precision)
    speakers = speakers or tuple(sorted({Path(c.name).stem.split("_")[1] for c in digits.clips}))
    with tempfile.TemporaryDirectory() as state:
        os.environ["HIL_STATE_DIR"] = state
        if "speaker" in what:
            new_speaker(digits, speakers)
        if "classes" in what:
            new_classes(digits, seeds)
        if "speed" in what:
            speed(digits, speakers[0])


if __name__ == "__main__":
    main()
