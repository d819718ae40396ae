#include "rows.h"

#define LEAST_EXPONENT (-100) /* A row with a smaller scale is as good as zero. */

/* The magnitudes of floats are in the same order as their bits. */
static inline int32_t log2_of_larger(float a, float b) {
    int32_t exponent = nn_log2_of(nn_float_of(nn_max(nn_bits_of(a) << 1, nn_bits_of(b) << 1) >> 1));
    return exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent;
}

/* Each term stays below 2^14 times the new scale, and each factor at 2^14 or less. */
void nn_row_add(const nn_int8_kernel_set *k, nn_row16 *out, const nn_row16 *a, const nn_row16 *b,
                float times) {
    float scale_a = a->peak ? a->scale : 0, scale_b = b->peak ? b->scale * times : 0;
    int32_t scale_exponent = log2_of_larger(scale_a, scale_b);
    int32_t peaks =
        log2_of_larger(scale_a * (float)(int32_t)a->peak, scale_b * (float)(int32_t)b->peak);
    float to_factor = nn_two_to(13 - scale_exponent);
    out->length = a->length;
    out->scale = nn_two_to(peaks - 13);
    out->peak = k->axpby(out->at, a->at, (int16_t)nn_nearest(scale_a * to_factor), b->at,
                         (int16_t)nn_nearest(scale_b * to_factor), a->length,
                         (uint32_t)(peaks - scale_exponent) & 15);
}

void nn_row_multiply(const nn_int8_kernel_set *k, nn_row16 *out, const nn_row16 *a,
                     const nn_row16 *b) {
    uint32_t shift = nn_min(nn_bit_length(a->peak * b->peak >> 15), 15);
    out->length = a->length;
    out->scale = a->scale * b->scale * nn_two_to((int32_t)shift);
    out->peak = k->multiply(out->at, a->at, b->at, a->length, shift);
}

void nn_row_copy(const nn_int8_kernel_set *k, nn_row16 *out, const nn_row16 *in) {
    k->copy(out->at, in->at, in->length * sizeof *in->at);
    *out = (nn_row16){out->at, in->length, in->scale, in->peak};
}

void nn_row_clear(nn_row16 *out, uint32_t length) {
    __builtin_memset(out->at, 0, length * sizeof *out->at);
    *out = (nn_row16){out->at, length, 0, 0};
}

float nn_row_dot(const nn_int8_kernel_set *k, const nn_row16 *a, const nn_row16 *b) {
    return nn_float_of_sum(k->dot(a->at, b->at, a->length));
}

void nn_row_unpack(const nn_int8_kernel_set *k, nn_row16 *out, const int8_t *in, uint32_t length,
                   float scale) {
    k->widen(out->at, in, 0, length);
    *out = (nn_row16){out->at, length, scale * 0x1p-8f, 128 * 256};
}
