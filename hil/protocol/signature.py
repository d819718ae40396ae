"""What the board's model takes and gives, and the checks that its examples must pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import UsageError
from hil.protocol.state_dict import StateDictLayout

Rows = NDArray[np.void]  # examples, as records of Signature.dtype


@dataclass(frozen=True)
class Signature:
    """The learner's `hil_signature`, as the `teaching` command reports it."""

    example_bytes: int
    inputs: int
    input_dtype: str
    input_ids: int  # if not 0, each input is an id below this
    outputs: int
    label: str  # class, binary or real
    labels: int  # how many of them an example has
    classes: int  # among which the store keeps a balance; 1 with real labels, or with several

    @property
    def dtype(self) -> np.dtype[np.void]:
        """An example as a record: the input `x`, any bytes that follow it, and the label `y`."""
        x = np.dtype((self.input_dtype.replace("bfloat16", "uint16"), (self.inputs,)))
        y_shape = () if self.labels == 1 else (self.labels,)
        y = np.dtype(("<i4" if self.label == "class" else "<f4", y_shape))
        between = self.example_bytes - x.itemsize - y.itemsize
        return np.dtype([("x", x), *[("between", "u1", (between,))] * (between > 0), ("y", y)])

    def rows(self, examples: Any) -> Rows:
        """Returns checked examples, from a pair (inputs, labels) or from rows that are laid out as
        the firmware's struct."""
        if isinstance(examples, tuple):
            x, y = examples
            rows = np.zeros(len(x), self.dtype)
            if len(y) != len(x):
                raise UsageError(
                    f"there are {len(x)} inputs and {len(y)} labels. Give one of each."
                )
            rows["x"], rows["y"] = self._field("x", x), self._field("y", y)
        else:
            packed = np.ascontiguousarray(examples)
            if packed.dtype.kind in "fi" and packed.dtype.itemsize == 8:
                packed = packed.astype(f"<{packed.dtype.kind}4")
            if (size := packed[:1].nbytes) != self.example_bytes:
                raise UsageError(
                    f"an example has {size:,} bytes here, and the board's model takes "
                    f"{self.example_bytes:,}. Use data of the shape that it was made for."
                )
            rows = np.frombuffer(packed.tobytes(), self.dtype)
        self._check_inputs(rows["x"])
        self._check_labels(rows["y"])
        return rows

    def model_rows(self, pairs: NDArray[Any], model: StateDictLayout) -> Rows:
        """Returns checked examples for a generated model, whose shapes and ids are known too."""
        x, y, limits = pairs["x"], pairs["y"], model.id_limits
        for what, values, wanted in (
            ("an input", x, limits.shape),
            ("a label", y, model.label_shape),
        ):
            sizes = [size for size in values.shape[1:] if size != 1]
            if sizes not in ([size for size in wanted if size != 1], [np.prod(wanted)]):
                raise UsageError(
                    f"{what} has the shape {values.shape[1:]} here, and the board's model takes "
                    f"{wanted}. Make `load` give that. Nothing was sent to the board."
                )
        x = x.reshape(len(x), *limits.shape)
        wrong = np.isfinite(limits) & ((x < 0) | (x >= limits) | (x % 1 != 0))
        if wrong.any():
            limit = np.broadcast_to(limits, x.shape)[wrong][0]
            _refuse(wrong, x, f"that id is a whole number from 0 to {limit - 1:.0f}")
        return self.rows((x, y))

    def input_rows(self, inputs: ArrayLike) -> NDArray[Any]:
        """Returns checked inputs, one to a row."""
        x = self._field("x", inputs)
        self._check_inputs(x)
        return x

    def classes_of(self, rows: Rows) -> NDArray[np.int64]:
        if self.classes == 1:
            return np.zeros(len(rows), np.int64)
        return (rows["y"] if self.label == "class" else rows["y"] >= 0.5).astype(np.int64)

    def accuracy(self, rows: Rows, outputs: NDArray[np.float32]) -> float | None:
        """Returns the percentage of right answers, unless the labels are real numbers."""
        y, logits = rows["y"].ravel(), outputs.reshape(len(rows) * self.labels, -1)
        right = (
            logits.argmax(axis=1) == y
            if self.label == "class"
            else (logits[:, 0] > 0) == (y >= 0.5)
        )
        return None if self.label == "real" else 100 * float(np.mean(right))

    def _field(self, name: str, values: ArrayLike) -> NDArray[Any]:
        field, array = self.dtype[name], np.atleast_1d(values)
        what, wanted = "an input" if name == "x" else "a label", int(np.prod(field.shape))
        if (size := array[:1].size) != wanted:
            raise UsageError(
                f"{what} has {size:,} values here, and the board's model takes {wanted:,}. Give an "
                "array with one example in each row."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            narrow = array.astype(field.base)
        if field.base.kind != "f":
            _refuse(narrow != array, array, f"{what} must be a whole number that fits {field.base}")
        return narrow.reshape(len(array), *field.shape)

    def _check_inputs(self, x: NDArray[Any]) -> None:
        _refuse(~np.isfinite(x), x, "an input must be finite")
        if self.input_ids:
            _refuse((x < 0) | (x >= self.input_ids), x, f"an id is from 0 to {self.input_ids - 1}")

    def _check_labels(self, y: NDArray[Any]) -> None:
        _refuse(~np.isfinite(y), y, "a label must be finite")
        if self.label != "real":
            most = self.outputs // self.labels - 1 if self.label == "class" else 1
            _refuse((y < 0) | (y > most), y, f"a label is from 0 to {most}")


def _refuse(wrong: NDArray[np.bool_], values: NDArray[Any], rule: str) -> None:
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0])
        raise UsageError(
            f"example {at[0]} has {values[at]}, but {rule}. Correct it, or leave it out. Nothing "
            "was sent to the board."
        )
