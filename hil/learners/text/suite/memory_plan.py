"""How many bytes a model should take of each heap.

A buffer that is too small is overrun, and one in the wrong heap costs speed on a chip. This follows
the two placement.c files of learners/text, and must change when they do."""

from hil.learners.text.reference.int8.network import SLICE_UNITS
from hil.learners.text.reference.int8.recipes import INT8_RECIPES
from hil.learners.text.reference.tensors import Shape
from hil.learners.text.settings import Job

_INTERNAL_LIMIT_BYTES = 249 * 1024
_BLOCK_BYTES, _GUARD_BYTES = 32, 16
_POINTER_BYTES = 8  # on the virtual board


def _fours(n: int) -> int:
    return n + -n % 4


def _lanes(n: int) -> int:
    return n + -n % 16


class _Arena:
    def __init__(self, struct_bytes: int) -> None:
        self.internal_bytes, self.psram_bytes = _BLOCK_BYTES + struct_bytes, _BLOCK_BYTES

    def internal(self, *sizes: int) -> None:
        self.internal_bytes += sum(_lanes(size) + _GUARD_BYTES for size in sizes)

    def psram(self, *sizes: int) -> None:
        self.psram_bytes += sum(_lanes(size) + _GUARD_BYTES for size in sizes)

    def either(self, *sizes: int) -> None:
        for size in sizes:
            (self.internal if self.fits(_lanes(size), guards=1) else self.psram)(size)

    def fits(self, size: int, guards: int = 8) -> bool:
        return self.internal_bytes + size + guards * _GUARD_BYTES <= _INTERNAL_LIMIT_BYTES


def heap_bytes(job: Job, vocab: int, struct_bytes: int) -> tuple[int, int]:
    """Returns the bytes of internal RAM and of PSRAM. `struct_bytes` is what the C structs take,
    which depends only on the number of layers, and on whether the model is in int8."""
    arena = _Arena(struct_bytes)
    (_place_int8 if job.in_int8 else _place_floats)(arena, job, Shape.of(job, vocab))
    return arena.internal_bytes, min(arena.psram_bytes, 2**32 - 1)


def _place_floats(arena: _Arena, job: Job, shape: Shape) -> None:
    t, d = _fours(shape.context), _fours(shape.width)
    longest, terms, rows = max(t, d), max(t, 32), 4 * t * d
    a_worker = 8 * longest, 4 * max(2 * terms, longest), 2 * _POINTER_BYTES * (terms + 1)
    tile = 4 * (32 + max(min(16 * max(d, t // 2), 3072), 2 * (d + t)))
    arena.internal(4 * longest, 4 * longest, *a_worker * 2, tile, tile, 4 * t, 4 * t)
    scores = 4 * _fours(shape.heads * shape.context) * t
    arena.either(rows, rows, max(4 * t * _fours(shape.vocab), scores), *[rows] * (job.dropout > 0))
    for block in reversed(range(shape.layers)):
        hidden = max(4 * _fours(shape.ffn) * t, 3 * rows * (block == shape.layers - 1))
        arena.either(scores, rows, rows, hidden, rows, rows, *[rows] * (block > 0), 4 * t, 4 * t)
    arena.psram(4 * shape.vocab * d)
    for name, size in shape.tensors.items():
        height, width = size[::-1] if name.endswith("w2") else (1, *size)[-2:]
        arena.psram(*[height * _fours(width) * (2 if job.compact else 4)] * 2)


def _place_int8(arena: _Arena, job: Job, shape: Shape) -> None:
    recipe, n, heads = INT8_RECIPES[job.recipe], job.batch * shape.context, shape.heads
    t, d, vocab = _lanes(shape.context), _lanes(shape.width), _lanes(shape.vocab)

    def packed(columns: int) -> int:
        return _lanes(n - shape.context + t) * (_lanes(columns) + 4)

    widest = max(d, _lanes(min(shape.ffn, SLICE_UNITS)))
    matrix, longest = max(widest, vocab) * d, max(widest, vocab, t)
    tile = matrix if matrix <= 256 * 256 else 160 * 160
    staging = min(16 * widest * (6 if recipe.role("w1").optimizer == "adam" else 2) + 256, 16384)
    a_worker = *[2 * longest] * 6, 4 * longest + 12, 4 * longest, 16 * max(_lanes(n), longest)
    arena.internal(_POINTER_BYTES * job.batch, n + job.batch, 2 * d)
    arena.internal(staging, tile, n, n, 4 * longest, *a_worker * 2)

    attention = 4 * _fours(heads * shape.context * (shape.context + 1) // 2 + 3)
    scratch = (2 * d + heads) * t + 8 * (1 + heads) * t + attention
    spare = max(_lanes(n) * widest, 2 * scratch)
    gradient = max(2 * n * max(d, vocab), spare)
    arena.either(packed(d))
    if not arena.fits(8 * n + gradient) and arena.fits(spare):
        arena.internal(spare)
    arena.either(8 * n, gradient)

    slices = range(0, shape.ffn, SLICE_UNITS)
    hidden = sum(packed(min(shape.ffn - first, SLICE_UNITS)) for first in slices)
    last_hidden = max(hidden, 4 * packed(d))
    gradients = n * (2 * d + 8) + packed(vocab) + shape.layers * last_hidden
    if not arena.fits(gradients) and arena.fits(packed(widest)):
        arena.internal(packed(widest))
    arena.either(8 * n, 2 * n * d, packed(vocab), last_hidden, *[hidden] * (shape.layers - 1))
    arena.either(*[4 * n * max(widest, vocab)] * (matrix > tile))
    arena.either(4 * n, 4 * shape.vocab, 4 * n, 4 * n)
    a_block = 4 * n, 4 * n, job.batch * attention, 3 * packed(d), *[packed(d)] * 3
    arena.either(*a_block * shape.layers)

    for name, size in shape.tensors.items():
        count = _lanes(size[-1]) * (_lanes(size[0]) if len(size) > 1 else 1)
        arena.psram(count, count, *[4 * count] * (recipe.role(name).optimizer == "adam"))
    arena.either(8 * shape.vocab, 2 * shape.vocab * d)
