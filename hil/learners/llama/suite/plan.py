"""Where the app should keep a model, and which of its work the two cores should share.

Neither changes a logit, but both decide the speed on a chip. This follows the rules of
learners/llama/placement.c and decoder.c, and must change when they do."""

import math
from collections import Counter
from dataclasses import dataclass

from hil.learners.llama.image import Layout
from hil.learners.llama.verbs import MAX_PROMPT_BYTES

TEXT_BYTES = MAX_PROMPT_BYTES + 2 * 2 * (MAX_PROMPT_BYTES + 3)  # a prompt, and two lists of tokens

_HEADER_BYTES = 256
_TILE_ROWS = 64
_PAIR_BYTES = 16  # a pointer and a number, on the virtual board
_LEAST_SHARED_CYCLES = 2000
_PAUSE_EVERY_CYCLES = 2_000_000
_MOST_PREFETCHED_BYTES = 12288
_PSRAM_CYCLES_PER_BYTE = 3
# A row is padded to this many columns, and 16 of them take this many cycles.
_ROWS = {"float32": (4, 22), "int8": (16, 2), "int4": (32, 8)}


def _padded(n: int, unit: int) -> int:
    return math.ceil(n / unit) * unit


@dataclass(frozen=True)
class _Task:
    cycles: int
    count: int  # of rows or heads,
    unit: int = 4  # which the workers split at a multiple of this


@dataclass(frozen=True)
class Plan:
    layout: Layout
    cache_in_psram: bool
    blocks_are_internal: bool = True
    classifier_is_internal: bool = True

    @property
    def weight_bytes(self) -> int:
        """In int4 this includes the padding of the image, which the board does not count."""
        return self.layout.image_bytes(0) - _HEADER_BYTES

    @property
    def working_bytes(self) -> int:
        """All that is in internal RAM beside weights, the cache and structs of a fixed size."""
        layout, shape, size = self.layout, self.layout.shape, self.layout.head_size
        in_floats, queries = layout.precision == "float32", shape.heads * size
        projected = queries + 2 * shape.kv_heads * size
        rows = [*[shape.width] * 3, *[shape.context] * 2, projected, queries, shape.ffn, size]
        floats = sum(_padded(row, 32) for row in rows) + _padded(shape.vocab, 4)
        codes = _padded(max(shape.width, shape.ffn, queries), 32)
        a_worker = size + (_TILE_ROWS * _PAIR_BYTES if in_floats else size * (size % 16 > 0))
        newest = 8 * layout.position_bytes * (self.cache_in_psram and not in_floats)
        listed_tiles = sum(
            math.ceil(rows / _TILE_ROWS) for rows in self.heights if rows > 3 * _TILE_ROWS
        )
        return 4 * floats + codes + 2 * a_worker + newest + listed_tiles * _PAIR_BYTES

    @property
    def heights(self) -> list[int]:
        """The number of rows in each matrix."""
        shape = self.layout.shape
        projected = (shape.heads + 2 * shape.kv_heads) * self.layout.head_size
        outer = [rows for name, (rows, *_) in shape.outer_tensors.items() if "ln3" not in name]
        return outer + [projected, shape.width, shape.width, *[shape.ffn] * self.ups] * shape.layers

    @property
    def ups(self) -> int:
        """The number of matrices that the FFN's input goes through."""
        return 2 if self.layout.shape.architecture == "llama" else 1


class Work:
    """What the first text after loading a model costs. `tallies` are those of nn/tally.h, and the
    rest is counted only for the new tokens."""

    def __init__(self, plan: Plan, prompt_tokens: int, new_tokens: int) -> None:
        self._plan, self._shape = plan, plan.layout.shape
        self.tallies: Counter[str] = Counter()
        self.handovers: Counter[str] = Counter()
        self.pauses = self._unpaused_cycles = 0
        self.feeds, self._is_new, self._is_flushed = 0, False, False
        for position in range(prompt_tokens - 1):
            self._feed(position, wants_logits=False)
        self._is_new, context = True, self._shape.context
        for count in range(prompt_tokens, prompt_tokens + new_tokens):
            # Once the window slides, all of it is fed again for each token.
            for position in range(context - 1 if count > context else 0):
                self._feed(position, wants_logits=False)
            self._feed(min(count, context) - 1, wants_logits=True)

    def _feed(self, position: int, *, wants_logits: bool) -> None:
        self.feeds += self._is_new
        self._is_flushed = False
        plan, shape, layout = self._plan, self._shape, self._plan.layout
        size, row_bytes = layout.head_size, layout.position_bytes // shape.layers
        cached = min(position // 8 * 8 * row_bytes * plan.cache_in_psram, _MOST_PREFETCHED_BYTES)
        units = _padded(shape.ffn, 4)
        ffn = plan.ups * self._matmul(units, shape.width).cycles + (plan.ups - 1) * 36 * units
        after_attention = [
            self._matmul(shape.width, shape.heads * size),
            _Task(ffn, units),
            self._matmul(shape.width, shape.ffn),
        ]
        for layer in range(shape.layers):
            # In the last block, a token whose logits are not wanted needs only its keys and values.
            attends = wants_logits or layer < shape.layers - 1
            rows = (2 * shape.kv_heads + attends * shape.heads) * size
            tasks = [*after_attention * (layer > 0), self._matmul(rows, shape.width)]
            self._between_attentions(tasks, ffn * (layer > 0), cached * attends, row_bytes)
            if not attends:
                return
            self._is_flushed &= not (plan.cache_in_psram and layout.precision == "float32")
            cycles = shape.heads * (position + 16) * (40 + size)
            self._run("attention", _Task(cycles, shape.heads, unit=1), plan.cache_in_psram)
        spilled = not plan.classifier_is_internal
        self._between_attentions(after_attention, ffn, spilled * _MOST_PREFETCHED_BYTES, 1)
        for first in range(0, shape.vocab, 4096):
            piece = self._matmul(min(shape.vocab - first, 4096), shape.width)
            self._run("classifier", piece, spilled)

    def _between_attentions(
        self, tasks: list[_Task], ffn_cycles: int, coming_bytes: int, row_bytes: int
    ) -> None:
        """One core may compute alone, while the other prefetches whole rows of what comes next."""
        inside = self._plan.blocks_are_internal
        if not (inside and coming_bytes * _PSRAM_CYCLES_PER_BYTE > ffn_cycles // 2):
            for task in tasks:
                self._run("products", task, not inside)
            return
        warmed, cycles = coming_bytes // row_bytes * row_bytes, sum(task.cycles for task in tasks)
        self.tallies["warmed"] += warmed
        self._unpaused_cycles += cycles
        self._hand_over("products", warmed * _PSRAM_CYCLES_PER_BYTE, cycles)

    def _run(self, layer: str, task: _Task, reads_psram: bool) -> None:
        if task.cycles >= _LEAST_SHARED_CYCLES and task.count > task.unit:
            self.tallies["flushes"] += reads_psram and not self._is_flushed
            self._is_flushed |= reads_psram
            cut, each = _padded(task.count // 2, task.unit), task.cycles // task.count
            self._hand_over(layer, each * cut, each * (task.count - cut))
        else:
            self.tallies["cycles"] += task.cycles
        self._unpaused_cycles += task.cycles
        if self._unpaused_cycles >= _PAUSE_EVERY_CYCLES:
            self._unpaused_cycles = 0
            self.tallies["pauses"] += 1
            self.pauses += self._is_new

    def _hand_over(self, layer: str, *cycles: int) -> None:
        self.tallies["cycles"] += sum(cycles)
        self.tallies["overlapped"] += self._is_new * min(cycles)
        self.handovers[layer] += self._is_new

    def _matmul(self, rows: int, columns: int) -> _Task:
        unit, cycles = _ROWS[self._plan.layout.precision]
        rows = _padded(rows, 4)
        return _Task(rows * (_padded(columns, unit) // 16 * cycles + 12), rows)
