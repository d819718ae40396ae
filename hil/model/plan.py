"""Plans a model's memory: how many examples pass through at once, what lies in internal RAM and
what in PSRAM, and which activations share memory because their lifetimes do not overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from hil.model.costs import StepCosts
from hil.model.schedule import Schedule
from hil.model.tensors import Buffer, Parameter
from hil.protocol.quantized_matrix import padded, stored_bytes

INTERNAL_BYTES = 240 << 10  # what a model may take of the chip's internal RAM
PSRAM_BYTES = 8 << 20  # an N16R8 module's
_SCRATCH_SIZES = (16 << 10, 24 << 10, 32 << 10, 48 << 10, 64 << 10, 96 << 10)
_NEARLY = 1.01  # A plan may be this much slower than the fastest, if it is smaller.
# A modest plan has at most this much of activations and scratch space. It is preferred if its time
# and its whole size are at most these multiples of the fastest plan's.
_MODEST_BYTES, _MODEST_COST, _MODEST_SIZE = 104 << 10, 1.15, 0.96
_SMALL_BYTES = 2 << 10  # Such an array goes to internal RAM first, since any copy has a fixed cost.
# Each parameter has a static nn_parameter. INTERNAL_BYTES allows for the usual number of them.
_RECORD_BYTES, _USUAL_PARAMETERS = 192, 64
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
    updated_by_layer: frozenset[Parameter]  # as in nn/model/parameter.h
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


@dataclass(frozen=True)
class _Choice:
    """One way to lay out a training step."""

    activations: ActivationPlan
    one_inference: ActivationPlan
    scratch_bytes: int
    parameters: dict[tuple[Parameter, Use], Place]
    cycles: float

    @property
    def working_bytes(self) -> int:
        return self.scratch_bytes + sum(map(self.activations.bytes_in, Memory))

    @property
    def total_bytes(self) -> int:
        return self.working_bytes + sum(each.bytes for each in self.parameters.values())

    @property
    def needs_psram(self) -> bool:
        places = [
            *self.parameters.values(),
            *self.activations.places.values(),
            *self.one_inference.places.values(),
        ]
        return any(each.memory == Memory.PSRAM and each.bytes for each in places)


def plan_memory(
    training: Schedule,
    inference: Schedule,
    parameters: Sequence[Parameter],
    batch: int,
    moments: int,
    reserved_bytes: int,
) -> Plan:
    """A model that can do without PSRAM does. Beyond that, the estimated time of a step
    decides. `moments` is the number of floats that the optimizer keeps a weight.
    `reserved_bytes` of internal RAM are left to the rest of the firmware."""
    records_bytes = _RECORD_BYTES * max(len(parameters) - _USUAL_PARAMETERS, 0)
    internal_bytes = INTERNAL_BYTES - reserved_bytes - records_bytes
    layers = [*training.layers, *inference.layers]
    least = _aligned(max((layer.scratch_bytes for layer in layers), default=_SCRATCH_SIZES[0]))
    scratch_sizes = sorted(
        {least, *(size for size in _SCRATCH_SIZES if least < size < internal_bytes / 2)}
    )
    whole_batch = any(layer.needs_whole_batch for layer in training.layers)
    needs, costs = dict(_parameter_needs(parameters, moments)), StepCosts(training, batch)
    trained, inferred = _Placer(training), _Placer(inference)
    choices = [
        _choose(trained.place(examples, room), inferred.place(1, room), scratch, room, needs, costs)
        for scratch in scratch_sizes
        for room in [internal_bytes - scratch]
        for examples in ([batch] if whole_batch else _pass_sizes(batch))
    ]
    best = _best([each for each in choices if not each.needs_psram] or choices)
    # Inference shares the activations' memory, and takes as many examples as fit in it.
    larger = (
        inferred.place(each, best.activations.bytes_in(Memory.INTERNAL))
        for each in _pass_sizes(batch)
    )
    evaluation = next(
        (each for each in larger if not each.bytes_in(Memory.PSRAM)), best.one_inference
    )
    rows = list(_rows(training, best.activations, best.parameters))
    return Plan(
        best.activations,
        evaluation,
        best.parameters,
        best.scratch_bytes,
        costs.updated_by_layer,
        rows,
    )


def _best(choices: list[_Choice]) -> _Choice:
    """Returns the fastest choice, unless a modest one saves enough memory for the time it costs."""
    fastest = _nearly_fastest(choices)
    modest = [
        each
        for each in choices
        if each.working_bytes <= _MODEST_BYTES < fastest.working_bytes
        and each.cycles <= _MODEST_COST * fastest.cycles
        and each.total_bytes <= _MODEST_SIZE * fastest.total_bytes
    ]
    return _nearly_fastest(modest) if modest else fastest


def _nearly_fastest(choices: list[_Choice]) -> _Choice:
    limit = _NEARLY * min(each.cycles for each in choices)
    return min((each for each in choices if each.cycles <= limit), key=lambda c: c.working_bytes)


def _choose(
    activations: ActivationPlan,
    one_inference: ActivationPlan,
    scratch: int,
    room: int,
    needs: dict[tuple[Parameter, Use], int],
    costs: StepCosts,
) -> _Choice:
    """Gives the internal RAM that is left to the arrays whose bytes are moved most often."""
    shared = max(each.bytes_in(Memory.INTERNAL) for each in (activations, one_inference))
    room, examples = room - shared, activations.examples
    moves = {(each, use): costs.moves(each, examples)[list(Use).index(use)] for each, use in needs}
    placed, moved_bytes = {}, 0
    for key in sorted(needs, key=lambda key: (needs[key] > _SMALL_BYTES, -moves[key], -needs[key])):
        fits = needs[key] <= room
        placed[key] = Place(Memory.INTERNAL if fits else Memory.PSRAM, 0, needs[key])
        room -= needs[key] if fits else 0
        moved_bytes += 0 if fits else moves[key] * needs[key]
    spilled = {each for each, place in activations.places.items() if place.memory == Memory.PSRAM}
    return _Choice(
        activations,
        one_inference,
        scratch,
        placed,
        costs.cycles(examples, scratch, moved_bytes, spilled),
    )


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _parameter_needs(
    parameters: Iterable[Parameter], moments: int
) -> Iterator[tuple[tuple[Parameter, Use], int]]:
    for parameter in parameters:
        sizes = (4 * parameter.size,) * 2
        if parameter.quantized:
            rows, columns = parameter.shape[0], parameter.size // parameter.shape[0]
            sizes = stored_bytes(rows, columns, frozen=parameter.frozen), 2 * rows * padded(columns)
        weights, array = (_aligned(size) + _BUFFER_OVERHEAD_BYTES for size in sizes)
        yield (parameter, Use.WEIGHTS), weights
        if not parameter.frozen:
            yield (parameter, Use.GRADIENTS), array
            yield (parameter, Use.OPTIMIZER), moments * array


def _pass_sizes(batch: int) -> list[int]:
    """Returns the sizes that split the batch most evenly into 1, 2, 3, 4, 6, 8... passes."""
    counts = {factor << power for factor in (1, 3) for power in range(batch.bit_length() + 1)}
    return sorted({-(-batch // passes) for passes in counts}, reverse=True)


@dataclass(eq=False)
class _Block:
    """Buffers that take over each other's memory, and the calls from the first to the last use."""

    buffers: list[Buffer]
    first: int
    last: int

    def bytes(self, examples: int) -> int:
        return _aligned(
            4 * max(each.size * (examples if each.per_example else 1) for each in self.buffers)
        )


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


class _Placer:
    """Places a schedule's activations, so that those which live at the same time do not overlap."""

    def __init__(self, schedule: Schedule) -> None:
        self._blocks = _blocks(schedule)
        self._rivals = {
            block: [b for b in self._blocks if b.first <= block.last and block.first <= b.last]
            for block in self._blocks
        }

    def place(self, examples: int, room: int) -> ActivationPlan:
        """Tries the largest blocks first, and the longest-lived first. Neither always wins."""
        sizes = {block: block.bytes(examples) for block in self._blocks}
        by_size = sorted(sizes, key=lambda block: -sizes[block])
        orders = by_size, sorted(by_size, key=lambda block: block.first - block.last)
        plans = [ActivationPlan(examples, self._first_fit(each, sizes, room)) for each in orders]
        return min(plans, key=lambda each: [each.bytes_in(memory) for memory in reversed(Memory)])

    def _first_fit(
        self, order: list[_Block], sizes: dict[_Block, int], room: int
    ) -> dict[Buffer, Place]:
        """Puts each block at the lowest offset that is free while it lives."""
        placed: dict[_Block, Place] = {}
        for block in order:
            alive = [placed[other] for other in self._rivals[block] if other in placed]
            place = _lowest_free(Memory.INTERNAL, sizes[block], alive)
            placed[block] = (
                place if place.end <= room else _lowest_free(Memory.PSRAM, place.bytes, alive)
            )
        return {each: at for block, at in placed.items() for each in block.buffers}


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
