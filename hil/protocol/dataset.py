"""Datasets and initial weights, in the form in which they are uploaded to a board."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.protocol.frames import Value

MAX_BYTES = 6 << 20


class Dataset(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def blob(self) -> bytes:
        """The bytes to upload. It is empty for a learner that needs no upload."""

    @property
    def sha256(self) -> str: ...

    @property
    def announcement(self) -> tuple[str, dict[str, Value]]:
        """The command and keys that start the upload, without the hash."""

    @property
    def plan_keys(self) -> dict[str, Value]:
        """The keys that describe the dataset to `plan` before it is uploaded."""


@dataclass(frozen=True)
class Init:
    """Initial weights that replace those drawn from the seed."""

    name: str
    raw: bytes = field(repr=False)  # as the board stores them
    trained: bool = True  # False for the fresh weights of a PyTorch module
    path: Path | None = None  # the file that they came from

    def laid_out(self, _client: object) -> "Init":
        return self

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.raw).hexdigest()

    @property
    def stored_hash(self) -> str:
        """The part of the hash that a stored job keeps."""
        return self.sha256[:32]


class InitialWeights(Protocol):
    """An Init, or a file that becomes one once the board has listed its tensors."""

    @property
    def sha256(self) -> str: ...

    @property
    def trained(self) -> bool: ...

    @property
    def path(self) -> Path | None: ...

    def laid_out(self, client: Any, /) -> Init: ...


class NoData:
    init: InitialWeights | None = None
    name = "its own data"
    blob = b""
    sha256 = bytes(32).hex()

    @property
    def announcement(self) -> tuple[str, dict[str, Value]]:
        return "release", {}

    @property
    def plan_keys(self) -> dict[str, Value]:
        return {}


class Examples:
    """Training and held-out examples, each laid out as the firmware's struct. Give a 2-D array of
    one type, an array of records, or a pair of arrays (x, y), which become the fields `x` and `y`.
    64-bit numbers become 32-bit ones. A run needs both kinds, but `hil teach` and `hil predict`
    take either alone."""

    init: InitialWeights | None = None

    def __init__(self, train: Any = (), heldout: Any = (), name: str = "examples") -> None:
        self.train, self.heldout = _rows(train, "training"), _rows(heldout, "held-out")
        self.name = name
        if not len(self.train):
            self.train = self.heldout[:0]
        if not len(self.heldout):
            self.heldout = self.train[:0]
        if not (self.train.size or self.heldout.size):
            raise UsageError("there are no examples. Give at least one.")
        ours, theirs = map(_form, (self.train, self.heldout))
        if ours != theirs:
            raise UsageError(f"training examples are {ours}, held-out ones {theirs}. Match them.")
        if (size := self.train.nbytes + self.heldout.nbytes) > MAX_BYTES:
            raise UsageError(
                f"the examples take {size:,} bytes, and a board holds at most {MAX_BYTES:,}. "
                "Use fewer, or a smaller type."
            )

    def require(self, *, heldout: bool) -> None:
        """Requires training examples, and held-out ones too if asked."""
        if not len(self.train) or (heldout and not len(self.heldout)):
            which = "held-out" if len(self.train) else "training"
            raise UsageError(f"`load` gave no {which} examples. Give at least one.")

    @property
    def example_bytes(self) -> int:
        return self.train.nbytes // len(self.train)

    @cached_property
    def blob(self) -> bytes:
        return self.train.tobytes() + self.heldout.tobytes()

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.blob).hexdigest()

    @property
    def announcement(self) -> tuple[str, dict[str, Value]]:
        return "dataset", self.plan_keys

    @property
    def plan_keys(self) -> dict[str, Value]:
        count = len(self.train) + len(self.heldout)
        return {"bytes": len(self.blob), "examples": count, "heldout": len(self.heldout)}


def _form(rows: NDArray[Any]) -> str:
    if rows.dtype.names == ("x", "y"):
        return f"x of {_form(rows['x'])} with y of {_form(rows['y'])}"
    return f"{rows.dtype} {rows.shape[1:]}"


def _records(x: NDArray[Any], y: NDArray[Any], which: str) -> NDArray[Any]:
    if len(x) != len(y):
        raise UsageError(
            f"the {which} examples have {len(x):,} inputs in x and {len(y):,} targets in y. Give "
            "each example a row of both."
        )
    records = np.empty(len(x), [("x", x.dtype, x.shape[1:]), ("y", y.dtype, y.shape[1:])])
    records["x"], records["y"] = x, y
    return records


def _is_pair(values: Any) -> bool:
    """Tells (x, y) from two examples. Plain lists are a pair only if they differ in rank."""
    if not isinstance(values, tuple | list) or len(values) != 2:
        return False
    x, y = values
    return (isinstance(values, tuple) and hasattr(x, "shape")) or np.ndim(x) != np.ndim(y)


def _rows(values: Any, which: str) -> NDArray[Any]:
    try:
        if _is_pair(values):
            return _records(_rows(values[0], which), _rows(values[1], which), which)
        array = np.asarray(values)
    except ValueError:
        raise UsageError(f"the {which} examples differ in length. Give all one size.") from None
    if array.ndim == 0 and values is not None:
        raise UsageError(f"the {which} examples are a {type(values).__name__}. Give an array.")
    if values is None or array.size == 0:
        return np.empty(0)
    with np.errstate(over="ignore"):
        narrow = np.ascontiguousarray(array, _narrowed(array.dtype, which))
    for column in [narrow[name] for name in narrow.dtype.names or ()] or [narrow]:
        if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
            row = int(np.argwhere(~finite)[0][0])
            raise UsageError(f"{which} example {row} is not finite as a float32. Leave it out.")
    if array.dtype.kind in "iu" and (narrow != array).any():
        raise UsageError(f"the {which} examples hold a number past 32 bits. Scale them.")
    return narrow


def _narrowed(dtype: np.dtype[Any], which: str) -> np.dtype[Any]:
    if dtype.fields:
        if all(dtype[name] == _narrowed(dtype[name], which) for name in dtype.fields):
            return dtype  # its padding may be deliberate
        return np.dtype([(name, _narrowed(dtype[name], which)) for name in dtype.fields])
    if dtype.subdtype:
        return np.dtype((_narrowed(dtype.base, which), dtype.shape))
    if dtype.kind not in "biuf":
        raise UsageError(f"the {which} examples hold {dtype}, not numbers. Convert them.")
    return np.dtype(f"<{dtype.kind}{min(dtype.itemsize, 4)}")
