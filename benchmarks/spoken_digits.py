"""Compares the accuracy that a keyword model reaches on the virtual board with PyTorch's.

    python -m benchmarks.spoken_digits FOLDER

FOLDER holds the Free Spoken Digit Dataset's recordings. Each speaker is tested on takes 5 to 24.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from benchmarks.mutants.bugs import ROOT
from hil.bench.session import Session, connect
from hil.bench.virtual_target import VirtualTarget
from hil.board import Board
from hil.project.choices import BuildChoice, JobChoice
from hil.protocol.tensors import WEIGHTS, list_tensors, read_tensor

TRAINERS = ("PyTorch", "float32", "int8")
# Each has the speaker's takes to train on (None for the other speakers' all), the steps and the
# rate. The last two start from the weights of the second.
TRIALS = {
    "from scratch": (5, 300, 3e-3),
    "on the others": (None, 1200, 3e-3),
    "tuned on one take": (1, 100, 1e-3),
    "tuned on five": (5, 100, 1e-3),
}


def _quiet(*_: object) -> None:
    pass


def train_in_pytorch(choice: JobChoice, steps: int, path: Path) -> float:
    """Saves the weights at `path`, and returns the held-out accuracy."""
    job, data = choice.job(), choice.load_data()
    torch.manual_seed(job.seed)
    model = choice.trainer().model(job)
    if init := choice.given.get("init"):
        model.load_state_dict(safetensors.torch.load_file(init))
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
    predicted = model.eval()(torch.tensor(data.heldout["x"].copy())).argmax(1).numpy()
    return 100 * float(np.mean(predicted == data.heldout["y"]))


def train_on_board(session: Session, choice: JobChoice, path: Path) -> float:
    job, data = choice.job(), choice.load_data()
    if session.build != (build := BuildChoice().make("virtual", _quiet, choice.app)):
        session.provision(build)
    board = Board(session, job, data, _quiet, choice.trainer())
    board.train()
    board.evaluate(len(data.heldout))
    listed = [each for each in list_tensors(board.client) if each.array == WEIGHTS]
    weights = {each.name: read_tensor(board.client, each) for each in listed}
    safetensors.numpy.save_file(data.layout.state_dict(weights, job.steps), path)
    return board.measurements()["accuracy"]


def link_clips(files: list[Path], speaker: str, takes: int | None, folder: Path) -> Path:
    """Renames the test's clips to take 5, which read_clips() holds out, and the rest to take 0."""
    for file in files:
        _, who, take = file.stem.split("_")
        test = who == speaker and int(take) >= 5
        if test or (who == speaker and int(take) < takes if takes else who != speaker):
            (folder / f"{file.stem}_{5 * test}.wav").symlink_to(file.resolve())
    return folder


def scores(
    session: Session, job: JobChoice, files: list[Path], trainer: str, seeds: int, folder: Path
) -> Iterator[tuple[str, float]]:
    for speaker in sorted({file.stem.split("_")[1] for file in files}):
        for trial, (takes, steps, lr) in TRIALS.items():
            data = link_clips(files, speaker, takes, Path(tempfile.mkdtemp(dir=folder)))
            for seed in range(1, seeds + 1):
                choice = job.changed(data=data, steps=steps, lr=lr, seed=seed)
                if trial.startswith("tuned"):
                    choice = choice.changed(init=folder / f"on the others {seed}.safetensors")
                path = folder / f"{trial} {seed}.safetensors"
                if trainer == "PyTorch":
                    yield trial, train_in_pytorch(choice, steps, path)
                else:
                    yield trial, train_on_board(session, choice.changed(precision=trainer), path)


@click.command(help=__doc__)
@click.argument("recordings", type=click.Path(exists=True, path_type=Path))
@click.argument("trainers", type=click.Choice(TRAINERS), nargs=-1)
@click.option("--project", type=click.Path(path_type=Path), default=ROOT / "examples/keywords")
@click.option("--seeds", default=3)
def main(recordings: Path, trainers: tuple[str, ...], project: Path, seeds: int) -> None:
    job, files = JobChoice({}, project), sorted(recordings.glob("*.wav"))
    print("| trained in |", *(f"{trial} |" for trial in TRIALS))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HIL_STATE_DIR"] = folder
        with connect(VirtualTarget("digits", "virtual"), _quiet) as session:
            for trainer in trainers or TRAINERS:
                found = defaultdict(list)
                for trial, score in scores(session, job, files, trainer, seeds, Path(folder)):
                    found[trial].append(score)
                print(
                    f"| {trainer} |", *(f"{np.mean(x):.1f} |" for x in found.values()), flush=True
                )


if __name__ == "__main__":
    main()
