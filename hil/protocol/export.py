"""Writes a stored job's weights to a file."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.files.paths import write_atomically
from hil.files.tensor_file import read_tensor_file
from hil.protocol.client import Client
from hil.protocol.replies import StoredJob
from hil.protocol.state_dict import StateDictLayout
from hil.protocol.tensors import WEIGHTS, array_bytes, list_tensors

FORMAT = "esp-train-hil-tensors"
FORMAT_VERSION = 1

Fact = str | int | float


class Export(Protocol):
    @property
    def size_bytes(self) -> int:
        """The size of the weights as the board sends them."""

    @property
    def doubt(self) -> str | None:
        """A warning if anything but the weights may be wrong. The job then stays guarded."""

    @property
    def facts(self) -> dict[str, Fact]: ...

    def save(self, path: Path, raw: bytes, facts: Mapping[str, Fact]) -> None: ...

    def may_replace(self, path: Path, weights_sha256: str) -> bool:
        """Returns whether `path` is an earlier export of the same weights, and holds no more."""

    def resume_options(self, given: Mapping[str, Any], path: Path) -> dict[str, Any] | None:
        """Returns the options of a run that goes on from this export, if one can."""


class TensorExport:
    """The export for any learner, with each tensor under the name that the firmware gives it. A
    generated model's is its module's state_dict."""

    def __init__(self, client: Client, stored: StoredJob, learner: str) -> None:
        self._tensors = [each for each in list_tensors(client) if each.array == WEIGHTS]
        self._config = {row.name: stored.keys.get(row.name) for row in client.settings()}
        self._config |= {name: stored.keys[name] for name in ("seed", "steps")}
        self._learner = learner
        self._layout = StateDictLayout.of_firmware(client)
        self.facts: dict[str, Fact] = {"learner": learner, "data_sha256": stored.sha256}
        self.size_bytes = array_bytes(self._tensors, WEIGHTS) or _unlisted_bytes(client)

    @property
    def doubt(self) -> str | None:
        if not (self._layout and self._layout.missing):
            return None
        return (
            f"the export lacks the module's buffers and unused layers, as {self._layout.missing} "
            "is not on this machine. Run `hil build` here with the run's options and export again, "
            "or load it with strict=False."
        )

    def save(self, path: Path, raw: bytes, facts: Mapping[str, Fact]) -> None:
        tensors = {t.name: t.decode(raw[t.offset : t.offset + t.size_bytes]) for t in self._tensors}
        if self._layout:
            tensors = self._layout.state_dict(tensors, int(facts["step"]))
        config = {name: _number(text) for name, text in self._config.items() if text is not None}
        metadata = {
            "kind": FORMAT, "version": str(FORMAT_VERSION), "learner": self._learner,
            "config": json.dumps(config),
        }  # fmt: skip
        write_safetensors(path, tensors or {"weights": np.frombuffer(raw, "u1")}, metadata, facts)

    def may_replace(self, path: Path, weights_sha256: str) -> bool:
        return is_export_of(path, weights_sha256)

    def resume_options(self, given: Mapping[str, Any], path: Path) -> dict[str, Any] | None:
        return None


def _unlisted_bytes(client: Client) -> int:
    size = 0
    while piece := client.weights(size)[0]:
        size += len(piece)
    return size


def _number(text: str) -> Fact:
    try:
        return int(text) if text.removeprefix("-").isdigit() else float(text)
    except ValueError:
        return text


def is_export_of(path: Path, weights_sha256: str) -> bool:
    """Returns whether the file records that it was exported from the weights with this hash."""
    try:
        facts = json.loads(read_tensor_file(path).metadata["facts"])
        return bool(facts["weights_sha256"] == weights_sha256)
    except (UsageError, ValueError, KeyError, TypeError):
        return False


def write_safetensors(
    path: Path,
    tensors: dict[str, NDArray[Any]],
    metadata: Mapping[str, str],
    facts: Mapping[str, Fact],
) -> None:
    """Writes the file and flushes it to disk, since the board may drop its own copy next."""
    known = {k: v for k, v in facts.items() if not isinstance(v, float) or math.isfinite(v)}
    # Other loaders read `format` as the tensors' framework.
    header = {"format": "np", **metadata, "facts": json.dumps(known)}
    write_atomically(path, safetensors.numpy.save(tensors, header))
    with path.open("rb") as file:
        os.fsync(file.fileno())
