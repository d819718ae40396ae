"""Measures teaching on the board.

    python -m benchmarks.teaching cuts wear
    python -m benchmarks.teaching --digits FOLDER [--precision int8] classes speaker

`cuts` and `wear` run the firmware's tests at full size, on the in-memory port. `classes` and
`speaker` teach a keyword model on a virtual board, with the Free Spoken Digit Dataset's recordings.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.field.__main__ import build_rig
from benchmarks.mutants.bugs import ROOT
from hil.bench.session import connect
from hil.bench.virtual_target import VirtualTarget
from hil.procedures.teaching import Deployment, deploy
from hil.project.choices import BuildChoice, JobChoice
from hil.protocol.teaching import Lesson, Teacher

TESTS = {"cuts": "power_cuts", "wear": "ten_years"}
SPEAKERS = ("george", "jackson", "lucas", "theo")
RATE_HZ, WINDOW, HOP, FRAMES, BANDS = 8000, 256, 160, 48, 32
SETTINGS = 'name = "digits"\npython = "learner.py"\n[settings]\nlr = 0.003\nlabel_smoothing = 0.1\n'
LEARNER = """
import numpy as np
from benchmarks.reference_models import keywords
from hil.learner import Examples, Learner

class Digits(Learner):
    def model(self, settings):
        return keywords()

    def load(self, path, settings):
        x, y, heldout = (np.load(path)[name] for name in ("x", "y", "heldout"))
        return Examples((x[~heldout], y[~heldout]), (x[heldout], y[heldout]))
"""


def log_mel(path: Path) -> NDArray[np.float32]:
    """Returns the levels of a centred word, as (BANDS, FRAMES) from 0 to 2."""
    second = np.zeros(HOP * (FRAMES - 1) + WINDOW)
    word = soundfile.read(path, frames=len(second))[0]
    second[(len(second) - len(word)) // 2 :][: len(word)] = word
    frames = second[HOP * np.arange(FRAMES) + np.arange(WINDOW)[:, None]]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW)[:, None], axis=0)) ** 2
    corners_hz = np.geomspace(700 + 60, 700 + 3900, BANDS + 2) - 700  # evenly spaced in mels
    bins_hz = np.fft.rfftfreq(WINDOW, 1 / RATE_HZ)
    triangles = np.array([np.interp(bins_hz, corners_hz, peak) for peak in np.eye(BANDS + 2)[1:-1]])
    levels = np.log(triangles @ power + 1e-10)
    scaled: NDArray[np.float32] = np.clip(2 + (levels - levels.max()) / 6, 0, 2).astype("f4")
    return scaled


class Digits:
    """Every recording. A mask over them selects a set of examples."""

    def __init__(self, folder: Path, precision: str) -> None:
        self.speaker, self.take, self.y = np.indices((len(SPEAKERS), 25, 10)).reshape(3, -1)
        names = zip(self.y, self.speaker, self.take, strict=True)
        self.x = np.stack([log_mel(folder / f"{d}_{SPEAKERS[s]}_{t}.wav") for d, s, t in names])
        self.precision = precision

    def rows(self, teacher: Teacher, chosen: Any) -> Any:
        return teacher.signature.rows((self.x[chosen], self.y[chosen]))

    def accuracy(self, teacher: Teacher, chosen: Any) -> float:
        rows = self.rows(teacher, chosen)
        return teacher.signature.accuracy(rows, teacher.predict_all(rows["x"])) or 0

    def teach(self, teacher: Teacher, chosen: Any) -> str:
        """Adds the examples, and gives a lesson with every default."""
        for row in self.rows(teacher, chosen):
            teacher.add(row.tobytes())
        teacher.start_lesson(Lesson())
        return teacher.wait().state

    @contextlib.contextmanager
    def deployed(self, chosen: Any, heldout: Any, steps: int, seed: int) -> Iterator[Teacher]:
        """Trains a model in PyTorch, and deploys it as `hil deploy --init` does."""
        import safetensors.torch
        import torch

        from benchmarks.reference_models import keywords

        torch.manual_seed(seed)
        model = keywords()
        x, y = (torch.tensor(each[chosen & ~heldout]) for each in (self.x, self.y))
        optimizer = torch.optim.Adam(model.parameters(), 3e-3)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        for batch in torch.randint(len(x), (steps, 16)):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x[batch]), y[batch], label_smoothing=0.1)
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "hil.toml").write_text(SETTINGS)
            (folder / "learner.py").write_text(LEARNER)
            safetensors.torch.save_file(model.state_dict(), init := folder / "init.safetensors")
            data = folder / "data.npz"
            np.savez(data, x=self.x[chosen], y=self.y[chosen], heldout=heldout[chosen])
            given = {"init": init, "data": data, "precision": self.precision, "seed": seed}
            choice = JobChoice(given, folder)
            asked = Deployment(choice.trainer(), choice.job(), choice.load_data())
            build = BuildChoice().make("virtual", _quiet, choice.app)
            with connect(VirtualTarget("teaching", "virtual"), _quiet) as session:
                deploy(session, asked, build, _quiet, _quiet)
                teacher = Teacher(session.client)
                yield teacher
                teacher.forget("all")


def _quiet(*_: object) -> None:
    pass


def new_classes(digits: Digits, seeds: int) -> None:
    """Five digits are trained on takes 0 to 14, and the other five are taught with takes 0 to 2."""
    results, test = [], digits.take >= 15
    for seed in range(1, seeds + 1):
        old = np.isin(digits.y, np.random.default_rng(seed).permutation(10)[:5])
        with digits.deployed(old & ~test, digits.take >= 12, 600, seed) as teacher:
            before = digits.accuracy(teacher, old & test)
            state = digits.teach(teacher, ~old & (digits.take < 3))
            after, new = (digits.accuracy(teacher, each & test) for each in (old, ~old))
        results.append((before, after, new))
        print(f"seed {seed}: old {before:.1f}% to {after:.1f}%, new {new:.1f}% ({state})")
    print("mean: old {:.1f}% to {:.1f}%, new {:.1f}%".format(*np.mean(results, axis=0)))


def new_speaker(digits: Digits) -> None:
    """A model of the other speakers is taught one take of each digit, and then four more."""
    results = []
    for number, name in enumerate(SPEAKERS):
        own = digits.speaker == number
        with digits.deployed(~own, digits.take >= 22, 1200, seed=1) as teacher:
            scores = [digits.accuracy(teacher, own & (digits.take >= 5))]
            for takes in ([0], [1, 2, 3, 4]):
                digits.teach(teacher, own & np.isin(digits.take, takes))
                scores.append(digits.accuracy(teacher, own & (digits.take >= 5)))
        results.append(scores)
        print("{}: {:.1f}%, one take {:.1f}%, five {:.1f}%".format(name, *scores))
    print("mean: {:.1f}%, one take {:.1f}%, five {:.1f}%".format(*np.mean(results, axis=0)))


def run_tests(chosen: list[str], cuts: int, additions: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        build_rig(rig := Path(folder, "rig"))
        scale = {"HIL_TEACHING_CUTS": str(cuts), "HIL_TEACHING_ADDITIONS": str(additions)}
        command = [sys.executable, "-m", "pytest", "-qs", "tests/firmware/test_teaching.py"]
        environment = os.environ | scale | {"HIL_RIG": str(rig)}
        return subprocess.call([*command, "-k", " or ".join(chosen)], cwd=ROOT, env=environment)


@click.command(help=__doc__)
@click.argument("what", type=click.Choice([*TESTS, "classes", "speaker"]), nargs=-1, required=True)
@click.option("--cuts", default=1000, help="For each of two sizes of example.")
@click.option("--additions", default=36_525, help="The examples whose wear is scaled to ten years.")
@click.option("--digits", "folder", type=click.Path(exists=True, path_type=Path))
@click.option("--precision", default="float32")
@click.option("--seeds", default=5)
def main(
    what: tuple[str, ...],
    cuts: int,
    additions: int,
    folder: Path | None,
    precision: str,
    seeds: int,
) -> None:
    if {"classes", "speaker"} & set(what):
        if folder is None:
            raise click.UsageError("name the folder of recordings with --digits.")
        digits = Digits(folder, precision)
        with tempfile.TemporaryDirectory() as state:
            os.environ["HIL_STATE_DIR"] = state
            if "classes" in what:
                new_classes(digits, seeds)
            if "speaker" in what:
                new_speaker(digits)
    if chosen := [TESTS[task] for task in what if task in TESTS]:
        sys.exit(run_tests(chosen, cuts, additions))


if __name__ == "__main__":
    main()
