/* These are the int8 kernels on the ESP32-S3. They call the files int8_*.S, and use the
 * plain kernels on the edges that a matmul or a transpose leaves. */
#include "draws.h"
#include "int8/scalars.h"
#include "int8_kernels.h"

#include <stddef.h>

#if NN_XTENSA_KERNELS

#define GROUP 4u     /* the rows of b that the matmul takes at a time */
#define COLUMNS 160u /* the columns of a result in one call, at 8 bytes of stack each */
#define ZIPPED 8u    /* the rows that the transpose takes at a time */
#define STRETCH 496u /* This many 16-bit products cannot overflow 40 bits. */

_Static_assert(offsetof(nn_int16_update, shift) == 16 && offsetof(nn_int16_update, decay) == 22,
               "the assembly reads nn_int16_update");
_Static_assert(offsetof(nn_adam, first_rate) == 16 && NN_REPLACE == 0,
               "the assembly assumes these");

void nn_xtensa_int8_matvec(int32_t *out, const int8_t *b, uint32_t b_stride, uint32_t n,
                           const int8_t *a, uint32_t k, const int64_t *zeros);
void nn_xtensa_int8_transpose(int8_t *out, uint32_t out_stride, const int8_t *in,
                              uint32_t in_stride, uint32_t blocks);
void nn_xtensa_int8_copy(void *out, const void *in, uint32_t n);
void nn_xtensa_int8_gate(int8_t *gates, const int8_t *values, uint32_t n);
uint32_t nn_xtensa_int8_requantize(int16_t *out, const int32_t *in, uint32_t n, int64_t *squares);
uint32_t nn_xtensa_int8_axpby(int16_t *out, const int16_t *a, int16_t fa, const int16_t *b,
                              int16_t fb, uint32_t n, uint32_t shift);
uint32_t nn_xtensa_int8_multiply(int16_t *out, const int16_t *a, const int16_t *b, uint32_t n,
                                 uint32_t shift);
int64_t nn_xtensa_int8_dot(const int16_t *a, const int16_t *b, uint32_t n);
void nn_xtensa_int8_pack(int8_t *out, const int16_t *in, uint32_t n, uint32_t shift, int32_t least);
void nn_xtensa_int8_widen(int16_t *out, const int8_t *high, const uint8_t *low, uint32_t n);
void nn_xtensa_int8_scale_rows(int8_t *rows, uint32_t stride, uint32_t count, const int8_t *factors,
                               uint32_t n);
void nn_xtensa_int8_update(const nn_int16_update *update);
void nn_xtensa_adam(int16_t *gradient, uint32_t *moments, uint32_t n, float scale,
                    const nn_float_word *constants);
uint32_t nn_xtensa_find_dropped(uint16_t *indices, uint32_t counter, uint32_t n, uint32_t threshold,
                                const uint32_t *constants);
void nn_xtensa_dequantize(float *out, const int32_t *sums, const float *scales, float multiplier,
                          uint32_t n);
void nn_xtensa_scale_floats(float *out, const float *in, float multiplier, uint32_t n);
float nn_xtensa_exponentiate(float *x, uint32_t n, float *top, const float *constants);
void nn_xtensa_softmax_gradient(float *copy, float *x, const float *weights, uint32_t n);
float nn_xtensa_scale_columns(float *rows, uint32_t stride, uint32_t count, const float *scales,
                              uint32_t n);
void nn_xtensa_round_rows(int8_t *out, const float *rows, uint32_t stride, uint32_t count,
                          float multiplier, uint32_t n);
uint32_t nn_xtensa_peak_of_floats(const float *in, uint32_t n);
void nn_xtensa_dequantize_biased(float *out, const int32_t *sums, const float *scales,
                                 const float *biases, float multiplier, uint32_t n);
void nn_xtensa_rectify(float *x, uint32_t n);
void nn_xtensa_scale_sums(float *x, const int32_t *sums, float scale, uint32_t n,
                          nn_write_mode mode);
void nn_xtensa_shift_and_scale(float *x, float before, float factor, float after, uint32_t n);
void nn_xtensa_quick_adam(const nn_adam *adam, uint32_t n, const nn_float_word *constants);
void nn_xtensa_widen_bfloat16(float *out, const uint16_t *in, uint32_t n);
void nn_xtensa_narrow_bfloat16(uint16_t *out, const float *in, uint32_t dither, uint32_t n);
void nn_xtensa_join_weights(float *out, const int8_t *high, const uint8_t *low, uint32_t n);
uint32_t nn_xtensa_split_weights(int8_t *high, uint8_t *low, const float *in, uint32_t dither,
                                 uint32_t n);

/* The assembly has no literals, so it takes these. If they were const, they would be in flash. */
_Alignas(8) static int64_t zeros[COLUMNS];
_Alignas(16) static float exp2_constants[8] = {NN_LEAST_EXP2, NN_ROUNDER, NN_EXP2_SERIES};
static uint32_t draw_constants[] = {NN_GOLDEN, 0x7FEB352Du, 0x846CA68Bu};
static nn_float_word adam_constants[] = {
    {NN_ADAM_MEAN_DECAY},
    {1 - NN_ADAM_MEAN_DECAY},
    {NN_ADAM_SQUARE_DECAY},
    {1 - NN_ADAM_SQUARE_DECAY},
    {NN_ROUNDER},
    {.bits = NN_RSQRT_START + (12 << 23)}, /* This makes the root 4096 times as large. */
};

#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
_Alignas(16) static nn_float_word quick_adam_constants[] = {
    FOUR_TIMES({.bits = NN_RSQRT_START + 1}), FOUR_TIMES({3}), {NN_NEWTON_HALF}};

static inline uint32_t whole_blocks(uint32_t n) { return n - n % NN_INT8_LANES; }

/* Computes what the assembly leaves: the terms from k on, and the columns from n on. */
__attribute__((noinline)) static void matmul_edges(const nn_int8_matmul *p, uint32_t n,
                                                   uint32_t k) {
    for (uint32_t i = 0; i < p->m; i++) {
        const int8_t *a = p->a + i * p->a_stride;
        int32_t *out = p->out + i * p->out_stride;
        for (uint32_t j = k < p->k ? 0 : n; j < p->n; j++) {
            if (j >= n) out[j] = 0;
            for (uint32_t at = j < n ? k : 0; at < p->k; at++)
                out[j] += a[at] * p->b[j * p->b_stride + at];
        }
    }
}

__attribute__((noinline)) static void long_matvec(int32_t *out, const int8_t *b, uint32_t b_stride,
                                                  uint32_t n, const int8_t *a, uint32_t k) {
    for (; n > COLUMNS; n -= COLUMNS, out += COLUMNS, b += COLUMNS * b_stride)
        nn_xtensa_int8_matvec(out, b, b_stride, COLUMNS, a, k, zeros);
    nn_xtensa_int8_matvec(out, b, b_stride, n, a, k, zeros);
}

static void matvec(int32_t *out, const int8_t *b, uint32_t b_stride, uint32_t n, const int8_t *a,
                   uint32_t k) {
    if (__builtin_expect(n > COLUMNS, 0))
        long_matvec(out, b, b_stride, n, a, k);
    else
        nn_xtensa_int8_matvec(out, b, b_stride, n, a, k, zeros);
}

static void matmul(const nn_int8_matmul *p) {
    uint32_t k = whole_blocks(p->k), n = k > 0 ? p->n - p->n % GROUP : 0;
    for (uint32_t i = 0; n > 0 && i < p->m; i++)
        matvec(p->out + i * p->out_stride, p->b, p->b_stride, n, p->a + i * p->a_stride, k);
    if (k < p->k || n < p->n) matmul_edges(p, n, k);
}

static void transpose(int8_t *out, uint32_t out_stride, const int8_t *in, uint32_t in_stride,
                      uint32_t rows, uint32_t columns) {
    uint32_t row = 0, done = whole_blocks(columns);
    for (; row + ZIPPED <= rows; row += ZIPPED)
        nn_xtensa_int8_transpose(out + row, out_stride, in + row * in_stride, in_stride,
                                 columns / NN_INT8_LANES);
    if (row < rows)
        nn_plain_int8_kernels.transpose(out + row, out_stride, in + row * in_stride, in_stride,
                                        rows - row, done);
    if (done < columns)
        nn_plain_int8_kernels.transpose(out + done * out_stride, out_stride, in + done, in_stride,
                                        rows, columns - done);
}

static int64_t dot(const int16_t *a, const int16_t *b, uint32_t n) {
    if (n <= STRETCH) return nn_xtensa_int8_dot(a, b, n);
    int64_t sum = 0;
    for (; n > STRETCH; n -= STRETCH, a += STRETCH, b += STRETCH)
        sum += nn_xtensa_int8_dot(a, b, STRETCH);
    return sum + nn_xtensa_int8_dot(a, b, n);
}

static void adam(int16_t *gradient, uint32_t *moments, uint32_t n, float scale) {
    nn_xtensa_adam(gradient, moments, n, scale, adam_constants);
}

static void quick_adam(const nn_adam *given, uint32_t n) {
    nn_xtensa_quick_adam(given, n, quick_adam_constants);
}

static uint32_t find_dropped(uint16_t *indices, uint32_t counter, uint32_t n, uint32_t threshold) {
    return nn_xtensa_find_dropped(indices, counter, n, threshold, draw_constants);
}

static float exponentiate(float *x, uint32_t n, float *top) {
    return nn_xtensa_exponentiate(x, n, top, exp2_constants);
}

const nn_int8_kernel_set nn_fast_int8_kernels = {
    .matmul = matmul,
    .transpose = transpose,
    .matvec = matvec,
    .requantize = nn_xtensa_int8_requantize,
    .dot = dot,
    .copy = nn_xtensa_int8_copy,
    .gate = nn_xtensa_int8_gate,
    .axpby = nn_xtensa_int8_axpby,
    .multiply = nn_xtensa_int8_multiply,
    .pack = nn_xtensa_int8_pack,
    .widen = nn_xtensa_int8_widen,
    .scale_rows = nn_xtensa_int8_scale_rows,
    .update = nn_xtensa_int8_update,
    .adam = adam,
    .find_dropped = find_dropped,
    .dequantize = nn_xtensa_dequantize,
    .scale_floats = nn_xtensa_scale_floats,
    .exponentiate = exponentiate,
    .softmax_gradient = nn_xtensa_softmax_gradient,
    .scale_columns = nn_xtensa_scale_columns,
    .round_rows = nn_xtensa_round_rows,
    .peak_of_floats = nn_xtensa_peak_of_floats,
    .dequantize_biased = nn_xtensa_dequantize_biased,
    .rectify = nn_xtensa_rectify,
    .scale_sums = nn_xtensa_scale_sums,
    .shift_and_scale = nn_xtensa_shift_and_scale,
    .quick_adam = quick_adam,
    .join_weights = nn_xtensa_join_weights,
    .widen_bfloat16 = nn_xtensa_widen_bfloat16,
    .narrow_bfloat16 = nn_xtensa_narrow_bfloat16,
    .split_weights = nn_xtensa_split_weights,
};

#endif
