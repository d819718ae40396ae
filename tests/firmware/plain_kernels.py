"""Every kernel in Python, written from the comments of its header, and in the header's order.

Integers have no width here, and floats are doubles until they are stored. A kernel that
approximates a function within a millionth or so is replaced by that function."""

import ctypes
import math
from ctypes import POINTER, c_bool, c_float, c_int16, c_int32, c_int64, c_uint32, c_void_p
from itertools import product

import numpy as np

from hil.learners.text.reference.int8 import optimizers, scalars
from hil.oracle import draws

Size, Float = c_uint32, c_float
Floats, Sums, Words = POINTER(c_float), POINTER(c_int32), POINTER(c_uint32)
Int8s, Bytes = POINTER(ctypes.c_int8), POINTER(ctypes.c_uint8)
Int16s, Halves = POINTER(c_int16), POINTER(ctypes.c_uint16)
WEIGHT_OFFSET = 98304 + 128


def structure(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


Terms = POINTER(structure((Float, "factor"), (Floats, "row")))
PairMatmul = structure((Floats, "out pairs b"), (Size, "out_stride b_stride k n add"))
Block = structure((Floats, "to source"), (Size, "to_stride source_stride rows columns"))
Blocks = structure((Block, "first"), (Size, "count to_step source_step"), (c_bool, "add"))
Grid = structure((Floats, "at"), (c_int32, "down across"))
WindowSum = structure((Floats, "out"), (Grid, "a b"), (Size, "height width n"))
Adam = structure((Floats, "w m v g"), (Float, "first_rate second_rate step_size epsilon"))
Matmul = structure((Sums, "out"), (Int8s, "a b"), (Size, "out_stride a_stride b_stride m n k"))
Update = structure(
    (Int8s, "high"), (Bytes, "low"), (Int16s, "g"), (Size, "n shift"), (c_int16, "factor decay")
)
Int4Rows = structure(
    (Sums, "out"), (Bytes, "rows"), (Int8s, "multipliers x"), (Size, "count blocks groups shift")
)


def put(out, values, first=0):
    for i, value in enumerate(list(values)):
        out[first + i] = value


def after(floats, count):
    return ctypes.cast(ctypes.addressof(floats.contents) + 4 * count, Floats)


def single(x):
    return c_float(x).value


def bits(x):
    return c_int32.from_buffer(c_float(x)).value


def widened(half):
    return c_float.from_buffer(c_uint32(half << 16)).value


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def clamp(x, least=-(2**15), most=2**15 - 1):
    return min(max(x, least), most)


def shifted(x, shift):
    """Divides by 2^shift, and rounds to nearest, with halves upwards."""
    return (2 * x + 2**shift) // 2 ** (shift + 1)


def fours(n):
    return range(4 * math.ceil(n / 4))


def put_with_peak(out, values):
    put(out, values)
    return max(map(abs, values))


def put_with_sum(out, values):
    """Sums as the row kernels do, in four lanes."""
    put(out, values)
    a, b, c, d = np.cumsum(np.float32(values).reshape(-1, 4), axis=0)[-1]
    return (a + b) + (c + d)


def move(block, add, to=0, source=0):
    for i, j in product(range(block.rows), range(block.columns)):
        value = block.source[source + i * block.source_stride + j] if block.source else 0
        at = to + i * block.to_stride + j
        block.to[at] = block.to[at] + value if add else value


def update_moments(a, i):
    a.m[i] += a.first_rate * (a.g[i] - a.m[i])
    a.v[i] += a.second_rate * (a.g[i] ** 2 - a.v[i])


def normal(x):
    return math.erfc(-x / math.sqrt(2)) / 2


CURVES = (
    math.exp,
    lambda x: 1 / (1 + math.exp(-x)),
    math.tanh,
    normal,
    lambda x: normal(x) + x * math.exp(-x * x / 2) / math.sqrt(2 * math.pi),
)


class FloatKernels:
    """nn/kernels.h"""

    def multiply(matmul: POINTER(PairMatmul)):
        p = matmul[0]
        for row, j in product(range(2), range(p.n)):
            total = dot(p.pairs[row : 2 * p.k : 2], p.b[j : p.k * p.b_stride : p.b_stride])
            at = row * p.out_stride + j
            p.out[at] = p.out[at] + total if p.add else total

    def combine(out: Floats, terms: Terms, count: Size, n: Size, add: c_bool):
        for j in range(n):
            total = sum(term.factor * term.row[j] for term in terms[:count])
            out[j] = out[j] + total if add else total

    def dots(terms: Terms, count: Size, x: Floats, n: Size):
        for i in range(count):
            terms[i].factor = dot(terms[i].row[:n], x[:n])

    def madd_rows(out: Floats, a: Floats, b: Floats, c: Floats, n: Size):
        put(out, (a[i] * b[i] + c[i] for i in range(n)))

    def nonzero(
        terms: Terms, factors: Floats, step: Size, rows: Floats, stride: Size, n: Size
    ) -> Size:
        listed = [i for i in range(n) if bits(factors[i * step])]
        for at, i in enumerate(listed):
            terms[at].factor, terms[at].row = factors[i * step], after(rows, i * stride)
        return len(listed)

    def interleave(pairs: Floats, first: Floats, second: Floats, stride: Size, n: Size):
        put(pairs, (row[i * stride] for i in range(n) for row in (first, second)))

    def interleave_compact(pairs: Floats, first: Halves, second: Halves, n: Size):
        put(pairs, (widened(row[i]) for i in range(n) for row in (first, second)))

    def copy(out: Floats, x: Floats, n: Size):
        put(out, x[:n])

    def copy_compact(out: Floats, x: Halves, n: Size):
        put(out, map(widened, x[:n]))

    def accumulate(sums: Floats, x: Floats, n: Size, decay: Float):
        put(sums, (decay * sums[i] + x[i] for i in range(n)))

    def accumulate_compact(sums: Halves, x: Floats, n: Size, decay: Float, noise: Size, step: Size):
        for i in range(n):
            dither = (noise + i * step) % 2**32 >> 16
            sums[i] = bits(decay * widened(sums[i]) + x[i]) + dither >> 16

    def copy_block(block: POINTER(Block)):
        move(block[0], add=False)

    def add_block(block: POINTER(Block)):
        move(block[0], add=True)

    def transpose_block(block: POINTER(Block)):
        b = block[0]
        for i, j in product(range(b.rows), range(b.columns)):
            b.to[j * b.to_stride + i] = b.source[i * b.source_stride + j]

    def move_blocks(blocks: POINTER(Blocks)):
        b = blocks[0]
        for i in range(b.count):
            move(b.first, b.add, i * b.to_step, i * b.source_step)

    def sum_window(window: POINTER(WindowSum)):
        s = window[0]
        for i, j, at in product(range(s.height), range(s.width), range(s.n)):
            s.out[at] += math.prod(g.at[i * g.down + j * g.across + at] for g in (s.a, s.b))

    def adam(adam: POINTER(Adam), n: Size):
        a = adam[0]
        for i in range(n):
            update_moments(a, i)
            a.w[i] -= a.step_size * a.m[i] / (math.sqrt(a.v[i]) + a.epsilon)

    def curve(curve: Size, out: Floats, x: Floats, factors: Floats, n: Size):
        put(out, (CURVES[curve](x[i]) * (factors[i] if factors else 1) for i in range(n)))

    def rectify(out: Floats, x: Floats, gates: Floats, n: Size):
        put(out, (0 if gates[i] <= 0 else x[i] for i in range(n)))


class Int8Kernels:
    """nn/int8_kernels.h"""

    def matmul(matmul: POINTER(Matmul)):
        p = matmul[0]
        for i in range(p.m):
            a = p.a[i * p.a_stride : i * p.a_stride + p.k]
            rows = (p.b[j * p.b_stride : j * p.b_stride + p.k] for j in range(p.n))
            put(p.out, (dot(a, row) for row in rows), i * p.out_stride)

    def matvec(out: Sums, b: Int8s, stride: Size, n: Size, a: Int8s, k: Size):
        put(out, (dot(a[:k], b[j * stride : j * stride + k]) for j in range(n)))

    def transpose(out: Int8s, out_stride: Size, x: Int8s, stride: Size, rows: Size, columns: Size):
        for j in range(columns):
            put(out, x[j : rows * stride : stride], j * out_stride)

    def copy(out: c_void_p, x: c_void_p, n: Size):
        ctypes.memmove(out, x, n)

    def gate(gates: Int8s, values: Int8s, n: Size):
        put(gates, (values[i] if gates[i] > 0 else 0 for i in range(n)))

    def requantize(out: Int16s, x: Sums, n: Size, squares: POINTER(c_int64)) -> Size:
        peak = max(map(abs, x[:n]))
        put(out, (each * 2**14 // 2 ** peak.bit_length() for each in x[:n]))
        squares[0] = dot(out[:n], out[:n])
        return peak

    def axpby(
        out: Int16s, a: Int16s, fa: c_int16, b: Int16s, fb: c_int16, n: Size, shift: Size
    ) -> Size:
        return put_with_peak(out, [clamp(shifted(a[i] * fa + b[i] * fb, shift)) for i in range(n)])

    def multiply(out: Int16s, a: Int16s, b: Int16s, n: Size, shift: Size) -> Size:
        return put_with_peak(out, [clamp(shifted(a[i] * b[i], shift)) for i in range(n)])

    def dot(a: Int16s, b: Int16s, n: Size) -> c_int64:
        return dot(a[:n], b[:n])

    def pack(out: Int8s, x: Int16s, n: Size, shift: Size, least: c_int32):
        put(out, (clamp(clamp(each + 2**shift // 2) >> shift, least, 127) for each in x[:n]))

    def widen(out: Int16s, high: Int8s, low: Bytes, n: Size):
        put(out, (max(256 * high[i] + (low[i] - 128 if low else 0), -32767) for i in range(n)))

    def scale_rows(rows: Int8s, stride: Size, count: Size, factors: Int8s, n: Size):
        for r, i in product(range(count), range(n)):
            rows[r * stride + i] = shifted(rows[r * stride + i] * factors[i], 7)

    def update(update: POINTER(Update)):
        u = update[0]
        for i in range(u.n):
            w = 256 * u.high[i] + u.low[i]
            w += clamp(shifted(u.factor * u.g[i] - u.decay * w, u.shift))
            u.high[i], u.low[i] = divmod(clamp(w, -127 * 256), 256)

    def adam(gradient: Int16s, moments: Words, n: Size, scale: Float):
        g, packed = np.float32(gradient[:n]) * np.float32(scale), np.int64(moments[:n])
        first, second = np.float32([0.8, 0.99])
        mean = first * optimizers.mean_of(packed) + (1 - first) * g
        square = second * scalars.float_of(packed % 2**18 << 13) + (1 - second) * g * g
        put(moments, optimizers.moments_of(mean, square).tolist())
        put(gradient, scalars.nearest(mean * scalars.rough_rsqrt(square) * 4096).tolist())

    def find_dropped(indices: Halves, counter: Size, n: Size, threshold: Size) -> Size:
        dropped = np.flatnonzero(draws.draw(np.uint32([counter]), range(n)) < threshold)
        put(indices, dropped.tolist())
        return len(dropped)

    def dequantize(out: Floats, sums: Sums, scales: Floats, multiplier: Float, n: Size):
        put(out, (single(sums[i] * scales[i]) * multiplier for i in fours(n)))

    def scale_floats(out: Floats, x: Floats, multiplier: Float, n: Size):
        put(out, (x[i] * multiplier for i in fours(n)))

    def exponentiate(x: Floats, n: Size, top: Floats) -> Float:
        top[0] = max(x[:n])
        powers = scalars.exp2(np.float32(x[:n]) - np.float32(top[0]))
        put(x, (powers[i] if i < n else 0 for i in fours(n)))
        return scalars.in_order(powers).item()

    def softmax_gradient(copy: Floats, x: Floats, weights: Floats, n: Size):
        w = np.float32(weights[:n])
        kept = np.where(w > 0, np.float32(x[:n]), 0)
        gradient = (kept - scalars.in_order(kept * w)) * abs(w)
        for out in (x, copy):
            put(out, (gradient[i] if i < n else 0 for i in fours(n)))

    def scale_columns(rows: Floats, stride: Size, count: Size, scales: Floats, n: Size) -> Float:
        places = [(r * stride + i, scales[i]) for r, i in product(range(count), fours(n))]
        for at, scale in places:
            rows[at] *= scale
        return max(abs(rows[at]) for at, _ in places)

    def round_rows(out: Int8s, rows: Floats, stride: Size, count: Size, multiplier: Float, n: Size):
        for r, i in product(range(count), fours(n)):
            out[r * stride + i] = round(single(rows[r * stride + i] * multiplier))

    def peak_of_floats(x: Floats, n: Size) -> Size:
        return bits(max(abs(x[i]) for i in fours(n)))

    def dequantize_biased(
        out: Floats, sums: Sums, scales: Floats, biases: Floats, multiplier: Float, n: Size
    ):
        put(out, (sums[i] * scales[i] * multiplier + biases[i] for i in fours(n)))

    def rectify(x: Floats, n: Size):
        put(x, (0 if bits(x[i]) < 0 else x[i] for i in fours(n)))

    def scale_sums(x: Floats, sums: Sums, scale: Float, n: Size, add: Size):
        put(x, (sums[i] * scale + (x[i] if add else 0) for i in fours(n)))

    def shift_and_scale(x: Floats, before: Float, factor: Float, offset: Float, n: Size):
        put(x, ((x[i] + before) * factor + offset for i in fours(n)))

    def quick_adam(adam: POINTER(Adam), n: Size):
        a = adam[0]
        for i in fours(n):
            update_moments(a, i)
            square = a.v[i] + a.epsilon**2
            guess = scalars.rough_rsqrt(square).item()
            a.w[i] -= a.step_size * a.m[i] * 0.50044 * guess * (3 - square * guess**2)

    def widen_bfloat16(out: Words, x: Halves, n: Size):
        put(out, (half << 16 for half in x[:n]))

    def narrow_bfloat16(out: Halves, x: Sums, dither: Size, n: Size):
        put(out, (min(word + dither, 2**31 - 1) >> 16 for word in x[:n]))

    def join_weights(out: Floats, high: Int8s, low: Bytes, n: Size):
        put(out, (256 * high[i] + low[i] - 128 + WEIGHT_OFFSET for i in range(n)))

    def split_weights(high: Int8s, low: Bytes, x: Floats, dither: Size, n: Size) -> Size:
        in_128ths = [bits(each) - bits(WEIGHT_OFFSET) for each in x[:n]]
        for i, weight in enumerate(in_128ths):
            high[i], low[i] = divmod((weight + dither) // 128 + 128, 256)
        return max(map(abs, in_128ths))


class RowKernels:
    """learners/llama/row_kernels.h"""

    def int4_product(rows: POINTER(Int4Rows)):
        p = rows[0]
        put(p.out, [0] * p.count)
        for r, block in product(range(p.count), range(p.blocks)):
            first = 16 * (r * p.blocks + block)
            nibbles = [byte >> by & 15 for by in (0, 4) for byte in p.rows[first : first + 16]]
            weights = [nibble - 16 * (nibble > 7) for nibble in nibbles]
            multiplier = p.multipliers[r * p.groups + block // 2**p.shift]
            p.out[r] += multiplier * dot(weights, p.x[32 * block : 32 * block + 32])

    def mix(
        out: Int16s,
        rows: Int8s,
        stride: Size,
        weights: Int16s,
        count: Size,
        half: Size,
        last: Int8s,
    ):
        for i, at in enumerate(range(8 * half, 8 * half + 8)):
            column = rows[at : (count - 8) * stride : stride] + last[at : 8 * stride : stride]
            out[i] = 256 * dot(weights[:count], column) // 2**15

    def rescale(out: Floats, sums: Sums, scales: Floats, factor: Float, n: Size):
        put(out, (single(sums[i]) * single(scales[i] * factor) for i in range(n)))

    def to_int8(out: Int8s, x: Floats, factor: Float, n: Size):
        put(out, (round(each * factor) for each in x[:n]))

    def to_int16(out: Int16s, x: Floats, factor: Float, n: Size):
        put(out, (round(each * factor) for each in x[:n]))

    def largest(x: Floats, mask: Size, n: Size) -> Float:
        return max(x[:n] if mask >> 31 else map(abs, x[:n]))

    def multiply(out: Floats, a: Floats, b: Floats, n: Size) -> Float:
        return put_with_sum(out, [a[i] * b[i] for i in range(n)])

    def affine(out: Floats, x: Floats, factor: Float, offset: Float, n: Size) -> Float:
        return put_with_sum(out, [each * factor + offset for each in x[:n]])

    def exp2(out: Floats, x: Floats, offset: Float, factor: Float, n: Size) -> Float:
        powers = [single(single(each - offset) * factor) for each in x[:n]]
        return put_with_sum(out, [2 ** min(p, 100 + p % 1) * (p >= -126) for p in powers])

    def gate(out: Floats, a: Floats, b: Floats, e: Floats, n: Size):
        put(out, (a[i] * b[i] / (1 + e[i]) for i in range(n)))


def function_pointers(kernels):
    """Returns a C function for each of a class's kernels, typed as its annotations say."""
    pointers = []
    for kernel in filter(callable, vars(kernels).values()):
        types = dict(kernel.__annotations__)
        pointers.append(ctypes.CFUNCTYPE(types.pop("return", None), *types.values())(kernel))
    return pointers
