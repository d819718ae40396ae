import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from hil.bench.virtual_target import VirtualTarget
from hil.virtual.serve import serve_chip
from hil.virtual.settings import Cut


@pytest.fixture
def example(root):
    return ("--bench", "virtual", "--project", root / "examples/handwriting")


def test_it_passes_and_reads_real_digits(hil, example, klingon_data, tmp_path):
    done = hil("run", *example, "--data", klingon_data / "digits", "--json")
    assert done.returncode == 0, done.stderr
    (board,) = json.loads(done.stdout)["boards"]
    values = {each["name"]: each["value"] for each in board["measurements"]}
    assert values["accuracy"] >= 85
    assert (board["learner"], board["partial"]) == ("handwriting", False)
    assert not {"params", "vocab"} & board["job"].keys()
    compared = {each["tensor"] for each in board["tensor_errors"]}
    assert compared >= {"loss", "heldout_loss", "0.weight", "0.bias", "2.weight", "2.bias"}
    matrix = np.array(board["confusion"])
    assert (matrix.sum(axis=1).tolist(), matrix.trace() / 5) == (
        [50] * 10,
        pytest.approx(values["accuracy"]),
    )
    # The held-out zeros were drawn the other way round, so none is recognized.
    assert values["classes_recognized"] == np.count_nonzero(matrix.diagonal()) == 9
    assert "Confusion matrix" in (tmp_path / "results/report.html").read_text()
    assert done.stderr.index("The memory plan") < done.stderr.index("virtual:")
    assert {curve["name"] for curve in board["curves"]} == {"accuracy", "heldout_loss"}


def test_a_power_cut_leaves_the_same_weights_and_they_export(hil, eventually, example, tmp_path):
    # The text model's saved run does not stand in another learner's way.
    assert hil("train", "--bench", "virtual", "--width", 8, "--steps", 20).returncode == 0
    train = ("train", *example, "--hidden", 24, "--steps", 2000, "--checkpoint-every", 7, "--json")
    whole = json.loads(hil(*train).stdout)
    assert hil(*train, "--detach").returncode == 0
    cuts = [
        [Cut(kind, after=20 + seed, seed=seed) for kind in ("erase", "write")] for seed in range(5)
    ]
    with serve_chip(VirtualTarget("virtual", "virtual").flash) as chip:
        chip.power_cycle([cut for pair in cuts for cut in pair])
        eventually(lambda: chip.status().cuts == 10)
    cut = json.loads(hil(*train).stdout)
    assert cut["resumed_step"] > 0
    assert cut["weights_sha256"] == whole["weights_sha256"]
    assert cut["measurements"]["accuracy"] > 90
    assert hil("export", "--bench", "virtual").returncode == 0
    tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    shapes = {name: each.shape for name, each in tensors.items()}
    assert shapes == {"0.weight": (24, 32), "0.bias": (24,), "2.weight": (10, 24), "2.bias": (10,)}
    assert "generates no text" in hil("sample", "--bench", "virtual").stderr


def test_it_needs_no_psram_and_a_run_that_misses_its_accuracy_fails(hil, root, tmp_path):
    """The project is for the default module here, whose PSRAM the board then lacks."""
    shutil.copy(root / "examples/handwriting/learner.py", tmp_path)
    description = (root / "examples/handwriting/hil.toml").read_text()
    (tmp_path / "hil.toml").write_text(description.replace("psram_mb = 0\n", ""))
    board = ("--bench", "virtual", "--fault", "no-psram")
    done = hil("train", *board, "--lr", 3, "--steps", 20, "--json")
    assert (done.returncode, json.loads(done.stdout)["cause"]) == (1, "limit")


def test_its_code_stays_short(root):
    folder = root / "examples/handwriting"
    assert len((folder / "learner.py").read_text().splitlines()) <= 60
    assert not [*folder.glob("*.c"), *folder.glob("main")]
