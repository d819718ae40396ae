/* These are the fast kernels on Xtensa. They run the loops of xtensa_loops.S on whole blocks of
 * NN_LANES columns, and plain C on the columns that are left. */
#include "kernels.h"

#include <stddef.h>

#if NN_XTENSA_KERNELS

_Static_assert(sizeof(nn_term) == 8 && offsetof(nn_term, row) == 4, "the assembly reads terms");
_Static_assert(offsetof(nn_pair_matmul, pairs) == 4 && offsetof(nn_pair_matmul, b) == 8 &&
                   offsetof(nn_pair_matmul, out_stride) == 12 &&
                   offsetof(nn_pair_matmul, b_stride) == 16 && offsetof(nn_pair_matmul, k) == 20 &&
                   offsetof(nn_pair_matmul, n) == 24 && offsetof(nn_pair_matmul, add) == 28,
               "the assembly reads nn_pair_matmul");

void nn_xtensa_multiply(const nn_pair_matmul *matmul);
void nn_xtensa_combine(nn_real *out, const nn_term *terms, uint32_t count, uint32_t blocks,
                       bool add);
void nn_xtensa_dots(nn_term *terms, uint32_t count, const nn_real *x, uint32_t blocks);
void nn_xtensa_madd_rows(nn_real *out, const nn_real *a, const nn_real *b, const nn_real *c,
                         uint32_t blocks);
void nn_xtensa_interleave_strided(nn_real *pairs, const nn_real *first, const nn_real *second,
                                  uint32_t stride, uint32_t blocks);
void nn_xtensa_interleave_rows(nn_real *pairs, const nn_real *first, const nn_real *second,
                               uint32_t blocks);
void nn_xtensa_interleave_compact(nn_real *pairs, const nn_bfloat16 *first,
                                  const nn_bfloat16 *second, uint32_t blocks);
void nn_xtensa_copy(nn_real *out, const nn_real *in, uint32_t blocks);
void nn_xtensa_copy_compact(nn_real *out, const nn_bfloat16 *in, uint32_t blocks);
void nn_xtensa_accumulate(nn_real *sums, const nn_real *in, uint32_t blocks,
                          nn_real momentum_decay);
void nn_xtensa_accumulate_compact(nn_bfloat16 *sums, const nn_real *in, uint32_t blocks,
                                  nn_real momentum_decay, uint32_t noise, uint32_t noise_step);

uint32_t nn_xtensa_nonzero(nn_term *terms, const nn_real *factors, uint32_t factor_stride,
                           const nn_real *rows, uint32_t row_stride, uint32_t n);

static void multiply(const nn_pair_matmul *p) {
    uint32_t blocks = p->n / NN_LANES;
    if (blocks > 0) nn_xtensa_multiply(p);
    if (p->n % NN_LANES) nn_multiply_edge(p, blocks * NN_LANES);
}

static void combine(nn_real *out, const nn_term *terms, uint32_t count, uint32_t n, bool add) {
    uint32_t blocks = count > 0 ? n / NN_LANES : 0;
    if (blocks > 0) nn_xtensa_combine(out, terms, count, blocks, add);
    if (blocks * NN_LANES < n && (count > 0 || !add))
        nn_combine_edge(out, terms, count, blocks * NN_LANES, n, add);
}

static void dots(nn_term *terms, uint32_t count, const nn_real *x, uint32_t n) {
    uint32_t blocks = n / NN_LANES;
    if (blocks == 0) {
        nn_plain_kernels.dots(terms, count, x, n);
        return;
    }
    nn_xtensa_dots(terms, count, x, blocks);
    for (uint32_t j = blocks * NN_LANES; j < n; j++)
        for (uint32_t i = 0; i < count; i++)
            terms[i].factor = nn_madd(terms[i].row[j], x[j], terms[i].factor);
}

static void madd_rows(nn_real *out, const nn_real *a, const nn_real *b, const nn_real *c,
                      uint32_t n) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_madd_rows(out, a, b, c, blocks);
    if (done < n) nn_plain_kernels.madd_rows(out + done, a + done, b + done, c + done, n - done);
}

static void interleave(nn_real *pairs, const nn_real *first, const nn_real *second, uint32_t stride,
                       uint32_t n) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    if (stride == 1 && ((uintptr_t)first | (uintptr_t)second) % 16 == 0)
        nn_xtensa_interleave_rows(pairs, first, second, blocks);
    else
        nn_xtensa_interleave_strided(pairs, first, second, stride, blocks);
    if (done < n)
        nn_plain_kernels.interleave(pairs + 2 * done, first + done * stride, second + done * stride,
                                    stride, n - done);
}

static void interleave_compact(nn_real *pairs, const nn_bfloat16 *first, const nn_bfloat16 *second,
                               uint32_t n) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_interleave_compact(pairs, first, second, blocks);
    if (done < n)
        nn_plain_kernels.interleave_compact(pairs + 2 * done, first + done, second + done,
                                            n - done);
}

static void copy(nn_real *out, const nn_real *in, uint32_t n) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_copy(out, in, blocks);
    if (done < n) nn_plain_kernels.copy(out + done, in + done, n - done);
}

static void copy_compact(nn_real *out, const nn_bfloat16 *in, uint32_t n) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_copy_compact(out, in, blocks);
    if (done < n) nn_plain_kernels.copy_compact(out + done, in + done, n - done);
}

static void accumulate(nn_real *sums, const nn_real *in, uint32_t n, nn_real momentum_decay) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_accumulate(sums, in, blocks, momentum_decay);
    if (done < n) nn_plain_kernels.accumulate(sums + done, in + done, n - done, momentum_decay);
}

static void accumulate_compact(nn_bfloat16 *sums, const nn_real *in, uint32_t n,
                               nn_real momentum_decay, uint32_t noise, uint32_t noise_step) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_accumulate_compact(sums, in, blocks, momentum_decay, noise, noise_step);
    if (done < n)
        nn_plain_kernels.accumulate_compact(sums + done, in + done, n - done, momentum_decay,
                                            noise + done * noise_step, noise_step);
}

/* The loops of xtensa_blocks.S move `lines` lines of `count` units, where a unit is a float, four
 * floats, or a square of sixteen. Steps lead to the next unit and strides to the next line, in
 * bytes. */
typedef struct {
    nn_real *to;
    const nn_real *from;
    uint32_t to_step, from_step, count, to_stride, from_stride, lines;
} walk;

typedef void walker(const walk *w);
walker nn_xtensa_copy_floats, nn_xtensa_copy_vectors, nn_xtensa_add_floats, nn_xtensa_add_vectors;
void nn_xtensa_transpose_squares(const walk *w, uint32_t to_row_bytes, uint32_t from_row_bytes);

#define FLOAT_BYTES 4u
#define VECTOR_BYTES 16u

static bool is_aligned(const nn_block *b) {
    uintptr_t strides = (b->to_stride | b->from_stride) * FLOAT_BYTES;
    return ((uintptr_t)b->to | (uintptr_t)b->from | strides) % VECTOR_BYTES == 0;
}

/* A line costs about as much as four units, so short rows are walked down their columns. */
static inline void walk_block(walker *loop, const nn_block *b, uint32_t first, uint32_t count,
                              uint32_t unit_bytes) {
    _Alignas(16) const nn_real zeros[NN_LANES] = {0};
    const nn_real *from = b->from ? b->from + first : zeros;
    uint32_t from_unit = b->from ? unit_bytes : 0, to_row = b->to_stride * FLOAT_BYTES;
    uint32_t from_row = b->from ? b->from_stride * FLOAT_BYTES : 0;
    if (count <= 4 && count < b->rows)
        loop(&(walk){b->to + first, from, to_row, from_row, b->rows, unit_bytes, from_unit, count});
    else if (b->rows > 0)
        loop(&(walk){b->to + first, from, unit_bytes, from_unit, count, to_row, from_row, b->rows});
}

static inline void move_block(const nn_block *b, walker *vector_loop, walker *float_loop) {
    uint32_t vectors = is_aligned(b) ? b->columns / NN_LANES : 0, done = vectors * NN_LANES;
    if (vectors > 0) walk_block(vector_loop, b, 0, vectors, VECTOR_BYTES);
    if (done < b->columns) walk_block(float_loop, b, done, b->columns - done, FLOAT_BYTES);
}

static void copy_block(const nn_block *b) {
    move_block(b, nn_xtensa_copy_vectors, nn_xtensa_copy_floats);
}

static void add_block(const nn_block *b) {
    move_block(b, nn_xtensa_add_vectors, nn_xtensa_add_floats);
}

/* Narrow blocks are walked a column at a time, through all of them at once. */
static void move_blocks(const nn_blocks *blocks) {
    nn_block b = blocks->first;
    bool wide = is_aligned(&b) && (blocks->to_step | blocks->from_step | b.columns) % NN_LANES == 0;
    uint32_t unit = wide ? NN_LANES : 1;
    if (b.columns > 4 * unit || blocks->count < 2) {
        for (uint32_t i = 0; i < blocks->count; i++) {
            (blocks->add ? add_block : copy_block)(&b);
            b.to += blocks->to_step, b.from += blocks->from_step;
        }
        return;
    }
    walker *loop = blocks->add ? (wide ? nn_xtensa_add_vectors : nn_xtensa_add_floats)
                               : (wide ? nn_xtensa_copy_vectors : nn_xtensa_copy_floats);
    walk w = {b.to,
              b.from,
              b.to_stride * FLOAT_BYTES,
              b.from_stride * FLOAT_BYTES,
              b.rows,
              blocks->to_step * FLOAT_BYTES,
              blocks->from_step * FLOAT_BYTES,
              blocks->count};
    if (w.count > 0 && w.count < w.lines)
        w = (walk){w.to,    w.from,    w.to_stride, w.from_stride,
                   w.lines, w.to_step, w.from_step, w.count};
    for (; w.to < b.to + b.columns; w.to += unit, w.from += unit) loop(&w);
}

static void transpose_block(const nn_block *b) {
    uint32_t to_row = b->to_stride * FLOAT_BYTES, from_row = b->from_stride * FLOAT_BYTES;
    uint32_t across = b->columns / NN_LANES,
             down = is_aligned(b) && across ? b->rows / NN_LANES : 0;
    uint32_t rows = down * NN_LANES, columns = across * NN_LANES;
    if (rows > 0)
        nn_xtensa_transpose_squares(&(walk){b->to, b->from, NN_LANES * to_row, VECTOR_BYTES, across,
                                            VECTOR_BYTES, NN_LANES * from_row, down},
                                    to_row, from_row);
    if (rows > 0 && columns < b->columns)
        nn_xtensa_copy_floats(&(walk){b->to + columns * b->to_stride, b->from + columns,
                                      FLOAT_BYTES, from_row, rows, to_row, FLOAT_BYTES,
                                      b->columns - columns});
    if (rows < b->rows)
        nn_xtensa_copy_floats(&(walk){b->to + rows, b->from + rows * b->from_stride, to_row,
                                      FLOAT_BYTES, b->columns, FLOAT_BYTES, from_row,
                                      b->rows - rows});
}

_Static_assert(sizeof(nn_grid) == 12 && offsetof(nn_window_sum, b) == 16 &&
                   offsetof(nn_window_sum, height) == 28 && offsetof(nn_window_sum, n) == 36,
               "the assembly reads nn_window_sum");
void nn_xtensa_sum_window(const nn_window_sum *sum);

_Static_assert(offsetof(nn_adam, gradient) == 12, "the assembly reads nn_adam's pointers");
void nn_xtensa_float_adam(const nn_adam *adam, const float *constants, uint32_t blocks,
                          uint32_t *words);

#define FOUR(x) x, x, x, x

static void adam(const nn_adam *a, uint32_t n) {
    const float roots[] = NN_RSQRT_POLYNOMIAL, inverses[] = NN_RECIPROCAL_POLYNOMIAL;
    _Alignas(16) const float constants[] = {
        a->first_rate,
        a->second_rate,
        0,
        0,
        FOUR(roots[0]),
        FOUR(roots[1]),
        FOUR(roots[2]),
        FOUR(roots[3]),
        FOUR(a->epsilon),
        FOUR(a->step_size * inverses[0]),
        FOUR(a->step_size * inverses[1]),
        FOUR(a->step_size * inverses[2]),
    };
    _Alignas(16) uint32_t words[] = {FOUR(NN_RSQRT_GUESS + 1), FOUR(NN_RECIPROCAL_GUESS + 1)};
    uint32_t blocks = n / NN_LANES;
    if (blocks > 0) nn_xtensa_float_adam(a, constants, blocks, words);
    if (n % NN_LANES) nn_adam_edge(a, blocks * NN_LANES, n);
}

_Static_assert(offsetof(nn_curve_table, exp_reduction) == 16 &&
                   offsetof(nn_curve_table, reciprocal) == 160 &&
                   offsetof(nn_curve_table, log_tail) == 240 &&
                   offsetof(nn_curve_table, gelu_slope) == 384,
               "the assembly reads nn_curve_table");
typedef void curve_loop(float *out, const float *in, const float *factors, uint32_t blocks,
                        const nn_curve_table *constants);
curve_loop nn_xtensa_exp, nn_xtensa_sigmoid, nn_xtensa_tanh, nn_xtensa_normal, nn_xtensa_gelu_slope;
void nn_xtensa_gate(float *out, const float *in, const float *gates, uint32_t blocks);

static void curve(nn_curve which, float *out, const float *in, const float *factors, uint32_t n) {
    static curve_loop *const loops[NN_CURVES] = {nn_xtensa_exp, nn_xtensa_sigmoid, nn_xtensa_tanh,
                                                 nn_xtensa_normal, nn_xtensa_gelu_slope};
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    if (blocks > 0) loops[which](out, in, factors, blocks, &nn_curve_constants);
    if (done < n)
        nn_plain_curve(which, out + done, in + done, factors ? factors + done : NULL, n - done);
}

static void rectify(float *out, const float *in, const float *gates, uint32_t n) {
    uint32_t blocks = n / NN_LANES, done = blocks * NN_LANES;
    nn_xtensa_gate(out, in, gates, blocks);
    if (done < n) nn_plain_rectify(out + done, in + done, gates + done, n - done);
}

const nn_kernel_set nn_fast_kernels = {
    .multiply = multiply,
    .combine = combine,
    .dots = dots,
    .madd_rows = madd_rows,
    .nonzero = nn_xtensa_nonzero,
    .interleave = interleave,
    .interleave_compact = interleave_compact,
    .copy = copy,
    .copy_compact = copy_compact,
    .accumulate = accumulate,
    .accumulate_compact = accumulate_compact,
    .copy_block = copy_block,
    .add_block = add_block,
    .transpose_block = transpose_block,
    .move_blocks = move_blocks,
    .sum_window = nn_xtensa_sum_window,
    .adam = adam,
    .curve = curve,
    .rectify = rectify,
};

#endif
