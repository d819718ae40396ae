"""Reads the log in which a board says how it rounded (nn/model/quantization.h)."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import FirmwareError
from hil.model.int8.selection import Geometry, log_bytes
from hil.model.layers.linear import WeightedLayer
from hil.model.program import Program
from hil.model.schedule import Step
from hil.model.tensors import Parameter

LOG_TENSOR = "_roundings"
_HEADER_BYTES = 12


@dataclass(frozen=True)
class Entry:
    peaks: NDArray[np.float32]  # (groups)
    odd: NDArray[np.uint8]  # (groups, values in a group): the lowest bit of each integer


@dataclass
class LayerLog:
    """A layer's entries, in the order of its images or positions."""

    inputs: list[Entry] = field(default_factory=list)
    output_gradients: list[Entry] = field(default_factory=list)
    # These are the blocks of the weight's gradient, by their number among that weight's blocks.
    blocks: dict[int, Entry] = field(default_factory=dict)


def quantized_steps(steps: list[Step]) -> Iterator[WeightedLayer]:
    for step in steps:
        if isinstance(step.layer, WeightedLayer) and step.call.function.startswith("nn_quantized"):
            yield step.layer


def _passes(examples: int, per_pass: int) -> list[int]:
    return [min(per_pass, examples - first) for first in range(0, examples, per_pass)]


def log_capacity(program: Program, examples: int, *, training: bool) -> int:
    """Returns the bytes that hold the log of evaluating so many examples or, with `training`, both
    that and the log of a step."""
    plan = program.plan
    schedules = [(program.inference, plan.inference), (program.training, plan.training)]
    return max(
        sum(
            log_bytes(layer, count, plan.scratch_bytes, learns=schedule is program.training)
            for count in _passes(examples, activations.examples)
            for layer in quantized_steps(schedule.forward)
        )
        for schedule, activations in schedules[: 1 + training]
    )


class _Reader:
    def __init__(self, log: ArrayLike) -> None:
        self._rest = np.asarray(log, np.uint8).tobytes()

    def _entry(self, layer: WeightedLayer, wanted: tuple[range, range, range]) -> Entry:
        sizes = np.frombuffer(self._rest[:_HEADER_BYTES].ljust(_HEADER_BYTES, b"\0"), "<u4")
        groups, rows, columns = sizes.tolist()
        bits = groups * rows * math.ceil(columns / 8)
        end = _HEADER_BYTES + 4 * groups + 4 * math.ceil(bits / 4)
        if end > len(self._rest) or not all(map(range.__contains__, wanted, sizes.tolist())):
            raise FirmwareError(
                f"the board did not run the int8 matmuls of {layer.name} as the model has them: "
                f"its log of roundings has an operand of {groups} x {rows} x {columns} there.",
                cause="lockstep",
            )
        body, self._rest = self._rest[_HEADER_BYTES:end], self._rest[end:]
        packed = np.frombuffer(body, np.uint8, bits, 4 * groups).reshape(groups, rows, -1)
        odd = np.unpackbits(packed, axis=2, count=columns, bitorder="little")
        return Entry(np.frombuffer(body, "<f4", groups), odd.reshape(groups, -1))

    def images(self, layer: WeightedLayer, count: int, pixels: int, channels: int) -> list[Entry]:
        entries = []
        while count:
            entries.append(self._entry(layer, (_up_to(count), _only(pixels), _only(channels))))
            count -= len(entries[-1].peaks)
        return entries

    def blocks(self, layer: WeightedLayer, positions: int, channels: int) -> Iterator[Entry]:
        while positions:
            entry = self._entry(layer, (_only(channels), _only(1), _up_to(positions)))
            positions -= entry.odd.shape[1]
            yield entry


def _only(number: int) -> range:
    return range(number, number + 1)


def _up_to(number: int) -> range:
    return range(1, number + 1)


def read_log(
    program: Program, log: ArrayLike, examples: int, *, training: bool
) -> dict[WeightedLayer, LayerLog]:
    """Splits the log of a step, or of an evaluation, among the layers."""
    schedule = program.training if training else program.inference
    plan = program.plan.training if training else program.plan.inference
    reader, logs = _Reader(log), defaultdict[WeightedLayer, LayerLog](LayerLog)
    additions = defaultdict[Parameter, int](int)
    for count in _passes(examples, plan.examples):
        for layer in quantized_steps(schedule.forward):
            shape = Geometry.of(layer)
            source = count * shape.images, shape.pixels("in"), shape.in_channels
            logs[layer].inputs += reader.images(layer, *source)
        for layer in quantized_steps(schedule.backward):
            shape, weight = Geometry.of(layer), layer.fields["weight"]
            images, pixels, channels = count * shape.images, shape.pixels("out"), shape.out_channels
            if layer.input.needs_gradient:
                logs[layer].output_gradients += reader.images(layer, images, pixels, channels)
            for entry in reader.blocks(layer, images * pixels * (not weight.frozen), channels):
                logs[layer].blocks[additions[weight]] = entry
                additions[weight] += 1
    return dict(logs)
