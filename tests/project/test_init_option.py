"""--init for a learner whose C is written by hand."""

import json

import numpy as np
import pytest
import safetensors.numpy

from hil.errors import UsageError
from hil.project.scaffold import start_project
from hil.protocol.init_file import InitFile


def test_a_run_starts_from_named_tensors_and_is_picked_up_only_with_the_same(hil, tmp_path):
    start_project(tmp_path, "learner", lambda _: None)
    weights = {"w1": np.ones((2, 2)), "b1": np.ones(2), "w2": np.ones((1, 2)), "b2": np.ones(1)}
    for name, scale in (("one", 1), ("two", 2)):
        safetensors.numpy.save_file({n: scale * x for n, x in weights.items()}, tmp_path / name)
    train = ("train", "--bench", "virtual", "--hidden", 2, "--lr", 0, "--steps", 10**8, "--detach")
    assert hil(*train, "--init", "one").returncode == 0
    assert "resuming" in hil(*train, "--init", "one").stderr
    assert json.loads(hil(*train, "--init", "two", "--json").stdout)["cause"] == "guarded"
    assert hil("export", "--bench", "virtual").returncode == 0
    exported = InitFile.read(tmp_path / "model.safetensors").tensors
    assert {name: x.mean() for name, x in exported.items()} == dict.fromkeys(weights, 1)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"a": np.ones((2, 3, 2)), "state/a": np.ones(1)}, None),
        ({"b": np.ones((2, 6))}, None),
        ({"a": np.ones((6, 2))}, r"has the shape \[6, 2\], and the model's \[2, 6\]"),
        ({"a": np.full((2, 6), 1e39)}, "not finite"),
        ({"a": np.ones((2, 6)), "b": np.zeros((2, 6))}, "tied in the model, but differ"),
    ],
)
def test_a_tensor_must_suit_its_place(tmp_path, tensors, words):
    safetensors.numpy.save_file(tensors, tmp_path / "file")
    file, wanted = InitFile.read(tmp_path / "file"), {("a", "b"): (2, 6)}
    if words:
        with pytest.raises(UsageError, match=words):
            file.matching(wanted, flattened=True)
    else:
        assert file.matching(wanted, flattened=True)[0].shape == (2, 6)
