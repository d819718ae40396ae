"""Typed buffers, signed settings and a layer of one's own, in a project on a virtual board."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from hil.bench.session import connect
from hil.build.choose import choose_build
from hil.build.user import FirmwareTable, UserFirmware
from hil.errors import HilError
from hil.oracle import draws
from hil.project.choices import BoardChoice
from hil.protocol.export import TensorExport
from hil.protocol.settings import Settings
from hil.protocol.tensors import GRADIENTS, STATE, WEIGHTS, list_tensors, read_tensor, write_tensor

FILTERS = np.arange(-20, 25, dtype=np.int8).reshape(1, 3, 3, 5)


@dataclass(frozen=True)
class Job(Settings):
    steps: int = 6
    offset: int = -1
    target: float = -2.5e-5
    bug: str = "none"


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    for name in ("typed_learner.c", "scale_layer.h"):
        shutil.copy(Path(__file__).with_name(name), folder)
    user = UserFirmware(folder, FirmwareTable(sources=(".",)))
    with connect(BoardChoice(bench="virtual").target(), print) as session:
        session.provision(choose_build("virtual", print, given=None, firmware=None, app=user))
        yield session


@pytest.fixture
def client(session):
    yield session.client
    session.client.discard()


def train(client, steps):
    client.train(steps)
    return client.wait()


def store(client):
    client.store("attached", checkpoint_every=1000, eval_every=0, eval_windows=1)


def read(client, array):
    return {t.name: read_tensor(client, t) for t in list_tensors(client) if t.array == array}


def test_tensors_are_listed_and_read_with_their_types_and_shapes(client):
    assert client.configure(Job()).params == 45 + 10
    train(client, 2)
    np.testing.assert_array_equal(read(client, WEIGHTS)["filters"], FILTERS, strict=True)
    state = read(client, STATE)
    np.testing.assert_array_equal(state["sum"], np.int32([-1]), strict=True)
    np.testing.assert_array_equal(state["count"], np.uint64([[2**40 + 2]]), strict=True)
    assert state["mean"].shape == (1, 2, 1, 2, 1)
    gradient = read(client, GRADIENTS)["filters"]
    assert (gradient.dtype, gradient[0, 2, 2, 4], gradient.sum()) == (np.float32, 7, 7)


def test_writing_a_tensor_of_an_odd_size_leaves_its_neighbour_alone(client):
    client.configure(Job())
    train(client, 1)
    gain = read(client, WEIGHTS)["gain"]
    write_tensor(client, list_tensors(client)[0], -FILTERS)
    np.testing.assert_equal(read(client, WEIGHTS), {"filters": -FILTERS, "gain": gain})


def test_signed_settings_and_typed_state_survive_a_reset_and_are_exported(
    session, client, tmp_path
):
    job = Job(offset=-(2**31))
    client.configure(job)
    store(client)
    train(client, 6)
    client.checkpoint()
    before = read(client, WEIGHTS), read(client, STATE)
    session.reboot()
    client = session.client
    assert client.load() == 6
    np.testing.assert_equal((read(client, WEIGHTS), read(client, STATE)), before)
    assert job.matches(Job.stored(client.job().keys))

    export = TensorExport(client, client.job(), "typed")
    export.save(path := tmp_path / "w.safetensors", client.weights(0)[0], {})
    saved = safetensors.numpy.load_file(path)
    np.testing.assert_array_equal(saved["filters"], FILTERS, strict=True)
    np.testing.assert_array_equal(saved["gain"], before[0]["gain"], strict=True)
    assert b'offset\\": -2147483648,' in path.read_bytes()


def test_the_firmware_lists_signed_ranges_and_keeps_to_them(client):
    ranges = [(row.kind, row.min, row.max, row.default) for row in client.settings()[:2]]
    assert ranges == [(int, -(2**31), 100, -1), (float, -4, 4, -0.5)]
    bad = {"offset": [101, -(2**31) - 1, 2**32 - 1, "-", "--1"], "target": [-4.5, "-", "-nan"]}
    for key, values in bad.items():
        for value in values:
            with pytest.raises(HilError, match=key):
                client.request("configure", **{key: value})


@pytest.mark.parametrize(("bug", "error"), [("overrun", "corrupt"), ("nan", "not-finite")])
def test_one_byte_too_many_or_a_nan_among_integers_is_never_checkpointed(client, bug, error):
    client.configure(Job(bug=bug))
    store(client)
    client.train(1)
    client.wait()
    with pytest.raises(HilError) as raised:
        client.checkpoint()
    assert raised.value.cause == error


@pytest.mark.parametrize("workers", [1, 2])
def test_the_manuals_layer_has_the_right_gradient(client, workers):
    client.configure(Job(target=-3.0), workers=workers)
    train(client, 1)
    inputs = (draws.draw(draws.key(1, 1, 1), np.arange(50)) >> 8).reshape(5, 10) / 2**24
    wanted = (2 * 3 * inputs**2).mean(axis=0)
    np.testing.assert_allclose(read(client, GRADIENTS)["gain"], wanted, rtol=1e-5)
