/* The fast kernels in portable C. Each works on blocks of a fixed size, which a compiler keeps in
 * registers, and vectorises where it can. What is left over goes to the plain kernel. */
#include "kernels.h"

#include <stddef.h>

#ifndef XTENSA_KERNELS

#if defined(__XTENSA__) || defined(__xtensa__)
#define BLOCK 4u /* sixteen scalar registers */
#else
#define BLOCK 16u /* sixteen registers of four lanes, or more */
#endif

#define EACH(j, width) UNROLL(16) for (size_t j = 0; j < (width); j++)
#define INLINE static inline __attribute__((always_inline))

INLINE void multiply_block(const pair_product *p, size_t column, size_t width) {
    real *upper_out = p->out + column, *lower_out = upper_out + p->out_stride;
    real upper[BLOCK] = {0}, lower[BLOCK] = {0};
    if (p->add) {
        EACH(j, width) upper[j] = upper_out[j];
        EACH(j, width) lower[j] = lower_out[j];
    }
    for (size_t i = 0; i < p->k; i++) {
        const real *b = p->b + i * p->b_stride + column;
        EACH(j, width) upper[j] = madd(p->pairs[2 * i], b[j], upper[j]);
        EACH(j, width) lower[j] = madd(p->pairs[2 * i + 1], b[j], lower[j]);
    }
    EACH(j, width) upper_out[j] = upper[j];
    EACH(j, width) lower_out[j] = lower[j];
}

static void multiply(const pair_product *product) {
    uint32_t column = 0;
    for (; column + BLOCK <= product->n; column += BLOCK) multiply_block(product, column, BLOCK);
    for (; column + LANES <= product->n; column += LANES) multiply_block(product, column, LANES);
    multiply_edge(product, column);
}

INLINE void combine_block(real *out, const term *terms, size_t count, size_t column, size_t width,
                          bool add) {
    real sums[BLOCK] = {0};
    if (add) EACH(j, width) sums[j] = out[column + j];
    for (size_t i = 0; i < count; i++) {
        const real *row = terms[i].row + column;
        EACH(j, width) sums[j] = madd(terms[i].factor, row[j], sums[j]);
    }
    EACH(j, width) out[column + j] = sums[j];
}

static void combine(real *out, const term *terms, uint32_t count, uint32_t n, bool add) {
    uint32_t column = 0;
    for (; column + BLOCK <= n; column += BLOCK)
        combine_block(out, terms, count, column, BLOCK, add);
    for (; column + LANES <= n; column += LANES)
        combine_block(out, terms, count, column, LANES, add);
    for (; column < n; column++) combine_block(out, terms, count, column, 1, add);
}

static real dot(const real *row, const real *x, size_t n) {
    real sums[BLOCK] = {0}, sum = 0;
    size_t i = 0;
    for (; i + BLOCK <= n; i += BLOCK) EACH(j, BLOCK) sums[j] = madd(row[i + j], x[i + j], sums[j]);
    for (; i < n; i++) sum = madd(row[i], x[i], sum);
    for (size_t j = 0; j < BLOCK; j++) sum += sums[j];
    return sum;
}

static void dots(term *terms, uint32_t count, const real *x, uint32_t n) {
    for (uint32_t i = 0; i < count; i++) terms[i].factor = dot(terms[i].row, x, n);
}

static void madd_rows(real *out, const real *a, const real *b, const real *c, uint32_t n) {
    for (; n >= BLOCK; n -= BLOCK, out += BLOCK, a += BLOCK, b += BLOCK, c += BLOCK) {
        real block[BLOCK];
        EACH(j, BLOCK) block[j] = madd(a[j], b[j], c[j]);
        EACH(j, BLOCK) out[j] = block[j];
    }
    plain_kernels.madd_rows(out, a, b, c, n);
}

/* Half of the factors are zero, in no pattern that a branch predictor could learn. */
static uint32_t nonzero(term *terms, const real *factors, uint32_t factor_stride, const real *rows,
                        uint32_t row_stride, uint32_t n) {
    uint32_t count = 0;
    for (size_t i = 0; i < n; i++) {
        real factor = factors[i * factor_stride];
        terms[count] = (term){factor, rows + i * row_stride};
        count += bits_of((float)factor) != 0;
    }
    return count;
}

static void interleave(real *pairs, const real *first, const real *second, uint32_t stride,
                       uint32_t n) {
    plain_kernels.interleave(pairs, first, second, stride, n);
}

static void interleave_compact(real *pairs, const bfloat16 *first, const bfloat16 *second,
                               uint32_t n) {
    plain_kernels.interleave_compact(pairs, first, second, n);
}

static void copy(real *out, const real *in, uint32_t n) {
    __builtin_memcpy(out, in, n * sizeof(real));
}

static void copy_compact(real *restrict out, const bfloat16 *restrict in, uint32_t n) {
    for (; n >= BLOCK; n -= BLOCK, in += BLOCK, out += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) out[j] = widened(in[j]);
    plain_kernels.copy_compact(out, in, n);
}

static void accumulate(real *restrict sums, const real *restrict in, uint32_t n, real keep) {
    for (; n >= BLOCK; n -= BLOCK, in += BLOCK, sums += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) sums[j] = madd(keep, sums[j], in[j]);
    plain_kernels.accumulate(sums, in, n, keep);
}

static void accumulate_compact(bfloat16 *restrict sums, const real *restrict in, uint32_t n,
                               real keep, uint32_t noise, uint32_t noise_step) {
    for (; n >= BLOCK; n -= BLOCK, in += BLOCK, sums += BLOCK)
        for (size_t j = 0; j < BLOCK; j++, noise += noise_step)
            sums[j] = rounded(madd(keep, widened(sums[j]), in[j]), noise);
    plain_kernels.accumulate_compact(sums, in, n, keep, noise, noise_step);
}

const kernel_set fast_kernels = {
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
};

wide_tally kernels_wide_tally(void) { return (wide_tally){0, 0}; }

#endif
