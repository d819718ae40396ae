"""How the weights on a board become a PyTorch module's state_dict.

The firmware of a generated model carries this as its description, so `hil export` needs neither the
project nor PyTorch. Only large tensors that the board does not train, such as a table of positions,
stay on the host, since the app's partition has no room for them."""

import base64
import binascii
import hashlib
import itertools
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from hil.errors import FirmwareError, UsageError
from hil.files.paths import state_dir, write_atomically
from hil.files.tensor_file import MAX_FILE_BYTES, read_tensor_file
from hil.protocol.client import Client
from hil.protocol.error_codes import RefusedError
from hil.protocol.quantized_matrix import QuantizedMatrix, padded_columns

_VERSION = 1
_LINE_CHARACTERS = 480
_MAX_CARRIED_BYTES = 64 << 10  # of the tensors that the board does not hold
_MAX_LINES = 1 << 15  # more than an app's partition holds


@dataclass(frozen=True)
class Entry:
    """A tensor of the state_dict that the board holds."""

    names: tuple[str, ...]  # There are several if the tensor is tied.
    shape: tuple[int, ...]
    order: NDArray[np.int64]  # For each element on the board, this is its flat index in PyTorch.
    # Quantized weights are "int16", or "int8" if they are frozen.
    storage: str = "float32"

    @property
    def is_quantized(self) -> bool:
        return self.storage != "float32"

    def quantized(self, values: NDArray[Any]) -> QuantizedMatrix:
        return QuantizedMatrix.of(self._matrix(values), frozen=self.storage == "int8")

    def unpacked(self, stored: NDArray[Any]) -> QuantizedMatrix:
        return QuantizedMatrix.from_bytes(stored, self.shape[0], self.order.size // self.shape[0])

    def to_board(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.is_quantized:
            return self.quantized(values).to_bytes()
        return self.moments_to_board(values)

    def moments_to_board(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.is_quantized:
            return padded_columns(self._matrix(values))
        return values.ravel()[self.order].astype("<f4")

    def from_board(self, values: NDArray[Any]) -> NDArray[Any]:
        """Takes the board's weights, their gradient or one of their moments."""
        if self.is_quantized and values.dtype == np.uint8:
            values = self.unpacked(values).values
        elif self.is_quantized:
            values = values.reshape(self.shape[0], -1)[:, : self.order.size // self.shape[0]]
        restored = np.empty(self.order.size, values.dtype)
        restored[self.order] = values.ravel()
        return restored.reshape(self.shape)

    def _matrix(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.ravel()[self.order].reshape(self.shape[0], -1)


@dataclass(frozen=True)
class StateDictLayout:
    fingerprint: int  # the firmware's setting of that name
    entries: Mapping[str, Entry]  # by the board's names, in its order
    others: Mapping[str, NDArray[Any]]  # the tensors that the board does not hold
    counters: Mapping[str, int]  # what a step adds to those that count batches
    # These let a host check new examples without the module. `id_limits` has an input's shape, and
    # holds the least number that each element may not be: infinity, unless it is an id.
    id_limits: NDArray[Any]
    label_shape: tuple[int, ...]
    missing: Path | None = None  # the file with the rest of `others`, if this host lacks it

    def weights(self, tensors: Mapping[str, NDArray[Any]]) -> bytes:
        """Returns the board's array of weights, for the tensors of a state_dict."""
        held = (each.to_board(tensors[each.names[0]]) for each in self.entries.values())
        return b"".join(values.tobytes() for values in held)

    def state_dict(self, weights: Mapping[str, NDArray[Any]], step: int) -> dict[str, NDArray[Any]]:
        held = {
            name: entry.from_board(weights[wire_name]).astype("<f4")
            for wire_name, entry in self.entries.items()
            for name in entry.names
        }
        counted = {
            name: np.asarray(self.others[name] + step * rise)
            for name, rise in self.counters.items()
        }
        return {**held, **self.others, **counted}

    def description(self) -> list[str]:
        """Returns lines of base64, and saves what they leave out in the state folder. An order is
        stored as differences, which compress well."""
        carried, apart = self.others, None
        if sum(each.nbytes for each in carried.values()) > _MAX_CARRIED_BYTES:
            content = safetensors.numpy.save(dict(carried))
            carried = {name: carried[name] for name in self.counters}
            apart = hashlib.sha256(content).hexdigest()[:16]
            _path_of(apart).parent.mkdir(exist_ok=True)
            write_atomically(_path_of(apart), content)
        listed = [
            [name, each.names, each.shape, each.storage] for name, each in self.entries.items()
        ]
        header = {
            "version": _VERSION, "fingerprint": self.fingerprint, "entries": listed,
            "counters": self.counters, "apart": apart, "label_shape": self.label_shape,
        }  # fmt: skip
        tensors = {"header": np.frombuffer(json.dumps(header).encode(), "u1")}
        tensors["id_limits"] = np.array(self.id_limits, "<f8", order="C")
        tensors |= {f"other/{name}": values for name, values in carried.items()}
        for name, entry in self.entries.items():
            tensors[f"order/{name}"] = np.diff(entry.order, prepend=0).astype("<i4")
        text = base64.b64encode(zlib.compress(safetensors.numpy.save(tensors), 9)).decode()
        return [text[at : at + _LINE_CHARACTERS] for at in range(0, len(text), _LINE_CHARACTERS)]

    @classmethod
    def of_firmware(cls, client: Client) -> Self | None:
        """Returns None unless the board runs a generated model."""
        if not (lines := _read_description(client)):
            return None
        try:
            packed = base64.b64decode("".join(lines), validate=True)
            tensors = safetensors.numpy.load(
                zlib.decompressobj().decompress(packed, MAX_FILE_BYTES)
            )
            header = json.loads(tensors["header"].tobytes())
            if header["version"] != _VERSION:
                raise UsageError("a later release generated this firmware. Upgrade esp-train-hil.")
            entries = {
                name: Entry(tuple(names), tuple(shape), tensors[f"order/{name}"].cumsum(), storage)
                for name, names, shape, storage in header["entries"]
            }
            example = tensors["id_limits"], tuple(header["label_shape"])
        except (binascii.Error, zlib.error, safetensors.SafetensorError, KeyError) as error:
            message = "the firmware's description of its model is damaged. Generate its C again."
            raise FirmwareError(message, cause="protocol") from error
        others = {n.removeprefix("other/"): x for n, x in tensors.items() if n.startswith("other/")}
        missing = _path_of(header["apart"]) if header.get("apart") else None
        if missing and missing.exists():
            others, missing = dict(read_tensor_file(missing).tensors), None
        return cls(header["fingerprint"], entries, others, header["counters"], *example, missing)


def _path_of(digest: str) -> Path:
    return state_dir() / "weights" / Path(f"{digest}.buffers.safetensors").name


def _read_description(client: Client) -> list[str]:
    replies = (client.request("description", index=index) for index in range(_MAX_LINES))
    try:
        found = itertools.takewhile(lambda reply: "data" in reply.keys, replies)
        return [reply.data().decode("latin-1") for reply in found]
    except RefusedError as error:
        if error.cause != "unknown-command":
            raise
        return []
