"""Compiles a PyTorch module into the firmware's C, and what a host needs to talk to it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from hil.errors import UsageError
from hil.model.c_source import CWriter, probed_layers, with_description
from hil.model.capture import Capture, Problem, parameters_of
from hil.model.graph import DropoutSite, Graph
from hil.model.int8.selection import fold_batch_norms, quantize
from hil.model.layers.dropout import kept_elements
from hil.model.layers.normalization import BatchNorm
from hil.model.layers.strided import dense
from hil.model.plan import INTERNAL_BYTES, PSRAM_BYTES, Plan, plan_memory
from hil.model.schedule import Schedule, needed_layers, reached_by_gradient, schedule
from hil.model.side_effects import dependence_on_batch_size, gradient_hooks, lasting_changes
from hil.model.tensors import TRACED_EXAMPLES, Buffer, Floats, Parameter, UnsupportedError, Value

_WIRE_NAME_LENGTH = 24  # This leaves room within HIL_MAX_NAME for an optimizer's suffix.
_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Options:
    name: str = "model"
    batch: int = 16
    precision: str = "float32"
    loss: str = "cross_entropy"
    optimizer: str = "adam"
    momentum: float = 0
    ids: bool = False  # whether forward() is given integers
    psram_bytes: int = PSRAM_BYTES  # what the module has
    reserved_bytes: int = 0  # the internal RAM that the user's own code takes

    @property
    def internal_bytes(self) -> int:
        return INTERNAL_BYTES - self.reserved_bytes

    @property
    def moments(self) -> int:
        """Returns how many floats the optimizer keeps for each weight."""
        return int(self.momentum > 0) if self.optimizer == "sgd" else 2


@dataclass(frozen=True)
class Program:
    source: str
    options: Options
    output_shape: tuple[int, ...]  # of one example, as PyTorch has it
    id_limits: Floats  # as in a Graph, in the shape of an example
    takes_ids: bool  # whether the board takes the input as int32, and not as float32
    parameters: list[Parameter]  # those that the board stores, in its order
    layer_names: list[str]
    plan: Plan
    training: Schedule
    inference: Schedule
    dropouts: list[DropoutSite]
    fingerprint: int  # A stored job holds this, so that no other model resumes it.

    @property
    def probes(self) -> list[tuple[str, bool]]:
        """Returns the name of each probe's layer, and whether a ReLU is fused into it."""
        return [(each.name, bool(each.fields.get("relu"))) for each in probed_layers(self.training)]

    def described(self, lines: Sequence[str]) -> str:
        """Returns the source with these lines as the firmware's description of the model."""
        return with_description(self.source, lines)

    def output_from_board(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Gives each row `output_shape`. The board keeps a classifier's classes on the last axis,
        and PyTorch keeps them on the second."""
        if self.options.loss != "cross_entropy":
            return np.reshape(outputs, (-1, *self.output_shape))
        return np.moveaxis(np.reshape(outputs, (len(outputs), *self.output_shape[1:], -1)), -1, 1)

    def dropout_masks(self, seed: int, step: int, batch: int) -> list[NDArray[np.bool_]]:
        """Returns the board's masks of a step, in the order and shapes in which PyTorch draws."""
        return [kept_elements(site, n, seed, step, batch) for n, site in enumerate(self.dropouts)]


def compile_model(module: nn.Module, example_shape: Sequence[int], options: Options) -> Program:
    """The module keeps its train and eval modes, except that a frozen BatchNorm is put in eval
    mode. Raises a UsageError that lists all that the board cannot do."""
    _refuse_too_large(sum(each.numel() for each in module.parameters()), "its weights", options)
    _refuse_too_large(4 * math.prod(example_shape), "one example", options)
    problems = [*_prepare_batch_norms(module), *gradient_hooks(module)]
    by_name = parameters_of(module)
    constants: dict[tuple[Any, ...], Parameter] = {}
    x = torch.zeros(TRACED_EXAMPLES, *example_shape, dtype=torch.int64 if options.ids else None)
    limits = np.full(x[0].numel(), np.inf, np.float32)
    graphs, outputs = [], []
    for training in (True, False):
        capture = Capture(Graph(Buffer("input", limits.size), constants, limits), by_name)
        result = capture.run(module, x, training=training)
        problems += capture.problems
        if not problems:
            outputs.append(_output(capture.graph, result, options, problems))
        graphs.append(capture.graph)
    _refuse([*problems, *_lone_values(graphs[0], options.batch)])
    _refuse(lasting_changes(module, x) or dependence_on_batch_size(module, x))
    (trained, shape), (inferred, inferred_shape) = outputs
    if shape != inferred_shape:
        raise UsageError(f"the model gives {shape} in training, but {inferred_shape} in eval mode.")

    layers = needed_layers(graphs[0], trained)
    reached = reached_by_gradient(layers, trained)
    for parameter in by_name.values():
        parameter.frozen |= parameter not in reached
    inferring = needed_layers(graphs[1], inferred)
    if options.precision == "int8":
        quantize(layers, inferring)
        fold_batch_norms(layers, trained, training=True)
        fold_batch_norms(inferring, inferred, training=False)
    train = schedule(layers, graphs[0].input, trained, training=True)
    infer = schedule(inferring, graphs[1].input, inferred, training=False)

    layers = [*train.layers, *infer.layers]
    parameters = list(dict.fromkeys(each for layer in layers for each in layer.parameters))
    _give_wire_names(parameters)
    plan = plan_memory(
        train, infer, parameters, options.batch, options.moments, options.reserved_bytes
    )
    total = options.internal_bytes + plan.psram_bytes if plan.psram_bytes else plan.internal_bytes
    _refuse_too_large(total, f"training it on a batch of {options.batch}", options)
    takes_ids = options.ids and bool(np.isfinite(limits).all())
    facts = {
        "name": options.name,
        "precision": f"NN_{options.precision.upper()}",
        "loss": f"NN_{options.loss.upper()}",
        "input_size": train.input.size,
        "output_size": trained.size,
        "classes": shape[0] if options.loss == "cross_entropy" else 0,
        "id_limit": int(limits.max()) if takes_ids else 0,
        "whole_batch": any(layer.needs_whole_batch for layer in train.layers),
    }
    names = list(dict.fromkeys(layer.name for layer in layers))
    writer = CWriter(plan, names)
    return Program(
        source=writer.source(train, infer, parameters, facts),
        options=options,
        output_shape=shape,
        id_limits=limits.reshape(example_shape),
        takes_ids=takes_ids,
        parameters=[each for each in parameters if not each.is_constant],
        layer_names=names,
        plan=plan,
        training=train,
        inference=infer,
        dropouts=graphs[0].dropouts,
        fingerprint=writer.fingerprint,
    )


def _prepare_batch_norms(module: nn.Module) -> list[Problem]:
    problems = []
    for name, each in module.named_modules():
        if isinstance(each, nn.modules.batchnorm._BatchNorm):
            subject = f'nn.{type(each).__name__} (layer "{name}")'
            if each.affine and not any(weight.requires_grad for weight in each.parameters()):
                each.eval()
            if not each.track_running_stats:
                fault = "keeps no running statistics, which the board needs to judge one example"
                problems.append(Problem.of(each, subject, fault))
            elif each.training and each.momentum is None:
                problems.append(Problem.of(each, subject, "has momentum=None. Give it a number"))
    return problems


def _lone_values(graph: Graph, batch: int) -> list[Problem]:
    fault = "would learn from one value of each channel, which has no variance. Raise `batch`"
    return [
        Problem("", f'The BatchNorm "{each.name}"', fault)
        for each in graph.layers
        if isinstance(each, BatchNorm) and each.statistics and batch * each.fields["rows"] == 1
    ]


def _output(
    graph: Graph, result: Any, options: Options, problems: list[Problem]
) -> tuple[Buffer, tuple[int, ...]]:
    """Returns the buffer that the loss reads, and the shape of one example's output."""
    graph.name, graph.gradient_enabled = "output", True
    try:
        if not isinstance(result, Value):
            raise UnsupportedError(f"is a {type(result).__name__}. Return one tensor")
        size, examples = result.storage.size, np.arange(TRACED_EXAMPLES)
        has_batch = result.batched and result.shape[:1] == (TRACED_EXAMPLES,)
        if not has_batch or ((result.positions.T // size) != examples).any():
            raise UnsupportedError(
                f"has the shape {result.shape} for a batch of {TRACED_EXAMPLES}. It must depend on "
                "the input, and have the examples along its first axis"
            )
        ordered = result
        if options.loss == "cross_entropy":
            if result.rank < 2 or result.shape[1] < 2:
                raise UnsupportedError(
                    "has one number for each example, but cross_entropy needs a logit for each "
                    'class. Set `loss` to "binary_cross_entropy" or "mse"'
                )
            ordered = result.viewed(np.moveaxis, 1, -1)
        return dense(graph, result, ordered[0].positions), result.shape[1:]
    except UnsupportedError as error:
        problems.append(Problem("", "The model's output", str(error)))
        return graph.input, ()


def _refuse(problems: Sequence[Problem]) -> None:
    lines = [f"\n- {each}" for each in dict.fromkeys(problems)]
    if len(lines) > _MOST_PROBLEMS:
        lines[_MOST_PROBLEMS:] = [f"\n- There are {len(lines) - _MOST_PROBLEMS} more."]
    if lines:
        raise UsageError(f"the board cannot run this model:{''.join(lines)}", cause="model")


def _refuse_too_large(size: int, what: str, options: Options) -> None:
    if size > options.internal_bytes + options.psram_bytes:
        psram = f"{options.psram_bytes >> 10:,} KiB of" if options.psram_bytes else "no"
        raise UsageError(
            f"the model does not fit: {what} would take {size >> 10:,} KiB, and the module has "
            f"{options.internal_bytes >> 10} KiB of internal RAM to spare and {psram} PSRAM. Make "
            "the model, its input or the batch smaller, freeze layers, or set `optimizer` to "
            '"sgd".',
            cause="model",
        )


def _give_wire_names(parameters: Sequence[Parameter]) -> None:
    """The protocol allows only short names in lower case, so the others get a number."""
    for number, parameter in enumerate(parameters):
        name = parameter.name
        allowed = re.fullmatch(rf"[a-z0-9][a-z0-9_.]{{0,{_WIRE_NAME_LENGTH - 1}}}", name)
        prefix = f"_{number}."
        tail = re.sub(r"[^a-z0-9_.]", "_", name.lower())[len(prefix) - _WIRE_NAME_LENGTH :]
        parameter.wire_name = name if allowed and not parameter.is_constant else prefix + tail
