import itertools
import json
import math
import re

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from hil.errors import FirmwareError, UsageError
from hil.job import Job
from hil.learners.llama.files import read_model
from hil.learners.text.init import choose_job
from hil.learners.text.reference import data, network
from hil.learners.text.reference.tensors import Shape, pack, starting_weights
from hil.weights import load_weights, save_weights

SYMBOLS = '\n "aé😀'
SHAPE = Shape(len(SYMBOLS), 32, 8, 32)
FACTS = {"step": 40, "heldout_loss": 1.5, "board_kind": "virtual", "weights_sha256": "0123"}


def save(path, compact=False):
    raw = pack(starting_weights(SHAPE, 3, "fresh", compact=compact), SHAPE, compact=compact)
    save_weights(path, raw, Job(width=8, compact=compact), SYMBOLS, FACTS)
    return raw


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("compact", [False, True])
def test_a_file_holds_the_boards_bytes_exactly(path, compact):
    raw = save(path, compact)
    loaded = load_weights(path)
    assert pack(loaded.tensors, SHAPE, compact=compact) == raw
    assert (loaded.job, loaded.symbols) == (Job(width=8, compact=compact), SYMBOLS)
    assert loaded.facts == FACTS


@pytest.mark.parametrize(
    ("more", "version"),
    [
        ({}, "1"),
        ({"dropout": 0.1, "weight_decay": 0.2}, "1"),
        ({"heads": 2}, "2"),
        ({"layers": 2}, "2"),
    ],
)
def test_only_a_model_that_version_1_would_misread_gets_version_2(path, more, version):
    job = Job(width=8, **more)
    shape = Shape.of(job, len(SYMBOLS))
    tensors = starting_weights(shape, 3, "stressed", compact=False)
    save_weights(path, pack(tensors, shape, compact=False), job, SYMBOLS, FACTS)
    with safetensors.safe_open(path, framework="numpy") as file:
        assert file.metadata()["version"] == version
    loaded, windows = load_weights(path), data.held_out(bytes(range(6)) * 100, 32, 128)
    assert loaded.job == job
    assert loaded.heldout_loss(SYMBOLS * 100) == network.loss(tensors, shape, windows)


def test_other_tools_need_only_safetensors(path):
    with safetensors.safe_open(path, framework="numpy") as file:
        assert file.get_tensor("w1").shape == (32, 8)
        assert file.get_tensor("w1").dtype == np.float32
        assert json.loads(file.metadata()["vocabulary"]) == list(SYMBOLS)
        assert json.loads(file.metadata()["config"])["ffn"] == 32


def test_untrained_weights_score_near_chance(path):
    loss = load_weights(path).heldout_loss(SYMBOLS * 100)
    assert loss == pytest.approx(math.log(len(SYMBOLS)), abs=0.1)


@pytest.mark.parametrize(("text", "cause"), [("z" * 400, "never saw: 'z'"), ("a", "needs 330")])
def test_a_text_that_cannot_be_scored_is_refused(path, text, cause):
    with pytest.raises(UsageError, match=cause):
        load_weights(path).heldout_loss(text)


def test_a_short_download_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(FirmwareError, match="12 bytes"):
        save_weights(path, bytes(12), Job(width=8), SYMBOLS, {})
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"version": "3"}, "version '3'.*Upgrade"),
        ({"kind": "llama"}, "some other model"),
        ({"config": "{"}, "config .* is damaged"),
        ({"config": '{"width": 9}'}, "do not match"),
        ({"config": '{"width": 8, "layers": 2}'}, "do not match"),
        ({"config": '{"width": 8, "heads": 3}'}, "do not match"),
        ({"config": '{"width": 8, "heads": 0}'}, "config .* is damaged"),
        ({"config": '{"width": 8, "layers": 1000000000}'}, "config .* is damaged"),
    ],
)
def test_foreign_metadata_is_refused(path, edit, cause):
    with safetensors.safe_open(path, framework="numpy") as file:
        metadata = file.metadata() | edit
    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load(path.read_bytes()), metadata))
    with pytest.raises(UsageError, match=cause):
        load_weights(path)


def test_a_cut_or_missing_file_is_refused(path):
    path.write_bytes(path.read_bytes()[:-1])
    for bad in (path, path.with_name("absent"), path.parent):
        with pytest.raises(UsageError, match="cannot read"):
            load_weights(bad)


def test_a_huge_file_is_refused_before_it_is_read(path):
    """The file is sparse. Reading it as floats would take several gigabytes."""
    tensor = {"dtype": "F32", "shape": [2**28], "data_offsets": [0, 2**30]}
    with safetensors.safe_open(path, framework="numpy") as file:
        header = json.dumps({"__metadata__": file.metadata(), "w1": tensor}).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + 2**30)
    readers = (load_weights, read_model, lambda source: choose_job(source, {}))
    for read, source in itertools.product(readers, (path, path.parent)):
        with pytest.raises(UsageError, match="no model past 64 MiB"):
            read(source)


def test_only_one_module_opens_safetensors_files(root):
    opens = re.compile(r"safe_open\(|\.load_file\((?!\))")
    readers = [path.name for path in root.glob("hil/**/*.py") if opens.search(path.read_text())]
    assert readers == ["tensor_file.py"]


def test_a_cut_file_is_told_from_one_of_another_kind(path):
    whole = path.read_bytes()
    for size in (0, 100, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(UsageError, match=f"cut short or damaged, at {size:,} bytes"):
            load_weights(path)
    path.write_bytes(np.array([64, 172, 5, 8, 4, 512, 512], "<i4").tobytes())
    with pytest.raises(UsageError, match=r"not a safetensors file.*llama2\.c checkpoint"):
        load_weights(path)
