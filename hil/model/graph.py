"""A graph is a list of layers, each of which knows the C calls of its two passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from hil.model.tensors import Buffer, Floats, Parameter, Positions, Storage, UnsupportedError, Value


@dataclass(frozen=True)
class GradientOf:
    parameter: Parameter


@dataclass(frozen=True)
class Call:
    """A call of a C function. Its first argument is the pass, which `arguments` leaves out."""

    function: str
    arguments: Sequence["Layer | Storage | GradientOf | str | int | None"]
    # The first of these buffers may take the second's memory, if nothing needs the second later.
    in_place: tuple[Buffer, Buffer] | None = None

    @property
    def buffers(self) -> list[Buffer]:
        return [each for each in self.arguments if isinstance(each, Buffer)]


class Gradients:
    """Hands out the gradients of activations during the backward pass."""

    def __init__(self) -> None:
        self.written: dict[Buffer, Buffer] = {}
        self.sums: list[Call] = []  # These calls must follow the current layer's.

    def to_replace(self, storage: Buffer) -> Buffer | None:
        """Returns a buffer for a layer to overwrite with its part of the gradient."""
        if not storage.needs_gradient:
            return None
        part = Buffer(f"d_{storage.name}", storage.size)
        total = self.written.setdefault(storage, part)
        if total is not part:
            self.sums.append(Call("nn_accumulate", (total, part, storage.size)))
        return part


@dataclass(eq=False)
class Layer:
    """The Python half of a layer. docs/writing-a-layer.md has an example."""

    c_type: ClassVar[str]  # The functions' names add _forward and _backward to it.

    inputs: Sequence[Storage]
    output: Buffer
    fields: dict[str, Any]  # the members of its C struct; a str is written as it stands
    name: str = field(default="", init=False)  # PyTorch's name for it
    stops_gradient: bool = field(default=False, init=False)

    @property
    def parameters(self) -> list[Parameter]:
        used = (*self.inputs, *self.fields.values())
        return [each for each in used if isinstance(each, Parameter)]

    @property
    def input(self) -> Buffer:
        assert isinstance(self.inputs[0], Buffer)
        return self.inputs[0]

    @property
    def needs_whole_batch(self) -> bool:
        return False

    @property
    def scratch_bytes(self) -> int:
        """Returns how much of nn_pass's scratch space it needs."""
        return 16 << 10

    def forward(self) -> list[Call]:
        return [Call(f"{self.c_type}_forward", (self, self.output, *self.inputs))]

    def backward(self, d_out: Buffer, gradients: Gradients) -> list[Call]:
        raise NotImplementedError

    def recompute(self, out: Buffer) -> Call | None:
        """Returns a call that gives the output again, if that is better than keeping it."""
        return None


@dataclass(frozen=True)
class DropoutSite:
    """Each element of `positions` is e * size + i, for the mask's element i of example e."""

    rate: float
    size: int
    positions: Positions


LayerT = TypeVar("LayerT", bound=Layer)


@dataclass(eq=False)
class Graph:
    input: Buffer
    # The graphs of one model share these two. An element of the input that is an id has the least
    # number that it may not be, and any other has infinity.
    constants: dict[tuple[Any, ...], Parameter]
    id_limits: Floats
    layers: list[Layer] = field(default_factory=list)
    dropouts: list[DropoutSite] = field(default_factory=list)
    # These describe the operator that is being captured.
    name: str = ""
    gradient_enabled: bool = True

    def buffer(self, size: int) -> Buffer:
        return Buffer(f"out_{self.name}", size)

    def add(self, layer: LayerT) -> LayerT:
        layer.name, layer.stops_gradient = self.name, not self.gradient_enabled
        self.layers.append(layer)
        return layer

    def require_ids(self, part_of_input: Value, limit: int) -> None:
        taken = part_of_input.positions % self.input.size
        self.id_limits[taken] = np.minimum(self.id_limits[taken], limit)

    def parameter(self, value: Value) -> Parameter | None:
        """Returns a parameter that lies on the board just as `value` is arranged, if it can."""
        if (known := value.known) is not None:
            key = (known.shape, known.tobytes())
            value = Value.of(self.constants.setdefault(key, _parameter_of(Value.constant(known))))
        found = value.storage
        return found if isinstance(found, Parameter) and found.lay_out(value.positions) else None

    def weights(self, **values: Value | None) -> Mapping[str, Parameter | None]:
        """Returns these operands as parameters, for a layer's fields."""
        found = {role: self.parameter(value) if value else None for role, value in values.items()}
        for role, value in values.items():
            if value and not found[role]:
                raise UnsupportedError(
                    f"has a {role} that is computed in forward(), or that another layer uses in "
                    "another order. Give it a whole nn.Parameter of its own"
                )
        return found


def _parameter_of(value: Value) -> Parameter:
    assert isinstance(value.storage, Parameter)
    return value.storage


# A rule adds an operator's layers to the graph, and returns its result. It is given the graph, and
# then all the operator's arguments in the order of its schema, with a Value for each tensor.
Rule = Callable[..., Any]
RuleT = TypeVar("RuleT", bound=Rule)
RULES: dict[str, Rule] = {}


def rule(*operators: str) -> Callable[[RuleT], RuleT]:
    """Registers a rule for ATen operators, each named as "mean", or one overload as "mean.dim"."""

    def register(function: RuleT) -> RuleT:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return register
