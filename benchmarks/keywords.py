"""Measures examples/keywords on the Free Spoken Digit Dataset, from raw audio through the firmware.

    python -m benchmarks.keywords FOLDER speaker classes speed

`speaker` teaches each speaker's words, `classes` teaches five new digits after five old ones, and
`speed` counts a lesson and a recognition on the xtensa board. Takes from 5 on are the test.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.mutants.bugs import ROOT
from hil.bench.session import Session, connect
from hil.bench.virtual_target import VirtualTarget
from hil.checks import projection
from hil.files.clips import Clip
from hil.procedures.clip_replay import ClipPlayer
from hil.procedures.teaching import Deployment, deploy
from hil.project.choices import BuildChoice, JobChoice
from hil.protocol.teaching import Lesson, Teacher

EXAMPLE = ROOT / "examples/keywords"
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
        """Yields the example's job, with these clips as its data."""
        with tempfile.TemporaryDirectory() as folder:
            for clip in clips:
                Path(folder, Path(clip.name).name).symlink_to(Path(clip.name).resolve())
            yield JobChoice({"data": Path(folder), "precision": self.precision, **given}, EXAMPLE)

    @contextlib.contextmanager
    def deployed(
        self, clips: list[Clip], steps: int, seed: int = 1, kind: str = "virtual"
    ) -> Iterator[Session]:
        """Trains the model on these clips in PyTorch, and deploys it as `hil deploy` does."""
        with self.choice_of(clips, seed=seed) as choice, tempfile.TemporaryDirectory() as folder:
            if steps:
                _train_in_pytorch(choice, steps, init := Path(folder, "init.safetensors"))
            job = choice.changed(init=init) if steps else choice
            asked = Deployment(job.trainer(), job.job(), job.load_data(), force=True)
            build = BuildChoice().make(kind, _quiet, job.app)
            with connect(VirtualTarget(f"keywords-{kind}", kind), _quiet) as session:
                deploy(session, asked, build, _quiet, _quiet)
                yield session
                Teacher(session.client).forget("all")

    def model_alone(self, session: Session, clips: list[Clip]) -> float:
        """Returns the network's own accuracy, with no word detection and no "unknown"."""
        with self.choice_of(clips) as choice:
            data, teacher = choice.load_data(), Teacher(session.client)
        rows = teacher.signature.rows(np.concatenate([data.train, data.heldout]))
        return teacher.signature.accuracy(rows, teacher.predict_all(rows["x"])) or 0


def _train_in_pytorch(choice: JobChoice, steps: int, path: Path) -> None:
    import safetensors.torch
    import torch

    job, data = choice.job(), choice.load_data()
    torch.manual_seed(job.seed)
    model = choice.trainer().model(job)
    x, y = torch.tensor(data.train["x"].copy()), torch.tensor(data.train["y"].copy()).long()
    optimizer = torch.optim.Adam(model.parameters(), job.lr)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    loss = torch.nn.CrossEntropyLoss(label_smoothing=job.label_smoothing)
    for batch in torch.randint(len(x), (steps, job.batch)):
        optimizer.zero_grad()
        loss(model(x[batch]), y[batch]).backward()
        optimizer.step()
        schedule.step()
    safetensors.torch.save_file(model.state_dict(), path)


def teach(session: Session, clips: list[Clip]) -> None:
    ended, missed = ClipPlayer(session.client).teach(clips, Lesson(), _quiet)
    if missed or ended.state != "kept":
        print(f"  the lesson was {ended.state}, and {len(missed)} words were not detected")


def recognized(session: Session, clips: list[Clip]) -> list[int | None]:
    player = ClipPlayer(session.client)
    return [player.hear(clip).recognized for clip in clips]


def accuracy(session: Session, clips: list[Clip]) -> float:
    """An answer of "unknown" counts as wrong."""
    return 100 * float(np.mean(np.equal(recognized(session, clips), [c.label for c in clips])))


def one_speaker(digits: Digits, speaker: str) -> list[float]:
    def own(takes: range, classes: range = range(10)) -> list[Clip]:
        return digits.pick(lambda who, d, take: who == speaker and d in classes and take in takes)

    def scores(session: Session, taught: list[Clip]) -> list[float]:
        Teacher(session.client).forget("all")
        teach(session, taught)
        return [accuracy(session, test), digits.model_alone(session, test)]

    test, others = own(range(5, 25)), digits.pick(lambda who, *_: who != speaker)
    with digits.deployed(others, 1200) as session:
        found = [accuracy(session, test), digits.model_alone(session, test)]
        found += scores(session, own(range(1))) + scores(session, own(range(5)))
    with digits.deployed(own(range(5)), 0) as session:
        found += scores(session, own(range(5)))
        for classes in (range(5), range(1)):
            Teacher(session.client).forget("all")
            teach(session, own(range(5), classes))
            untaught = own(range(5, 15), range(len(classes), 10))
            found.append(100 * recognized(session, untaught).count(None) / len(untaught))
    return found


def new_speaker(digits: Digits, speakers: tuple[str, ...]) -> None:
    line = (
        "{}: deployed {:.1f}% ({:.1f}%), one take {:.1f}% ({:.1f}%), five {:.1f}% ({:.1f}%), from "
        "scratch {:.1f}% ({:.1f}%); other digits are unknown {:.0f}% after five, {:.0f}% after one"
    )
    print("The network's own accuracy is in brackets.")
    results = []
    for speaker in speakers:
        results.append(one_speaker(digits, speaker))
        print(line.format(speaker, *results[-1]), flush=True)
    print(line.format("mean", *np.mean(results, axis=0)))


def five_after_five(digits: Digits, seed: int) -> list[float]:
    """The old digits are trained on takes 0 to 14, and the new ones taught with takes 0 to 2."""
    old = np.random.default_rng(seed).permutation(10)[:5]
    old_test = digits.pick(lambda _, digit, take: digit in old and take >= 15)
    new_test = digits.pick(lambda _, digit, take: digit not in old and take >= 15)
    trained = digits.pick(lambda _, digit, take: digit in old and take < 15)
    with digits.deployed(trained, 600, seed) as session:
        before = digits.model_alone(session, old_test)
        teach(session, digits.pick(lambda _, digit, take: digit not in old and take < 3))
        return [before, *(digits.model_alone(session, test) for test in (old_test, new_test))]


def new_classes(digits: Digits, seeds: int) -> None:
    line, results = "{}: the network's old digits go from {:.1f}% to {:.1f}%; new {:.1f}%", []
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
            before = lines()
            teacher.start_lesson(Lesson())
            lesson = teacher.wait()
            cycles = (lines() - before) @ (
                projection.PSRAM_FILL_CYCLES,
                projection.PSRAM_WRITEBACK_CYCLES,
            )
            waits_s = cycles / projection.CPU_HZ
            print(
                f"{10 * takes} words: {lesson.steps} steps take a projected "
                f"{lesson.us / 1e6 + waits_s:.2f} s, saving included; {waits_s:.2f} s is memory"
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
