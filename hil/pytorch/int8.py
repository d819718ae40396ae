"""What the lock-step check needs of an int8 model, beyond what it needs of a float one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from hil.model.int8.reference import INPUT, OUTPUT_GRADIENT
from hil.model.int8.storage import Rounded, rounded_moments, rounded_weights
from hil.model.tensors import Parameter
from hil.oracle.comparison import Expected
from hil.oracle.expectations import Key, Model
from hil.protocol.quantized_matrix import QuantizedMatrix

# The board's distance from a correct rounding is compared like a tensor, with this quantity.
ROUNDING = "int8 rounding"
# A wrong rounding misses by up to 1/254 of the largest value, so it gets less than the tolerance.
_ROUNDING_SIZE = 0.1
_QUICK_ADAM_ERROR = 1e-3  # of each weight's step
_OPERANDS = {INPUT: "the input of layer ", OUTPUT_GRADIENT: "the output's gradient of layer "}


@dataclass(frozen=True)
class StoredModel(Model):
    """This adds the very integers and scales of the weights that the board has quantized."""

    quantized: Mapping[str, QuantizedMatrix] = field(default_factory=dict)


@dataclass(frozen=True)
class Roundings:
    """The quantized weights with which a board computed, and its log, if it kept one."""

    weights: Mapping[str, QuantizedMatrix]
    log: NDArray[np.uint8] | None = None


def rounding_key(layer: str, operand: str) -> Key:
    return ROUNDING, _OPERANDS[operand] + layer


def rounded_operand(tensor: str) -> tuple[str, str]:
    """Returns the layer and the operand of a rounding_key()."""
    operand, words = next(each for each in _OPERANDS.items() if tensor.startswith(each[1]))
    return tensor.removeprefix(words), operand


def sized_rounding(expected: Expected) -> Expected:
    return replace(expected, size=_ROUNDING_SIZE)


def as_stored(
    expected: Mapping[Key, Expected],
    parameters: Mapping[Parameter, list[str]],
    before: StoredModel,
    after: StoredModel,
    step: int,
) -> dict[Key, Expected]:
    """Allows for how a step stores these quantized parameters, and their moments of these names."""
    rounded: dict[Key, Rounded] = {}
    for parameter, moments in parameters.items():
        key = ("change", parameter.name)
        old, new = before.quantized[parameter.name], after.quantized[parameter.name]
        exact = np.asarray(expected[key].values)
        found = rounded_weights(parameter, exact, old, new, step)
        root_error = _QUICK_ADAM_ERROR * np.abs(exact - before.weights[parameter.name])
        rounded[key] = replace(found, allowance=found.allowance + root_error)
        for key in (("momentum", name) for name in moments):
            rounded[key] = rounded_moments(np.asarray(expected[key].values), step)
    result = {k: sized_rounding(x) if k[0] == ROUNDING else x for k, x in expected.items()}
    for key, each in rounded.items():
        result[key] = Expected(each.values, result[key].size, result[key].rounding + each.allowance)
    return result
