"""`--init FILE`: the weights that a job starts from, by name, from an export or a state_dict."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.files.tensor_file import read_tensor_file
from hil.protocol.client import Client
from hil.protocol.dataset import Init
from hil.protocol.tensors import WEIGHTS, Tensor, array_bytes, list_tensors

_Shapes = Mapping[tuple[str, ...], tuple[int, ...]]  # by the names of each tensor

_MAX_LISTED = 10


@dataclass(frozen=True)
class InitFile:
    path: Path
    tensors: Mapping[str, NDArray[Any]] = field(repr=False)
    sha256: str  # of the file
    trained = True

    @classmethod
    def read(cls, path: Path) -> Self:
        """An export keeps all but the weights under names with a slash, which are left out."""
        tensors = {name: x for name, x in read_tensor_file(path).tensors.items() if "/" not in name}
        return cls(path, tensors, hashlib.sha256(path.read_bytes()).hexdigest())

    def laid_out(self, client: Client) -> Init:
        """Returns the weights as the bytes of the model that the board has created."""
        listed = [tensor for tensor in list_tensors(client) if tensor.array == WEIGHTS]
        if not listed:  # Such firmware exports all its weights as one tensor of bytes.
            size = client.request("weights", offset=0).integer("total")
            listed = [Tensor("weights", WEIGHTS, 0, (size,), "uint8")]
        raw = bytearray(array_bytes(listed, WEIGHTS))
        wanted: _Shapes = {(tensor.name,): tensor.shape for tensor in listed}
        for tensor, values in zip(listed, self.matching(wanted, flattened=True), strict=True):
            with np.errstate(all="ignore"):
                encoded = tensor.encode(values)
            if "int" in tensor.dtype and not np.array_equal(tensor.decode(encoded), values):
                self._refuse([f"{tensor.name} has values that the firmware's {tensor.dtype} lacks"])
            raw[tensor.offset : tensor.offset + tensor.size_bytes] = encoded
        return Init(self.path.name, bytes(raw))

    def matching(self, wanted: _Shapes, *, flattened: bool = False) -> list[NDArray[Any]]:
        """Returns a tensor of each wanted shape, or raises an error that lists every mismatch.

        A tensor that is tied has several names, and the file needs only one of them. With
        `flattened`, a wanted matrix may join the last axes of the file's tensor."""
        known = {name for names in wanted for name in names}
        problems = [f"the model has no {name[:80]}" for name in self.tensors if name not in known]
        found = []
        for names, shape in wanted.items():
            copies = [self.tensors[name] for name in names if name in self.tensors]
            if problem := _problem_with(copies, shape, flattened=flattened):
                problems.append(f"{' and '.join(names)} {problem}")
            else:
                found.append(copies[0].reshape(shape))
        if problems:
            self._refuse(problems)
        return found

    def _refuse(self, problems: Sequence[str]) -> None:
        lines = "".join(f"\n- {problem}" for problem in problems[:_MAX_LISTED])
        more = f"\n- and {len(problems) - _MAX_LISTED} more" * (len(problems) > _MAX_LISTED)
        raise UsageError(
            f"--init {self.path} does not fit this model. Give the weights of the same model, "
            f"with the settings that it was made with:{lines}{more}"
        )


def _problem_with(
    copies: Sequence[NDArray[Any]], shape: tuple[int, ...], *, flattened: bool
) -> str | None:
    if not copies:
        return "is missing"
    values = copies[0]
    forms = [values.shape]
    if flattened and values.size:
        forms += [values.reshape(*values.shape[:1], -1).shape]
    if _squeezed(shape) not in map(_squeezed, forms):
        return f"has the shape {list(values.shape)}, and the model's {list(shape)}"
    with np.errstate(over="ignore"):
        if values.dtype.kind == "c" or not np.isfinite(values.astype(np.float32)).all():
            return "has values that are not finite real numbers"
    if not all(np.array_equal(values, copy) for copy in copies):
        return "are tied in the model, but differ in the file"
    return None


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
