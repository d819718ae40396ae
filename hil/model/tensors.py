"""Where a model's tensors lie on the board.

A `Value` stands for a tensor of the user's `forward()`, and holds the position of each of its
elements. So a reshape, a transpose or a slice only rearranges positions. Nothing is copied until a
layer needs the elements in another order than the one in which they lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Positions = NDArray[np.int64]
Floats = NDArray[np.float32]

TRACED_EXAMPLES = 3  # the batch size with which `forward()` is captured


class UnsupportedError(Exception):
    """The board cannot do this. The message follows the operator's name in a sentence."""


@dataclass(eq=False)
class Buffer:
    """An activation or its gradient. It has `size` floats for each example of a pass."""

    name: str
    size: int
    per_example: bool = True  # If False, it has `size` floats in all.
    needs_gradient: bool = False


@dataclass(eq=False)
class Parameter:
    """A tensor of the module's weights, a BatchNorm's running statistic, or a constant."""

    names: list[str]  # its keys in the state_dict, of which tied weights have several
    initial: Floats = field(repr=False)
    frozen: bool
    is_constant: bool = False  # A constant is written into the C, and is never stored.
    quantized: bool = False  # If set, the board stores it as int8/storage.py describes.
    wire_name: str = ""  # its name in the protocol
    # Its first use decides its layout. This matrix then holds the position in PyTorch's tensor of
    # each element on the board.
    layout: Positions | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.initial.shape

    @property
    def size(self) -> int:
        return self.initial.size

    @property
    def needs_gradient(self) -> bool:
        return not self.frozen

    @property
    def start(self) -> tuple[float, float]:
        """Returns the centre and the spread of the values that it gets on a board that is given no
        weights. They follow PyTorch's defaults, and do not depend on the module's own values."""
        if len(self.shape) > 1:
            return 0.0, float(self.size / self.shape[0]) ** -0.5
        return float(self.name.endswith(("weight", "running_var"))), 0.0

    def lay_out(self, wanted: Positions) -> bool:
        """Asks for this layout, and returns whether the parameter has it."""
        if self.layout is None and is_dense(np.sort(wanted, axis=None), self.size):
            self.layout = wanted.reshape(len(wanted) if wanted.ndim > 1 else 1, -1)
        return self.layout is not None and np.array_equal(self.layout.ravel(), wanted.ravel())

    def to_board(self, array: ArrayLike) -> NDArray[Any]:
        """Returns the board's matrix for an array in PyTorch's shape."""
        assert self.layout is not None
        return np.ravel(array)[self.layout]

    def from_board(self, array: ArrayLike) -> NDArray[Any]:
        """Returns PyTorch's tensor for the board's values."""
        assert self.layout is not None
        return np.ravel(array)[np.argsort(self.layout, axis=None)].reshape(self.shape)


Storage = Buffer | Parameter


@dataclass(frozen=True)
class Value:
    storage: Storage
    positions: Positions
    # If it is batched, example e has the positions from e * storage.size on. Otherwise it depends
    # on no example.
    batched: bool = False

    @staticmethod
    def of(parameter: Parameter) -> "Value":
        return Value(parameter, np.arange(parameter.size).reshape(parameter.shape))

    @staticmethod
    def constant(values: ArrayLike) -> "Value":
        array = np.array(values, dtype=np.float32)
        return Value.of(Parameter(["constant"], array, frozen=True, is_constant=True))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape

    @property
    def rank(self) -> int:
        return self.positions.ndim

    @property
    def known(self) -> Floats | None:
        """Returns its elements if it is a constant."""
        if isinstance(self.storage, Parameter) and self.storage.is_constant:
            return np.asarray(self.storage.initial.ravel()[self.positions])
        return None

    def viewed(self, view: Callable[..., Any], *arguments: Any) -> "Value":
        """Applies one of NumPy's functions that rearrange an array, such as np.moveaxis."""
        return replace(self, positions=np.asarray(view(self.positions, *arguments)))

    def __getitem__(self, where: Any) -> "Value":
        return replace(self, positions=np.asarray(self.positions[where]))


def is_dense(positions: Positions, size: int) -> bool:
    return np.array_equal(positions.ravel(), np.arange(size))


class Rows:
    """Splits a layer's operands into rows, on which the layer works one by one.

    The last `row_rank` axes of an operand are a row, and the operands share the axes before them.
    The rows are taken in the order in which they lie in memory, so one example after another."""

    def __init__(self, *operands: Value, row_rank: int) -> None:
        self._shape = operands[0].shape[: operands[0].rank - row_rank]
        total = math.prod(self._shape)
        rows = [
            each.positions.reshape(total, *each.shape[each.rank - row_rank :]) for each in operands
        ]
        starts = [
            positions.reshape(total, -1)[:, 0]
            for positions, each in zip(rows, operands, strict=True)
            if each.batched
        ]
        self._batched = bool(starts)
        leading = max(starts, key=lambda each: len(np.unique(each)), default=np.arange(total))
        self._order = np.argsort(leading, kind="stable")
        self._places = np.argsort(self._order)  # of each row's result
        if not self._batched:  # Equal rows, as of a tensor expanded over the batch, count once.
            contents = (each.positions if each.known is None else each.known for each in operands)
            whole = np.hstack([each.reshape(total, -1) for each in contents])
            _, self._order, self._places = np.unique(whole, True, True, axis=0)
        self.count = total // TRACED_EXAMPLES if self._batched else len(self._order)  # an example's
        # For each operand, these are the positions that one example's rows take from it.
        self.positions = [
            self._of_one_example(each, positions[self._order])
            for positions, each in zip(rows, operands, strict=True)
        ]

    def _of_one_example(self, operand: Value, rows: Positions) -> Positions:
        if not self._batched:
            return rows
        if len(rows) % TRACED_EXAMPLES == 0:
            examples = rows.reshape(TRACED_EXAMPLES, self.count, *rows.shape[1:])
            size = operand.storage.size
            alike: NDArray[Any] | None = replace(operand, positions=examples).known
            if alike is None:
                steps = np.arange(TRACED_EXAMPLES) * size * operand.batched
                alike = (examples.T - steps).T
            if examples[0].max() < size and (alike == alike[0]).all():
                return np.asarray(examples[0])
        raise UnsupportedError(
            "mixes the examples of a batch, or treats them differently. Only BatchNorm may do that"
        )

    @property
    def board_rows(self) -> Positions:
        """Returns the board's number for each row, in PyTorch's order."""
        return self._places

    def result(self, buffer: Buffer, *row_shape: int, rows_last: bool = False) -> Value:
        """Returns the layer's output, if `buffer` holds (count, *row_shape) for each example, or
        with `rows_last` (*row_shape, count)."""
        stored: Positions = np.arange(len(self._order) * math.prod(row_shape))
        if rows_last:
            stored = stored.reshape(-1, math.prod(row_shape), self.count).swapaxes(1, 2)
        positions = stored.reshape(len(self._order), -1)[self._places]
        return Value(buffer, positions.reshape((*self._shape, *row_shape)), self._batched)
