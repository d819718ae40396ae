/* The inner loops that generation adds to those of nn/. The plain set defines them, and the fast
 * set gives the same bits: with NN_XTENSA_KERNELS it is row_loops.S, and otherwise the plain set.
 *
 * Rows start on a 16-byte boundary, n is a multiple of 4 from 4, and `out` may be any input. A sum
 * is of four running sums, one for each lane. */
#ifndef LLAMA_ROW_KERNELS_H
#define LLAMA_ROW_KERNELS_H

#include "nn/selftest.h"

#define INT4_LANES 32u /* the weights in 16 bytes: first the low nibbles, then the high */
#define MIX_LANES 8u   /* the columns that `mix` gives, and the rows that it takes at a time */
#define MIX_SHIFT 15u
#define SIGNED_BITS 0xFFFFFFFFu
#define MAGNITUDE_BITS 0x7FFFFFFFu

/* These may alias floats, because kernels write their results over their inputs. */
typedef int16_t __attribute__((may_alias)) mix_weight;
typedef int32_t __attribute__((may_alias)) row_sum;

/* out[r] = the sum over groups of multipliers[r][group] times the group's dot product with x. A
 * group is 2^group_shift blocks of INT4_LANES. Exact for rows of up to 16,384 weights. */
typedef struct {
    int32_t *out;
    const uint8_t *rows;
    const int8_t *multipliers, *x;
    uint32_t count, blocks, groups, group_shift;
} int4_rows;

typedef struct {
    void (*int4_product)(const int4_rows *p);

    /* out[i] = 256 sum_t weights[t] rows[t][8 half + i] / 2^MIX_SHIFT, rounded down, for i < 8. The
     * count is a multiple of MIX_LANES, and the weights sum to less than 2^MIX_SHIFT. The last
     * MIX_LANES rows are at `last_rows`. */
    void (*mix)(int16_t *out, const int8_t *rows, uint32_t stride, const mix_weight *weights,
                uint32_t count, uint32_t half, const int8_t *last_rows);

    /* out = sums * (scales * factor) */
    void (*rescale)(float *out, const row_sum *sums, const float *scales, float factor, uint32_t n);

    /* out = in * factor, rounded to nearest, which must fit. */
    void (*to_int8)(int8_t *out, const float *in, float factor, uint32_t n);
    void (*to_int16)(mix_weight *out, const float *in, float factor, uint32_t n);

    /* With SIGNED_BITS, the largest; with MAGNITUDE_BITS, the largest magnitude. */
    float (*largest)(const float *in, uint32_t bits, uint32_t n);

    /* These return the sum of out. */
    float (*multiply)(float *out, const float *a, const float *b, uint32_t n);
    float (*affine)(float *out, const float *in, float factor, float offset, uint32_t n);
    /* out = 2^((in - offset) * factor), to two units in the last place. It is 0 below 2^-126, and
     * stays under 2^101. */
    float (*exp2)(float *out, const float *in, float offset, float factor, uint32_t n);

    /* out = a * b / (1 + e), for e from 0 to 2^101. */
    void (*gate)(float *out, const float *a, const float *b, const float *e, uint32_t n);
} row_kernel_set;

extern const row_kernel_set llama_plain_row_kernels;

/* Checks the fast kernels against the plain ones. After a failure, the plain ones are used. */
nn_selftest_result llama_selftest_row_kernels(const nn_platform *platform, uint32_t seed,
                                              nn_selftest_checksums *checksums);
const row_kernel_set *llama_trusted_row_kernels(void);

/* These constants are shared with row_loops.S. Each is repeated in all four lanes. */
enum { EXP2_TERMS = 6 };
extern float llama_exp2_series[EXP2_TERMS][4], llama_row_ones[4], llama_row_rounders[4];

#endif
