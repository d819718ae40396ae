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
_MOST_PREFETCHED_BYTES = 12288
_PSRAM_CYCLES_PER_BYTE = 3
# A row is padded to this many columns, and 16 of them take this many cycles.
_ROWS = {"float32": (4, 22), "int8": (16, 2), "int4": (32, 8)}


def _padded(n: int, unit: int) -> int:
    return math.ceil(n / unit) * unit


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
        heights = [rows for name, (rows, *_) in shape.outer_tensors.items() if "ln3" not in name]
        heights += [projected, shape.width, shape.width, *[shape.ffn] * self._ups] * shape.layers
        listed_tiles = sum(
            math.ceil(rows / _TILE_ROWS) for rows in heights if rows > 3 * _TILE_ROWS
        )
        return 4 * floats + codes + 2 * a_worker + newest + listed_tiles * _PAIR_BYTES

    def handovers(self, positions: range) -> Counter[str]:
        """Counts the times that work goes to the second core, for new tokens at these positions."""
        shape, size = self.layout.shape, self.layout.head_size
        up = self._cycles(shape.ffn, shape.width)
        ffn = self._ups * up + (self._ups - 1) * 36 * _padded(shape.ffn, 4)
        before_attention = self._shares((shape.heads + 2 * shape.kv_heads) * size, shape.width)
        after_attention = (
            self._shares(shape.width, shape.heads * size)
            + (ffn >= _LEAST_SHARED_CYCLES and shape.ffn > 4)
            + self._shares(shape.width, shape.ffn)
        )
        counts: Counter[str] = Counter()
        for position in positions:
            cached = position // 8 * 8 * self.layout.position_bytes // shape.layers
            cached *= self.cache_in_psram
            classifier = 0 if self.classifier_is_internal else _MOST_PREFETCHED_BYTES
            # Between two attentions, one core may compute alone while the other prefetches.
            for coming_bytes, saved_cycles, shared in [
                (cached, 0, before_attention),
                *[(cached, ffn // 2, after_attention + before_attention)] * (shape.layers - 1),
                (classifier, ffn // 2, after_attention),
            ]:
                cycles = min(coming_bytes, _MOST_PREFETCHED_BYTES) * _PSRAM_CYCLES_PER_BYTE
                prefetches = self.blocks_are_internal and cycles > saved_cycles
                counts["products"] += 1 if prefetches else shared
            attention = shape.heads * (position + 16) * (40 + size)
            if attention >= _LEAST_SHARED_CYCLES and shape.heads > 1:
                counts["attention"] += shape.layers
            for first in range(0, shape.vocab, 4096):
                counts["classifier"] += self._shares(min(shape.vocab - first, 4096), shape.width)
        return counts

    @property
    def _ups(self) -> int:
        """The number of matrices that the FFN's input goes through."""
        return 2 if self.layout.shape.architecture == "llama" else 1

    def _cycles(self, rows: int, columns: int) -> int:
        unit, cycles = _ROWS[self.layout.precision]
        return _padded(rows, 4) * (_padded(columns, unit) // 16 * cycles + 12)

    def _shares(self, rows: int, columns: int) -> int:
        return int(self._cycles(rows, columns) >= _LEAST_SHARED_CYCLES and rows > 4)
