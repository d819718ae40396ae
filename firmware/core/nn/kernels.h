/* These are the float inner loops. Three sets do the same jobs: plain C, which is the reference;
 * blocked C; and Xtensa assembly. Sizes may be anything from 1, and strides count elements.
 *
 * A row of reals starts on a 16-byte boundary and a row of bfloat16 on an 8-byte one, unless it is
 * shorter than NN_LANES or is said to be unaligned. */
#ifndef NN_KERNELS_H
#define NN_KERNELS_H

#include "maths.h"

#define NN_LANES 4u /* the floats in one wide load */

typedef struct {
    nn_real factor;
    const nn_real *row;
} nn_term;

/* This dense matmul computes out[2][n] = a[2][k] b[k][n], where a is given as pairs[k][2]. */
typedef struct {
    nn_real *out;
    const nn_real *pairs, *b;
    uint32_t out_stride, b_stride, k, n;
    uint32_t add; /* 1 adds to out, 0 replaces it */
} nn_pair_matmul;

/* This is a block of `rows` by `columns` elements at `from`, and its destination. Both may be
 * unaligned. A `from_stride` of 0 repeats one row. */
typedef struct {
    nn_real *to;
    const nn_real *from;
    uint32_t to_stride, from_stride, rows, columns;
} nn_block;

/* These are `count` blocks like the first, each these many elements after the last. */
typedef struct {
    nn_block first;
    uint32_t count, to_step, from_step;
    bool add; /* whether they are added to their destinations, or copied there */
} nn_blocks;

/* This names the rows of a two-dimensional window. Row (i, j) starts at `at` + i * `down` +
 * j * `across`. */
typedef struct {
    const nn_real *at;
    int32_t down, across;
} nn_grid;

static inline const nn_real *nn_grid_row(const nn_grid *grid, uint32_t i, uint32_t j) {
    return grid->at + ((int32_t)i * grid->down + (int32_t)j * grid->across);
}

/* out[0..n) += the sum of a(i, j)[0..n) * b(i, j)[0..n), element by element, over i < height and
 * j < width. Here n is a multiple of NN_LANES. */
typedef struct {
    nn_real *out;
    nn_grid a, b;
    uint32_t height, width, n;
} nn_window_sum;

/* Adam's kernel computes m += first_rate (g - m), v += second_rate (g g - v), and then
 * w -= step_size m / (sqrt(v) + epsilon). */
typedef struct {
    float *weights, *first_moments, *second_moments;
    const float *gradient;
    float first_rate, second_rate, step_size, epsilon;
} nn_adam;

/* The chip divides in about 70 cycles, and takes a root in 140. So Adam's kernel makes a guess y
 * from a number's bits, and multiplies it by a polynomial in x y y for 1 / sqrt(x), or in x y for
 * 1 / x. These are minimax polynomials, highest power first, and the step is then within three
 * millionths of the exact one. */
#define NN_RSQRT_GUESS 0x5F200000u
#define NN_RSQRT_POLYNOMIAL {-0.694117277f, 2.32258751f, -3.08219458f, 2.45272125f}
#define NN_RECIPROCAL_GUESS 0x7EB504F3u
#define NN_RECIPROCAL_POLYNOMIAL {2.70400663f, -5.82305186f, 4.17972853f}

/* These curves err by under 4e-7, which for the first three is relative. They pass a NaN on. */
typedef enum {
    NN_CURVE_EXP, /* for x up to 88 */
    NN_CURVE_SIGMOID,
    NN_CURVE_TANH,
    NN_CURVE_NORMAL, /* the standard normal distribution's integral up to x */
    NN_CURVE_GELU_SLOPE,
    NN_CURVES,
} nn_curve;

typedef struct {
    float limits[NN_LANES], exp_reduction[NN_LANES], rounder[2 * NN_LANES];
    float exp_series[6 * NN_LANES];  /* (exp(x) - 1) / x */
    float reciprocal[5 * NN_LANES];  /* 1 / (1 + x) */
    float log_tail[9 * NN_LANES];    /* the logarithm of the normal distribution's tail beyond x */
    float gelu_slope[11 * NN_LANES]; /* GELU's slope at -x, over exp(-x^2 / 2) */
} nn_curve_table;

extern const nn_curve_table nn_curve_constants;

typedef struct {
    void (*multiply)(const nn_pair_matmul *matmul);

    /* out[0..n) = the sum of factor * row over the terms, of which there may be none. */
    void (*combine)(nn_real *out, const nn_term *terms, uint32_t count, uint32_t n, bool add);

    /* Sets each term's factor to the dot product of its row with x[0..n). */
    void (*dots)(nn_term *terms, uint32_t count, const nn_real *x, uint32_t n);

    /* out[i] = a[i] * b[i] + c[i]. out may be any of the three. */
    void (*madd_rows)(nn_real *out, const nn_real *a, const nn_real *b, const nn_real *c,
                      uint32_t n);

    /* Lists {factors[i * factor_stride], rows + i * row_stride} for i < n, leaving out factors of
     * +0, and returns how many it listed. The factors may be unaligned. */
    uint32_t (*nonzero)(nn_term *terms, const nn_real *factors, uint32_t factor_stride,
                        const nn_real *rows, uint32_t row_stride, uint32_t n);

    /* pairs[i] = {first[i * stride], second[i * stride]}, from unaligned sources. */
    void (*interleave)(nn_real *pairs, const nn_real *first, const nn_real *second, uint32_t stride,
                       uint32_t n);
    void (*interleave_compact)(nn_real *pairs, const nn_bfloat16 *first, const nn_bfloat16 *second,
                               uint32_t n);

    void (*copy)(nn_real *out, const nn_real *in, uint32_t n);
    void (*copy_compact)(nn_real *out, const nn_bfloat16 *in, uint32_t n);

    /* sums[i] = momentum_decay * sums[i] + in[i]; the compact one rounds with noise + i *
     * noise_step. */
    void (*accumulate)(nn_real *sums, const nn_real *in, uint32_t n, nn_real momentum_decay);
    void (*accumulate_compact)(nn_bfloat16 *sums, const nn_real *in, uint32_t n,
                               nn_real momentum_decay, uint32_t noise, uint32_t noise_step);

    /* A NULL `from` makes copy_block write zeros. transpose_block writes `columns` rows. */
    void (*copy_block)(const nn_block *block);
    void (*add_block)(const nn_block *block);
    void (*transpose_block)(const nn_block *block);
    void (*move_blocks)(const nn_blocks *blocks);

    void (*sum_window)(const nn_window_sum *sum);
    void (*adam)(const nn_adam *adam, uint32_t n);

    /* out[i] = curve(in[i]) * factors[i]. The factors may be NULL, and any of the three unaligned.
     * In both of these, `out` may be an operand. */
    void (*curve)(nn_curve curve, float *out, const float *in, const float *factors, uint32_t n);
    /* out[i] = gates[i] <= 0 ? 0 : in[i], which is a ReLU or its gradient. */
    void (*rectify)(float *out, const float *in, const float *gates, uint32_t n);
} nn_kernel_set;

extern const nn_kernel_set nn_plain_kernels;
/* These are the assembly kernels with NN_XTENSA_KERNELS, and otherwise blocked C. */
extern const nn_kernel_set nn_fast_kernels;

/* Returns the fast kernels, or the plain ones if nn_kernels_boot() found a mismatch. */
const nn_kernel_set *nn_trusted_kernels(void);

/* These compute the columns from `first` on in plain C, which is the edge that a fast kernel
 * leaves. */
void nn_multiply_edge(const nn_pair_matmul *matmul, uint32_t first);
void nn_combine_edge(nn_real *out, const nn_term *terms, uint32_t count, uint32_t first, uint32_t n,
                     bool add);
void nn_adam_edge(const nn_adam *adam, uint32_t first, uint32_t n);

void nn_plain_curve(nn_curve curve, float *out, const float *in, const float *factors, uint32_t n);
void nn_plain_rectify(float *out, const float *in, const float *gates, uint32_t n);

#endif
