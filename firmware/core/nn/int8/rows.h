/* A row is integers that share a float quantization scale: a value is its integer times the scale.
 * Each result takes its scale from its operands' peaks, so that it fills its type and cannot
 * overflow it. int8_kernels.h defines every rounding. Rows are padded with zeros to a multiple of
 * NN_INT8_LANES. */
#ifndef NN_INT8_ROWS_H
#define NN_INT8_ROWS_H

#include "nn/int8_kernels.h"
#include "nn/matrix.h"
#include "scalars.h"

typedef struct {
    int16_t *at;
    uint32_t length; /* including the padding */
    float scale;
    uint32_t peak; /* No integer's magnitude is larger than this. */
} nn_row16;

typedef struct {
    float scale;
    uint32_t peak;
} nn_row_scale;

/* This matrix holds int16 rows, such as the residual stream. */
typedef struct {
    int16_t *at;
    nn_row_scale *scales;
    uint32_t stride; /* This is also the padded length of a row. */
} nn_matrix16;

/* Matmuls take this matrix of int8 rows, each with a scale of its own. */
typedef struct {
    int8_t *at;
    float *scales;
    uint32_t stride; /* This is also the padded length of a row. */
} nn_matrix8;

static inline nn_row16 nn_row16_of(nn_matrix16 m, uint32_t t) {
    return (nn_row16){m.at + t * m.stride, m.stride, m.scales[t].scale, m.scales[t].peak};
}

static inline uint32_t nn_in_lanes(uint32_t n) { return nn_round_up(n, NN_INT8_LANES); }

/* Computes out = a + times * b. Here and below, `out` may be an operand, and takes the first
 * operand's length. */
void nn_row_add(const nn_int8_kernel_set *k, nn_row16 *out, const nn_row16 *a, const nn_row16 *b,
                float times);
void nn_row_multiply(const nn_int8_kernel_set *k, nn_row16 *out, const nn_row16 *a,
                     const nn_row16 *b);
void nn_row_copy(const nn_int8_kernel_set *k, nn_row16 *out, const nn_row16 *in);
void nn_row_clear(nn_row16 *out, uint32_t length);

/* Returns the dot product of the integers, without their scales. */
float nn_row_dot(const nn_int8_kernel_set *k, const nn_row16 *a, const nn_row16 *b);

/* Requantizes a matmul's sums to their top 14 bits. Returns the sum of the squares of the new
 * integers. */
static inline float nn_row_from_sums(const nn_int8_kernel_set *k, nn_row16 *out,
                                     const int32_t *sums, uint32_t length, float scale) {
    int64_t squares;
    uint32_t peak = k->requantize(out->at, sums, length, &squares);
    uint32_t left_shift = 30 - nn_bit_length(peak);
    out->length = length;
    out->scale = scale * nn_two_to(16 - (int32_t)left_shift);
    out->peak = ((peak << left_shift) + 0xFFFF) >> 16;
    return nn_float_of_sum(squares);
}

/* Rounds a row to int8, and returns the new scale. `least` is -127, or 0 for a ReLU. */
static inline float nn_row_pack(const nn_int8_kernel_set *k, int8_t *out, const nn_row16 *in,
                                int32_t least) {
    uint32_t shift = nn_bit_length(in->peak >> 7);
    k->pack(out, in->at, in->length, shift, least);
    return in->peak ? in->scale * nn_two_to((int32_t)shift) : 0;
}

void nn_row_unpack(const nn_int8_kernel_set *k, nn_row16 *out, const int8_t *in, uint32_t length,
                   float scale);

#endif
