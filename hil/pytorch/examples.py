"""Checks what `load` returned against the model, and packs it as the firmware reads it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.protocol.dataset import Dataset, Examples

if TYPE_CHECKING:
    from hil.model.program import Program


def require_pairs(loaded: Dataset) -> Examples:
    if not (isinstance(loaded, Examples) and loaded.train.dtype.names == ("x", "y")):
        raise UsageError(
            "a Learner with a `model` needs a `load` that returns "
            "Examples(train=(x, y), heldout=(x, y)), where x and y are arrays with a row for each "
            "example."
        )
    return loaded


def packed(pairs: NDArray[Any], program: "Program", which: str) -> NDArray[Any]:
    """Returns the examples as records of 32-bit numbers. `which` names them in an error."""
    x, y = pairs["x"], _shaped(pairs["y"], program)
    ids = np.where(np.isfinite(program.id_limits), x, 0)
    _refuse_outside(ids, program.id_limits, which, "id", "embeddings")
    if program.options.loss == "cross_entropy":
        _refuse_outside(y, program.output_shape[0], which, "label", "classes")
    elif program.options.loss == "binary_cross_entropy" and (wrong := (y < 0) | (y > 1)).any():
        raise UsageError(
            f"{which} example {np.argwhere(wrong)[0][0]} has the target {y[wrong][0]:g}, and "
            "binary_cross_entropy takes targets from 0 to 1. Correct y, or choose another `loss`."
        )
    x_type = "<i4" if program.takes_ids else "<f4"
    y_type = "<i4" if program.options.loss == "cross_entropy" else "<f4"
    records = np.empty(len(x), [("x", x_type, x.shape[1:]), ("y", y_type, y.shape[1:])])
    records["x"], records["y"] = x, y
    return records


def label_shape(program: "Program") -> tuple[int, ...]:
    output = program.output_shape
    return output[1:] if program.options.loss == "cross_entropy" else output


def _shaped(y: NDArray[Any], program: "Program") -> NDArray[Any]:
    """Gives the targets the shape that the loss takes. Only axes of size 1 may differ."""
    loss, output, wanted = program.options.loss, program.output_shape, label_shape(program)
    if [size for size in y.shape[1:] if size != 1] == [size for size in wanted if size != 1]:
        return y.reshape(len(y), *wanted)
    hint = "Correct y, or the model's last layer."
    if loss == "cross_entropy" and math.prod(y.shape[1:]) == math.prod(output):
        hint = 'Give class numbers, as from y.argmax(1), or set `loss` to another, such as "mse".'
    raise UsageError(
        f"y has the shape {_of_examples(y.shape[1:])}, but the model's output is "
        f"{_of_examples(output)}, so {loss} needs {_of_examples(wanted)}. {hint}"
    )


def _of_examples(shape: tuple[int, ...]) -> str:
    return f"({', '.join(['examples', *map(str, shape)])})"


def _refuse_outside(values: NDArray[Any], limits: Any, which: str, what: str, kinds: str) -> None:
    wide = values.astype(np.float64)
    if (wrong := (wide < 0) | (wide >= limits) | (wide % 1 != 0)).any():
        limit = int(np.broadcast_to(limits, wide.shape)[wrong][0])
        raise UsageError(
            f"{which} example {np.argwhere(wrong)[0][0]} has the {what} {wide[wrong][0]:.10g}, "
            f"which is out of range: the model has {limit:,} {kinds}, so each {what} must be a "
            f"whole number from 0 to {limit - 1:,}."
        )
