/* These are the fast kernels in portable C. Each works on blocks of four vectors, which stay in
 * registers. What is left over goes to the plain kernel. */
#include "kernels.h"

#include <stddef.h>

#if !NN_XTENSA_KERNELS

/* This uses the vector type of GCC and clang, because the speed of their scalar loops varies
 * threefold with the flags. Xtensa has no float vectors, so there a vector is one number. */
#if defined(__XTENSA__) || defined(__xtensa__)
typedef nn_real vector;
#define VECTOR_MADD nn_madd
#else
typedef nn_real vector
    __attribute__((vector_size(NN_LANES * sizeof(nn_real)), aligned(sizeof(nn_real)), may_alias));
#define VECTOR_MADD(a, b, c) ((a) * (b) + (c))
#endif

#define VECTORS 4u
#define VECTOR (sizeof(vector) / sizeof(nn_real))
#define BLOCK (VECTORS * VECTOR)

#define EACH(j, count) NN_UNROLL(4) for (size_t j = 0; j < (count); j++)
#define INLINE static inline __attribute__((always_inline))

/* These return how many of n elements fill whole blocks, and whole vectors. */
INLINE uint32_t in_blocks(uint32_t n) { return n - n % BLOCK; }
INLINE uint32_t in_vectors(uint32_t n) { return n - n % VECTOR; }

INLINE void multiply_block(const nn_pair_matmul *p, size_t column, size_t vectors) {
    vector *upper_out = (vector *)(p->out + column);
    vector *lower_out = (vector *)(p->out + p->out_stride + column);
    vector upper[VECTORS], lower[VECTORS];
    EACH(j, vectors) upper[j] = p->add ? upper_out[j] : (vector){0};
    EACH(j, vectors) lower[j] = p->add ? lower_out[j] : (vector){0};
    for (size_t i = 0; i < p->k; i++) {
        const vector *b = (const vector *)(p->b + i * p->b_stride + column);
        EACH(j, vectors) upper[j] = VECTOR_MADD(p->pairs[2 * i], b[j], upper[j]);
        EACH(j, vectors) lower[j] = VECTOR_MADD(p->pairs[2 * i + 1], b[j], lower[j]);
    }
    EACH(j, vectors) upper_out[j] = upper[j];
    EACH(j, vectors) lower_out[j] = lower[j];
}

static void multiply(const nn_pair_matmul *matmul) {
    size_t blocks = in_blocks(matmul->n), vectors = in_vectors(matmul->n);
    for (size_t i = 0; i < blocks; i += BLOCK) multiply_block(matmul, i, VECTORS);
    for (size_t i = blocks; i < vectors; i += VECTOR) multiply_block(matmul, i, 1);
    nn_multiply_edge(matmul, in_vectors(matmul->n));
}

INLINE void combine_block(nn_real *out, const nn_term *terms, size_t count, size_t column,
                          size_t vectors, bool add) {
    vector *block = (vector *)(out + column), sums[VECTORS];
    EACH(j, vectors) sums[j] = add ? block[j] : (vector){0};
    for (size_t i = 0; i < count; i++) {
        const vector *row = (const vector *)(terms[i].row + column);
        EACH(j, vectors) sums[j] = VECTOR_MADD(terms[i].factor, row[j], sums[j]);
    }
    EACH(j, vectors) block[j] = sums[j];
}

static void combine(nn_real *out, const nn_term *terms, uint32_t count, uint32_t n, bool add) {
    size_t blocks = in_blocks(n), vectors = in_vectors(n);
    for (size_t i = 0; i < blocks; i += BLOCK) combine_block(out, terms, count, i, VECTORS, add);
    for (size_t i = blocks; i < vectors; i += VECTOR) combine_block(out, terms, count, i, 1, add);
    nn_combine_edge(out, terms, count, in_vectors(n), n, add);
}

static nn_real dot(const nn_real *row, const nn_real *x, uint32_t n) {
    vector sums[VECTORS] = {0};
    size_t blocks = in_blocks(n);
    for (size_t i = 0; i < blocks; i += BLOCK) {
        const vector *a = (const vector *)(row + i), *b = (const vector *)(x + i);
        EACH(j, VECTORS) sums[j] = VECTOR_MADD(a[j], b[j], sums[j]);
    }
    union {
        vector whole;
        nn_real lanes[VECTOR];
    } partial = {(sums[0] + sums[1]) + (sums[2] + sums[3])};
    nn_real sum = 0;
    EACH(j, VECTOR) sum += partial.lanes[j];
    for (size_t i = blocks; i < n; i++) sum = nn_madd(row[i], x[i], sum);
    return sum;
}

static void dots(nn_term *terms, uint32_t count, const nn_real *x, uint32_t n) {
    for (uint32_t i = 0; i < count; i++) terms[i].factor = dot(terms[i].row, x, n);
}

static void madd_rows(nn_real *out, const nn_real *a, const nn_real *b, const nn_real *c,
                      uint32_t n) {
    for (size_t i = n / VECTOR; i > 0; i--, out += VECTOR, a += VECTOR, b += VECTOR, c += VECTOR)
        *(vector *)out = VECTOR_MADD(*(const vector *)a, *(const vector *)b, *(const vector *)c);
    nn_plain_kernels.madd_rows(out, a, b, c, n % VECTOR);
}

/* Half of the factors are zero, in no pattern that a branch predictor could learn. */
static uint32_t nonzero(nn_term *terms, const nn_real *factors, uint32_t factor_stride,
                        const nn_real *rows, uint32_t row_stride, uint32_t n) {
    uint32_t count = 0;
    for (size_t i = 0; i < n; i++) {
        nn_real factor = factors[i * factor_stride];
        terms[count] = (nn_term){factor, rows + i * row_stride};
        count += nn_bits_of((float)factor) != 0;
    }
    return count;
}

static void interleave(nn_real *pairs, const nn_real *first, const nn_real *second, uint32_t stride,
                       uint32_t n) {
    nn_plain_kernels.interleave(pairs, first, second, stride, n);
}

static void interleave_compact(nn_real *pairs, const nn_bfloat16 *first, const nn_bfloat16 *second,
                               uint32_t n) {
    nn_plain_kernels.interleave_compact(pairs, first, second, n);
}

static void copy(nn_real *out, const nn_real *in, uint32_t n) {
    __builtin_memcpy(out, in, n * sizeof(nn_real));
}

static void copy_compact(nn_real *restrict out, const nn_bfloat16 *restrict in, uint32_t n) {
    for (size_t i = n / BLOCK; i > 0; i--, in += BLOCK, out += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) out[j] = nn_widened(in[j]);
    nn_plain_kernels.copy_compact(out, in, n % BLOCK);
}

static void accumulate(nn_real *restrict sums, const nn_real *restrict in, uint32_t n,
                       nn_real momentum_decay) {
    for (size_t i = n / BLOCK; i > 0; i--, in += BLOCK, sums += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) sums[j] = nn_madd(momentum_decay, sums[j], in[j]);
    nn_plain_kernels.accumulate(sums, in, n % BLOCK, momentum_decay);
}

static void accumulate_compact(nn_bfloat16 *restrict sums, const nn_real *restrict in, uint32_t n,
                               nn_real momentum_decay, uint32_t noise, uint32_t noise_step) {
    for (size_t i = n / BLOCK; i > 0; i--, in += BLOCK, sums += BLOCK)
        for (size_t j = 0; j < BLOCK; j++, noise += noise_step)
            sums[j] = nn_rounded(nn_madd(momentum_decay, nn_widened(sums[j]), in[j]), noise);
    nn_plain_kernels.accumulate_compact(sums, in, n % BLOCK, momentum_decay, noise, noise_step);
}

/* Compilers turn these plain kernels into vector code by themselves. */
static void copy_block(const nn_block *block) { nn_plain_kernels.copy_block(block); }
static void move_blocks(const nn_blocks *blocks) { nn_plain_kernels.move_blocks(blocks); }
static void add_block(const nn_block *block) { nn_plain_kernels.add_block(block); }
static void adam(const nn_adam *a, uint32_t n) { nn_plain_kernels.adam(a, n); }

static void transpose_block(const nn_block *block) {
    nn_block b = *block;
    for (size_t n = b.rows / VECTOR; n > 0; n--, b.to += VECTOR, b.from += VECTOR * b.from_stride) {
        for (size_t j = 0; j < b.columns; j++) {
            union {
                vector whole;
                nn_real lanes[VECTOR];
            } column;
            EACH(i, VECTOR) column.lanes[i] = b.from[i * b.from_stride + j];
            *(vector *)(b.to + j * b.to_stride) = column.whole;
        }
    }
    b.rows %= VECTOR;
    nn_plain_kernels.transpose_block(&b);
}

INLINE void sum_window_block(const nn_window_sum *s, size_t column, size_t vectors) {
    vector *out = (vector *)(s->out + column), sums[VECTORS];
    EACH(v, vectors) sums[v] = out[v];
    for (uint32_t i = 0; i < s->height; i++) {
        for (uint32_t j = 0; j < s->width; j++) {
            const vector *a = (const vector *)(nn_grid_row(&s->a, i, j) + column);
            const vector *b = (const vector *)(nn_grid_row(&s->b, i, j) + column);
            EACH(v, vectors) sums[v] = VECTOR_MADD(a[v], b[v], sums[v]);
        }
    }
    EACH(v, vectors) out[v] = sums[v];
}

static void sum_window(const nn_window_sum *sum) {
    size_t blocks = in_blocks(sum->n);
    for (size_t i = 0; i < blocks; i += BLOCK) sum_window_block(sum, i, VECTORS);
    for (size_t i = blocks; i < sum->n; i += VECTOR) sum_window_block(sum, i, 1);
}

const nn_kernel_set nn_fast_kernels = {
    .multiply = multiply,
    .combine = combine,
    .dots = dots,
    .madd_rows = madd_rows,
    .nonzero = nonzero,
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
    .sum_window = sum_window,
    .adam = adam,
    .curve = nn_plain_curve,
    .rectify = nn_plain_rectify,
};

#endif
