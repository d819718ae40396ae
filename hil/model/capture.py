"""Captures a module's graph, by running `forward()` once and watching PyTorch's dispatcher.

An operator that has no rule is decomposed into simpler ones, if PyTorch can do that. Whatever
depends on neither the input nor a parameter is computed here, and becomes a constant. Since the
module really runs, the capture can go on past a problem, and report all of them at once."""

import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hil.model.graph import RULES, Graph
from hil.model.layers.arithmetic import add
from hil.model.layers.strided import detach
from hil.model.tensors import TRACED_EXAMPLES, Buffer, Parameter, UnsupportedError, Value

# These operators only rearrange their first argument's elements, so they are run on its positions.
_REARRANGE = frozenset(
    """alias clone contiguous view _unsafe_view reshape _reshape_alias flatten unflatten squeeze
    unsqueeze permute transpose t select slice narrow split split_with_sizes unsafe_split chunk
    unsafe_chunk unbind expand repeat flip roll unfold index _unsafe_index index_select gather
    diagonal pixel_shuffle pixel_unshuffle channel_shuffle reflection_pad1d reflection_pad2d
    replication_pad1d replication_pad2d _pad_circular upsample_nearest1d
    upsample_nearest2d""".split()  # noqa: SIM905
)
# These use only their argument's shape.
_FROM_SHAPE = frozenset(
    "zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty".split()  # noqa: SIM905
)
# PyTorch could decompose these, but a refusal of their parts would mean nothing to the user.
_REFUSED_WHOLE = frozenset(("gru", "lstm", "rnn_relu", "rnn_tanh", "gru_cell", "lstm_cell"))
_READS_DATA = (
    "brings a tensor's value into Python, as an `if`, `.item()` or `.numpy()` does. The board runs "
    "the same layers for every input"
)
_CHANGES_WEIGHTS = (
    "changes a parameter, which on the board only the optimizer does. Leave the parameter as it "
    "is, and use the changed value"
)
OWN_GRADIENT = (
    "has a gradient of its own, from an autograd.Function or a hook, which the board cannot run. "
    "Use plain operators, such as x + (y - x).detach() for the value of y with the gradient of x"
)
_LARGEST_ID = 1 << 24  # A float32 holds every whole number up to this.
_NOT_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent), contextlib.__file__)
_LINE = "_hil_line"  # the attribute in which a module keeps the line that added it to its parent


@dataclass(frozen=True)
class Problem:
    line: str  # such as "learner.py, line 12", or empty if it is not known
    subject: str
    fault: str

    @staticmethod
    def of(module: nn.Module, subject: str, fault: str) -> "Problem":
        return Problem(getattr(module, _LINE, ""), subject, fault)

    def __str__(self) -> str:
        return f"{self.line + ': ' if self.line else ''}{self.subject} {self.fault}."


def _users_line(frames: Iterator[tuple[str, int]]) -> str:
    own = (f"{file}, line {number}" for file, number in frames if not file.startswith(_NOT_USERS))
    return next(own, "")


def _callers() -> Iterator[tuple[str, int]]:
    """Yields the stack's files and lines, from the inside, as far as the start of a capture."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Capture.run.__code__:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _line_of_custom_function() -> str:
    """Returns the line that called an autograd.Function, if one is running."""
    callers = _callers()
    inside = any(file == torch.autograd.function.__file__ for file, _ in callers)
    return _users_line(callers) if inside else ""


@contextlib.contextmanager
def noting_lines() -> Iterator[None]:
    """Notes the line at which each module is put together. An nn.Sequential runs no line of the
    user's in its forward pass, so a refusal names that line instead."""

    def note(_parent: nn.Module, _name: str, module: nn.Module | None) -> None:
        if module is not None:
            vars(module).setdefault(_LINE, _users_line(_callers()))

    with nn.modules.module.register_module_module_registration_hook(note):
        yield


def parameters_of(module: nn.Module) -> dict[str, Parameter]:
    """Returns the weights and running statistics by name. Tied weights share one Parameter."""
    by_tensor: dict[int, Parameter] = {}
    by_name = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if isinstance(tensor, nn.Parameter) or name.endswith(("running_mean", "running_var")):
            initial = tensor.detach().float().numpy().copy()
            new = Parameter([], initial, frozen=not tensor.requires_grad)
            by_name[name] = by_tensor.setdefault(id(tensor), new)
            by_name[name].names.append(name)
    return by_name


def copy_of(module: nn.Module) -> nn.Module:
    """Unlike copy.deepcopy(), this takes a computed attribute, as weight_norm and pruning leave."""
    values = (value for each in module.modules() for value in vars(each).values())
    computed = [each for each in values if isinstance(each, torch.Tensor) and not each.is_leaf]
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in computed})


@dataclass(frozen=True)
class _Tracked:
    tensor: torch.Tensor  # Keeping it alive keeps its id and its memory's address unique.
    value: Value | None  # None for a result that the board does not compute, such as an argmax
    writes: int  # how often its memory had been changed in place


class Capture(TorchDispatchMode):
    """Adds a module's layers to a graph. `problems` lists what could not be added."""

    def __init__(self, graph: Graph, parameters: dict[str, Parameter]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph, self.parameters = graph, parameters
        self.problems: list[Problem] = []
        self.function = ""  # the PyTorch function that is running, by the name that users know
        self._modules: list[tuple[str, nn.Module]] = []  # those that are running, outermost first
        self._tracked: dict[int, _Tracked] = {}
        self._writes: dict[int, int] = {}
        self._weights: set[int] = set()  # the addresses of the parameters' memory

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and PyTorch's default would import its compiler for 2 s."""
        return False

    def run(self, module: nn.Module, x: torch.Tensor, *, training: bool) -> Any:
        """Returns what `forward()` returned, as a Value if it is a tensor. It runs on a copy, since
        a forward pass can change a module."""
        try:
            module = copy_of(module) if training else copy_of(module).eval()
        except (RuntimeError, TypeError, copy.Error) as error:
            fault = f"holds something that copy.deepcopy() refuses: {error}"[:300]
            self.problems.append(Problem("", "The model", fault))
            return None
        for name, tensor in module.state_dict(keep_vars=True).items():
            if name in self.parameters:
                self._track(tensor, Value.of(self.parameters[name]))
        for name, each in module.named_modules():
            each.register_forward_pre_hook(
                lambda m, _, name=name: self._modules.append((name, m)), prepend=True
            )
            each.register_forward_hook(lambda *_: self._modules.__delitem__(-1))
        self._weights = {_memory(each) for each in module.parameters()}
        x = x.clone()
        self._track(x, Value(self.graph.input, np.arange(x.numel()).reshape(x.shape), batched=True))
        try:
            with simple_operators(), _PythonWatcher(self), self:
                y = module(x)
            return self._value(y) if isinstance(y, torch.Tensor) else y
        except UnsupportedError as error:
            self.problems.append(Problem("", "The model's output", str(error)))
        except Exception as error:  # noqa: BLE001 (the user's own code may raise anything)
            frames = inspect.getinnerframes(error.__traceback__, 0)  # type: ignore[arg-type]
            line = _users_line((each.filename, each.lineno) for each in reversed(frames))
            fault = (
                f"failed on a batch of the shape {tuple(x.shape)}: {str(error).rstrip('.')[:300]}. "
                "Check that load() returns what the model takes, and that forward() accepts any "
                "batch size"
            )
            self.function = ""
            self.refuse(fault, line)
        return None

    def follows(self, tensor: torch.Tensor) -> bool:
        """Returns whether the tensor depends on the input or on a parameter."""
        return id(tensor) in self._tracked

    def refuse(self, fault: str, line: str = "") -> None:
        name, module = self._modules[-1] if self._modules else ("", None)
        if type(module).__module__.startswith("torch."):
            subject = f"nn.{type(module).__name__}" + (f' (layer "{name}")' if name else "")
        else:
            subject = self.function or "forward()"
        line = line or _users_line(_callers()) or getattr(module, _LINE, "")
        if fault in (_READS_DATA, _CHANGES_WEIGHTS, OWN_GRADIENT):  # No operator is then to blame.
            subject = "forward()"
            self.problems = [each for each in self.problems if each.line != line]
        if not any((each.line, each.subject) == (line, subject) for each in self.problems):
            self.problems.append(Problem(line, subject, fault))

    def __torch_dispatch__(
        self, operator: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name, overload = operator.__name__.split(".")
        in_place, name = name.endswith("_") and name[-2] != "_", name.removesuffix("_")
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if in_place and name not in _REARRANGE and _memory(tensors[0]) in self._weights:
            self.refuse(_CHANGES_WEIGHTS)
            return tensors[0]
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        if name in _FROM_SHAPE or not (is_random or any(map(self.follows, tensors))):
            return operator(*args, **kwargs)
        if line := _line_of_custom_function():
            self.refuse(OWN_GRADIENT, line)
        if name == "add" and all(each.dtype == torch.bool for each in tensors):
            with self:
                return (torch.Tensor.bitwise_or_ if in_place else torch.bitwise_or)(*args)
        rule = RULES.get(f"{name}.{overload}") or RULES.get(name)
        if not rule and name not in _REARRANGE | _REFUSED_WHOLE:
            with self:
                result = operator.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result

        arguments = [
            args[number] if number < len(args) else kwargs.get(each.name, each.default_value)
            for number, each in enumerate(operator._schema.arguments)
        ]
        self._name_the_layer(name)
        result = None
        try:
            values = tree_map_only(torch.Tensor, self._value, arguments)
            result = operator(*args, **kwargs)
            if rule:
                made = rule(self.graph, *values)
                if in_place and self._has_lost_gradient(values[0]):  # It keeps the one that it had.
                    change = add(self.graph, made, values[0], -1)
                    self.graph.gradient_enabled = True
                    made = add(self.graph, values[0], change)
            elif name in _REARRANGE:
                made = self._rearranged(operator, args, kwargs, values)
            else:
                made = _converted(self.graph, name, values[0] if values else None, tensors, result)
        except UnsupportedError as error:
            self.refuse(str(error))
            result = operator(*args, **kwargs) if result is None else result
            made = tree_map_only(torch.Tensor, _stand_in, result)
        if in_place and name not in _REARRANGE:
            self._writes[_memory(args[0])] = self._writes.get(_memory(args[0]), 0) + 1
        for tensor, value in zip(tree_leaves(result), tree_leaves(made), strict=True):
            if isinstance(tensor, torch.Tensor):
                self._track(tensor, value)
        return result

    def _name_the_layer(self, operator: str) -> None:
        name, module = self._modules[-1]
        is_one_layer = type(module).__module__.startswith("torch.") and not module._modules
        suffix = "" if name and is_one_layer else self.function.strip("_") or operator
        if isinstance(module, nn.MultiheadAttention):
            suffix = ""
        self.graph.name = ".".join(filter(None, (name, suffix))) or operator
        self.graph.gradient_enabled = torch.is_grad_enabled()

    def _has_lost_gradient(self, value: Value) -> bool:
        """Returns whether this is under torch.no_grad(), and the value was computed outside it."""
        writers = (layer for layer in self.graph.layers if layer.output is value.storage)
        return not (self.graph.gradient_enabled or all(each.stops_gradient for each in writers))

    def _rearranged(self, operator: Any, args: Any, kwargs: Any, values: Any) -> Any:
        if any(isinstance(each, Value) and each.known is None for each in tree_leaves(values[1:])):
            raise UnsupportedError("picks elements by an index that depends on the input")
        value = values[0]
        if self._has_lost_gradient(value):
            value = detach(self.graph, value)
        # Every operator takes float64, and `view` needs the elements in order.
        positions = torch.tensor(value.positions, dtype=torch.float64).contiguous()
        moved = operator(positions, *args[1:], **kwargs)
        return tree_map_only(
            torch.Tensor, lambda each: replace(value, positions=each.long().numpy()), moved
        )

    def _track(self, tensor: torch.Tensor, value: Value | None) -> None:
        self._tracked[id(tensor)] = _Tracked(tensor, value, self._writes.get(_memory(tensor), 0))

    def _value(self, tensor: torch.Tensor) -> Value:
        tracked = self._tracked.get(id(tensor))
        if (tracked.writes if tracked else 0) != self._writes.get(_memory(tensor), 0):
            raise UnsupportedError(
                "uses a tensor that was changed in place through a slice or a view. Build a new "
                "one instead, as with torch.cat"
            )
        if tracked is None:
            return Value.constant(tensor.detach().float().numpy())
        if tracked.value is None:
            raise UnsupportedError("uses the positions of maxima, which the board does not keep")
        return tracked.value


def _converted(
    graph: Graph, name: str, value: Value | None, tensors: list[torch.Tensor], result: Any
) -> Value:
    """Handles an operator that has no rule. Only a conversion that changes nothing is allowed."""
    if name == "_local_scalar_dense" or not tree_leaves(result) or isinstance(result, bool):
        raise UnsupportedError(_READS_DATA)
    if name == "copy":
        raise UnsupportedError("assigns to part of a tensor. Build a new one, as with torch.cat")
    if name == "_to_copy" and isinstance(value, Value):
        is_index = result.dtype in (torch.int32, torch.int64)
        given = tensors[0]
        if is_index and given.is_floating_point() and value.storage is graph.input:
            graph.require_ids(value, limit=_LARGEST_ID)
            return value
        if result.dtype == torch.float32 or given.dtype == torch.bool:
            return value
        if is_index and not given.is_floating_point():
            return value
        raise UnsupportedError(f"converts to {result.dtype}, and the board computes in float32")
    raise UnsupportedError(
        f"is not supported, as the board lacks the operator `{name.strip('_')}`. Use those that "
        "docs/pytorch.md lists"
    )


def _stand_in(tensor: torch.Tensor) -> Value:
    """Returns a value for the result of an operator that was refused, so that the capture can go on
    without a second complaint."""
    batched = tensor.shape[:1] == (TRACED_EXAMPLES,)
    size = tensor.numel() // TRACED_EXAMPLES if batched else tensor.numel()
    buffer = Buffer("refused", size)
    return Value(buffer, np.arange(tensor.numel()).reshape(tensor.shape), batched)


def _memory(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _sets_data(setter: Any) -> bool:
    return setter.__self__ is torch.Tensor.data


class _PythonWatcher(TorchFunctionMode):
    """Notes the name of each PyTorch function, and catches those that bypass the dispatcher."""

    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self._capture = capture

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: Any,
        args: Sequence[Any] = (),
        kwargs: Any = None,
    ) -> Any:
        name = self._capture.function = function.__name__
        if name in ("numpy", "tolist", "__array__") and self._capture.follows(args[0]):
            self._capture.refuse(_READS_DATA)
        elif name == "register_hook":
            return self._capture.refuse(OWN_GRADIENT)
        elif name == "__set__" and _sets_data(function) and isinstance(args[0], nn.Parameter):
            return self._capture.refuse(_CHANGES_WEIGHTS)
        return function(*args, **(kwargs or {}))


@contextlib.contextmanager
def simple_operators() -> Iterator[None]:
    """Has PyTorch dispatch whole operators, such as `linear`, and none of its fused kernels. The
    gradient stays enabled only so that a `torch.no_grad()` of the user's can be seen."""
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(),
            torch.enable_grad(),
            sdpa_kernel(SDPBackend.MATH),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)
