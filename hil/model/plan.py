"""Plans a model's memory: how many examples pass through at once, what lies in internal RAM and
what in PSRAM, and which activations share memory because their lifetimes do not overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from hil.model.int8.storage import plane_size, weight_bytes
from hil.model.schedule import Schedule
from hil.model.tensors import Buffer, Parameter

INTERNAL_BYTES = 240 << 10  # what a model may take of the chip's internal RAM
PSRAM_BYTES = 8 << 20  # an N16R8 module's
_ALIGNMENT = 16
_BUFFER_OVERHEAD_BYTES = 96  # a buffer's guard, and its entry in the library's table


class Memory(StrEnum):
    INTERNAL = "internal"
    PSRAM = "psram"


class Use(StrEnum):
    WEIGHTS = "weights"
    GRADIENTS = "gradients"
    OPTIMIZER = "optimizer"
    ACTIVATIONS = "activations"


@dataclass(frozen=True)
class Place:
    memory: Memory
    offset_bytes: int
    bytes: int

    @property
    def end(self) -> int:
        return self.offset_bytes + self.bytes


@dataclass(frozen=True)
class ActivationPlan:
    examples: int  # in one pass
    places: dict[Buffer, Place]

    def bytes_in(self, memory: Memory) -> int:
        return max((each.end for each in self.places.values() if each.memory == memory), default=0)


@dataclass(frozen=True)
class PlanRow:
    """What one layer has of one kind in one memory. The layers' activations share memory."""

    layer: str
    use: Use
    memory: Memory
    bytes: int


@dataclass(frozen=True)
class Plan:
    training: ActivationPlan
    inference: ActivationPlan
    parameters: dict[tuple[Parameter, Use], Place]
    scratch_bytes: int
    rows: list[PlanRow]

    @property
    def examples_per_pass(self) -> int:
        return self.training.examples

    @property
    def internal_bytes(self) -> int:
        return self.scratch_bytes + self._bytes_in(Memory.INTERNAL)

    @property
    def psram_bytes(self) -> int:
        return self._bytes_in(Memory.PSRAM)

    def activation_bytes(self, memory: Memory) -> int:
        return max(self.training.bytes_in(memory), self.inference.bytes_in(memory))

    def _bytes_in(self, memory: Memory) -> int:
        held = sum(each.bytes for each in self.parameters.values() if each.memory == memory)
        return held + self.activation_bytes(memory)


def plan_memory(
    training: Schedule,
    inference: Schedule,
    parameters: Sequence[Parameter],
    batch: int,
    moments: int,
) -> Plan:
    """A model that can do without PSRAM does. Otherwise internal RAM goes to the activations first,
    and then to the weights. `moments` is the number of floats that the optimizer keeps a weight."""
    layers = [*training.layers, *inference.layers]
    scratch = _aligned(max((layer.scratch_bytes for layer in layers), default=0))
    room = INTERNAL_BYTES - scratch
    needs = dict(_parameter_needs(parameters, moments))
    whole_batch = any(layer.needs_whole_batch for layer in training.layers)
    sizes = [batch] if whole_batch else _pass_sizes(batch)
    trained = (
        _largest_within(training, sizes, room - sum(needs.values()))
        or _largest_within(training, sizes, room)
        or _place_activations(training, sizes[-1], room)
    )
    inferred = _largest_within(
        inference, _pass_sizes(batch), trained.bytes_in(Memory.INTERNAL)
    ) or _place_activations(inference, 1, room)
    room -= max(each.bytes_in(Memory.INTERNAL) for each in (trained, inferred))
    placed = {}
    for key, size in sorted(needs.items(), key=lambda each: (list(Use).index(each[0][1]), each[1])):
        placed[key] = Place(Memory.INTERNAL if size <= room else Memory.PSRAM, 0, size)
        room -= size if size <= room else 0
    return Plan(trained, inferred, placed, scratch, list(_rows(training, trained, placed)))


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _parameter_needs(
    parameters: Iterable[Parameter], moments: int
) -> Iterator[tuple[tuple[Parameter, Use], int]]:
    for parameter in parameters:
        sizes = (4 * parameter.size,) * 2
        if parameter.quantized:
            sizes = weight_bytes(parameter), 2 * plane_size(parameter)
        weights, array = (_aligned(size) + _BUFFER_OVERHEAD_BYTES for size in sizes)
        yield (parameter, Use.WEIGHTS), weights
        if not parameter.frozen:
            yield (parameter, Use.GRADIENTS), array
            yield (parameter, Use.OPTIMIZER), moments * array


def _pass_sizes(batch: int) -> list[int]:
    """Returns the sizes that split the batch most evenly into 1, 2, 3... passes."""
    return sorted({-(-batch // passes) for passes in range(1, batch + 1)}, reverse=True)


def _largest_within(schedule: Schedule, sizes: list[int], room: int) -> ActivationPlan | None:
    plans = (_place_activations(schedule, examples, room) for examples in sizes)
    return next((each for each in plans if not each.bytes_in(Memory.PSRAM)), None)


@dataclass(eq=False)
class _Block:
    """Buffers that take over each other's memory, and the calls from the first to the last use."""

    buffers: list[Buffer]
    first: int
    last: int


def _blocks(schedule: Schedule) -> list[_Block]:
    calls = schedule.calls
    last_use = {buffer: number for number, call in enumerate(calls) for buffer in call.buffers}
    blocks: dict[Buffer, _Block] = {}
    for number, call in enumerate(calls):
        if (
            call.in_place
            and call.in_place[0] not in blocks
            and last_use[call.in_place[1]] == number
        ):
            blocks[call.in_place[0]] = blocks[call.in_place[1]]
        for buffer in call.buffers:
            block = blocks.setdefault(buffer, _Block([], number, number))
            block.buffers += [buffer] * (buffer not in block.buffers)
            block.last = number
    return list(dict.fromkeys(blocks.values()))


def _place_activations(schedule: Schedule, examples: int, room: int) -> ActivationPlan:
    """Puts each block, from the largest down, at the lowest offset that is free while it lives."""

    def bytes_of(block: _Block) -> int:
        sizes = (each.size * (examples if each.per_example else 1) for each in block.buffers)
        return _aligned(4 * max(sizes))

    placed: dict[_Block, Place] = {}
    for block in sorted(_blocks(schedule), key=bytes_of, reverse=True):
        alive = [
            at
            for other, at in placed.items()
            if other.first <= block.last and block.first <= other.last
        ]
        place = _lowest_free(Memory.INTERNAL, bytes_of(block), alive)
        placed[block] = (
            place if place.end <= room else _lowest_free(Memory.PSRAM, place.bytes, alive)
        )
    return ActivationPlan(
        examples, {each: at for block, at in placed.items() for each in block.buffers}
    )


def _lowest_free(memory: Memory, size: int, taken: Iterable[Place]) -> Place:
    offset = 0
    for other in sorted(
        (each for each in taken if each.memory == memory), key=lambda each: each.offset_bytes
    ):
        if offset + size <= other.offset_bytes:
            break
        offset = max(offset, other.end)
    return Place(memory, offset, size)


def _rows(
    schedule: Schedule, activations: ActivationPlan, parameters: dict[tuple[Parameter, Use], Place]
) -> Iterator[PlanRow]:
    owners: dict[Parameter | Buffer, str] = {schedule.input: "input"}
    for layer in schedule.layers:
        owned: list[Parameter | Buffer] = [*layer.parameters, layer.output]
        for each in owned:
            owners.setdefault(each, layer.name)
    totals: dict[tuple[str, Use, Memory], int] = {}
    for each, name in owners.items():
        if isinstance(each, Buffer):
            places = {Use.ACTIVATIONS: activations.places.get(each)}
        else:
            places = {use: parameters.get((each, use)) for use in Use}
        for use, place in places.items():
            if place and place.bytes:
                key = (name, use, place.memory)
                totals[key] = totals.get(key, 0) + place.bytes
    return (PlanRow(*key, size) for key, size in totals.items())
