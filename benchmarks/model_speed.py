"""Counts a training step of each reference model on the xtensa board, in both precisions.

    python -m benchmarks.model_speed [MODEL...]

The step's time is the median of five, in instructions at 240 MHz, as `hil run` gives it. The
projection is that of `hil profile`, which adds stalls, hand-overs and the waits for PSRAM. The
examples are random, and the optimizer is Adam. MODEL is the name of a row.
"""

import argparse
import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.reference_models import MODELS, ReferenceModel
from hil.bench.session import connect
from hil.bench.virtual_target import VirtualTarget
from hil.board import Board
from hil.build.choose import choose_build
from hil.build.user import FirmwareTable, UserFirmware
from hil.checks.projection import Counts
from hil.model.program import Options, Program, compile_model
from hil.protocol.dataset import Examples
from hil.pytorch.examples import packed
from hil.pytorch.settings import TrainingSettings

PRECISIONS = ("float32", "int8")
STEPS, TRAINING_EXAMPLES = 5, 64


@dataclass(frozen=True)
class Case:
    model: ReferenceModel
    frozen: slice | None = None  # which of the model's layers are frozen
    batch: int = 16


CASES = {name: Case(model) for name, model in MODELS.items()} | {
    "keywords-last-layer": Case(MODELS["keywords"], slice(-1)),
    "ds_cnn-frozen": Case(MODELS["ds_cnn"], slice(None), batch=1),
}


@dataclass(frozen=True)
class Speed:
    step_ms: float
    projected_ms: float
    memory_kb: float

    def __str__(self) -> str:
        return f"{self.step_ms:,.1f} ms | {self.projected_ms:,.1f} ms | {self.memory_kb:,.0f} KB"


def quiet(_message: str) -> None:
    pass


def random_examples(model: ReferenceModel, program: Program) -> Examples:
    random = np.random.default_rng(1)
    x = random.normal(size=(TRAINING_EXAMPLES + 1, *model.input_shape))
    y = random.integers(model.classes, size=len(x)) if model.classes else x
    pairs = Examples((x[1:], y[1:]), (x[:1], y[:1]))
    return Examples(packed(pairs.train, program, "training"), packed(pairs.heldout, program, "one"))


def measure(case: Case, precision: str, folder: Path, steps: int = STEPS) -> Speed:
    torch.manual_seed(1)
    model, module = case.model, case.model.build()
    for layer in list(module.children())[case.frozen or slice(0)]:
        layer.requires_grad_(False)
    options = Options(precision=precision, loss=model.loss, batch=case.batch)
    program = compile_model(module, model.input_shape, options)
    (folder / "model.c").write_text(program.source)
    firmware = UserFirmware(folder, FirmwareTable(sources=("model.c",), psram_mb=8, flash_mb=16))
    build = choose_build("xtensa", quiet, given=None, firmware=None, app=firmware)
    job = TrainingSettings().changed(loss=model.loss, precision=precision, batch=case.batch)
    with connect(VirtualTarget("xtensa", "xtensa"), quiet) as session:
        session.provision(build)
        board = Board(session, job.resolved(), random_examples(model, program), quiet)
        board.configure()
        step_ms = statistics.median(board.train(steps).step_us) / 1000
        board.train(1, count=True)
        projected_ms = 1000 * Counts.from_counters(board.client.counters()).project().total_s
    memory_kb = (program.plan.internal_bytes + program.plan.psram_bytes) / 1000
    return Speed(step_ms, projected_ms, memory_kb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(CASES))
    names = parser.parse_args().models or list(CASES)
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(CASES)}")
    print("| model |", *(f"{each}: a step | projected | memory |" for each in PRECISIONS))
    print("|---|" + "--:|" * 3 * len(PRECISIONS))
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as project:
        os.environ["HIL_STATE_DIR"] = state
        for name in names:
            cells = [str(measure(CASES[name], each, Path(project))) for each in PRECISIONS]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
