"""Counts a training step of each reference model on the xtensa board, in both precisions.

    python -m benchmarks.model_speed [MODEL...]

The step's time is the median of five, in instructions at 240 MHz, as `hil run` gives it. The
projection is that of `hil profile`, which adds stalls, hand-overs and the waits for PSRAM. The
examples are random, and the optimizer is Adam on batches of 16.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np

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


def quiet(_message: str) -> None:
    pass


def random_examples(model: ReferenceModel, program: Program) -> Examples:
    random = np.random.default_rng(1)
    x = random.normal(size=(TRAINING_EXAMPLES + 1, *model.input_shape))
    y = random.integers(model.classes, size=len(x)) if model.classes else x
    pairs = Examples((x[1:], y[1:]), (x[:1], y[:1]))
    return Examples(packed(pairs.train, program, "training"), packed(pairs.heldout, program, "one"))


def measure(name: str, precision: str, folder: Path) -> str:
    """Returns the cells of one row of the table."""
    model = MODELS[name]
    options = Options(name=name, precision=precision, loss=model.loss)
    program = compile_model(model.build(), model.input_shape, options)
    (folder / "model.c").write_text(program.source)
    firmware = UserFirmware(folder, FirmwareTable(sources=("model.c",), psram_mb=8, flash_mb=16))
    build = choose_build("xtensa", quiet, given=None, firmware=None, app=firmware)
    job = TrainingSettings().changed(loss=model.loss, precision=precision).resolved()
    with connect(VirtualTarget("xtensa", "xtensa"), quiet) as session:
        session.provision(build)
        board = Board(session, job, random_examples(model, program), quiet)
        board.configure()
        step_ms = statistics.median(board.train(STEPS).step_us) / 1000
        board.train(1, count=True)
        projected_ms = 1000 * Counts.from_counters(board.client.counters()).project().total_s
    memory_kb = (program.plan.internal_bytes + program.plan.psram_bytes) / 1000
    return f"{step_ms:,.1f} ms | {projected_ms:,.1f} ms | {memory_kb:,.0f} KB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    names = parser.parse_args().models or list(MODELS)
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(MODELS)}")
    print("| model |", *(f"{each}: a step | projected | memory |" for each in PRECISIONS))
    print("|---|" + "--:|" * 3 * len(PRECISIONS))
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as project:
        os.environ["HIL_STATE_DIR"] = state
        for name in names:
            cells = [measure(name, precision, Path(project)) for precision in PRECISIONS]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
