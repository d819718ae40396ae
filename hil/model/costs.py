"""Estimates the time of a training step on the chip, so that memory plans can be compared. The
figures were fitted to `hil profile`, and change no result."""

from collections import Counter
from collections.abc import Set

from hil.model.layers.linear import WeightedLayer
from hil.model.schedule import Schedule
from hil.model.tensors import Buffer, Parameter

_BUS_CYCLES_PER_BYTE = 2.7  # to fill a line of the cache from PSRAM, or to write one back
_CYCLES_PER_MAC = 1.1
_INT8_CYCLES_PER_MAC = 0.3
_INT8_CYCLES_PER_PASS = 14  # to add to a quantized weight's gradient
_CYCLES_PER_ACTIVATION = 3  # for each time that a call reads or writes one
_CYCLES_PER_UPDATE = 30
_CYCLES_PER_CALL = 6_000  # in which the second core is idle
_SCRATCH_PENALTY_BYTES = 6 << 10  # Tiles in this much scratch space double a matmul's time.


def _matmul_cycles(layer: WeightedLayer) -> float:
    """Returns those of one example, forward and backward."""
    matmuls: int = 1 + layer.input.needs_gradient + layer.fields["weight"].needs_gradient
    return matmuls * layer.mac * (_INT8_CYCLES_PER_MAC if layer.is_quantized else _CYCLES_PER_MAC)


def _operand_bytes(layer: WeightedLayer, examples: int) -> int:
    """Returns the scratch space in which the layer's weights and patches need no tiles."""
    weight: Parameter = layer.fields["weight"]
    return 4 * (weight.size + examples * layer.mac // weight.shape[0])


class StepCosts:
    def __init__(self, training: Schedule, batch: int) -> None:
        self._batch, self._calls = batch, training.calls
        self._uses = Counter(each for layer in training.layers for each in layer.parameters)
        weighted = [layer for layer in training.layers if isinstance(layer, WeightedLayer)]
        self._read_backward = {
            layer.fields["weight"] for layer in weighted if layer.input.needs_gradient
        }
        self._weighted = weighted
        self.updated_by_layer = frozenset(
            each
            for layer in weighted
            for each in layer.updatable
            if self._uses[each] == 1 and not each.frozen
        )

    def moves(self, parameter: Parameter, examples: int) -> tuple[int, int, int]:
        """Returns how often a step would move each byte of the weights, of their gradient and of
        their moments between PSRAM and the cache. A write is two moves, since it reads first."""
        passes = self._passes(examples)
        reads = passes * (self._uses[parameter] + (parameter in self._read_backward))
        gradient = 2 * passes + 3
        if parameter in self.updated_by_layer:
            gradient = 2 * passes - 1 if passes > 1 else 0
        return reads + 2 * (not parameter.frozen), gradient, 2

    def cycles(
        self, examples: int, scratch_bytes: int, moved_bytes: int, spilled: Set[Buffer]
    ) -> float:
        """`moved_bytes` is the parameters' traffic, and `spilled` are the activations in PSRAM."""
        used = [each for call in self._calls for each in call.buffers]
        moved_bytes += 6 * self._batch * sum(each.size for each in used if each in spilled)
        packing = sum(
            each.size * (_INT8_CYCLES_PER_PASS if each.quantized and not each.frozen else 1)
            for each in self._uses
        )
        trained = sum(each.size for each in self._uses if not each.frozen)
        bus = moved_bytes * _BUS_CYCLES_PER_BYTE
        matmuls = {layer: _matmul_cycles(layer) for layer in self._weighted}
        elementwise = sum(each.size for each in used) * _CYCLES_PER_ACTIVATION
        work = self._batch * (sum(matmuls.values()) + elementwise)
        work += trained * _CYCLES_PER_UPDATE + self._passes(examples) * packing
        tiled = sum(
            cycles
            for layer, cycles in matmuls.items()
            if _operand_bytes(layer, examples) > scratch_bytes
        )
        penalty = 1 + self._batch * tiled / work * _SCRATCH_PENALTY_BYTES / scratch_bytes
        # Worker 0's transfers overlap worker 1's arithmetic.
        both = max(bus, (bus + work) / 2) * penalty
        return both + self._passes(examples) * len(self._calls) * _CYCLES_PER_CALL

    def _passes(self, examples: int) -> int:
        return -(-self._batch // examples)
