/* These are the inner loops of int8 training. The plain set defines them, and the fast set gives
 * the same bits. With NN_XTENSA_KERNELS, the fast set runs on the ESP32-S3's vector unit.
 *
 * Every row starts on a 16-byte boundary, and strides count elements. The matmul and the transpose
 * take any sizes from 1, and are quickest on multiples of NN_INT8_LANES. For all the others, n must
 * be such a multiple. Where a kernel shifts by 0 to 15 bits, it rounds to nearest, and halves
 * upwards. A kernel may read 16 bytes past a row of int16 or int32, which in an arena are at worst
 * a guard. */
#ifndef NN_INT8_KERNELS_H
#define NN_INT8_KERNELS_H

#include <stdint.h>

#include "matrix.h"

#define NN_INT8_LANES 16u
#define NN_INT16_LEAST_WEIGHT (-127 * 256)
/* Near this float, the bits hold an int16 weight's two planes and then seven bits of fraction. */
#define NN_WEIGHT_OFFSET (98304.0f + 128)

/* Computes out[m][n] = a[m][k] b[n][k]^T exactly, for any k below 2^17. The chip sums in its one
 * 40-bit accumulator, because the 20-bit lanes would saturate. It is quickest when n is 32 or
 * more. */
typedef struct {
    int32_t *out;
    const int8_t *a, *b;
    uint32_t out_stride, a_stride, b_stride, m, n, k;
} nn_int8_matmul;

/* The int16 master weights are kept as two planes, so that a matmul reads only the first. A weight
 * is 256 high + low - 128, which makes `high` the weight rounded to nearest. With w = 256 high +
 * low, w += (factor gradient - decay w) / 2^shift, where the change is rounded to nearest and
 * saturates to int16, and then w to NN_INT16_LEAST_WEIGHT..32767. */
typedef struct {
    int8_t *high;
    uint8_t *low;
    const int16_t *gradient;
    uint32_t n, shift;     /* `shift` is from 8 to 22. */
    int16_t factor, decay; /* decay >= 0 */
} nn_int16_update;

typedef struct {
    void (*matmul)(const nn_int8_matmul *matmul);
    /* This is a matmul with one row of a, for a call that costs less. n is a multiple of 4, and k
     * of NN_INT8_LANES. `out` needs no 16-byte boundary. */
    void (*matvec)(int32_t *out, const int8_t *b, uint32_t b_stride, uint32_t n, const int8_t *a,
                   uint32_t k);

    /* Sets out[columns][rows] from in[rows][columns]. */
    void (*transpose)(int8_t *out, uint32_t out_stride, const int8_t *in, uint32_t in_stride,
                      uint32_t rows, uint32_t columns);
    void (*copy)(void *out, const void *in, uint32_t n); /* n counts bytes. */

    /* Replaces each positive gate by its value, and the others by zero: a ReLU's gradient. */
    void (*gate)(int8_t *gates, const int8_t *values, uint32_t n);

    /* Returns the largest magnitude in `in`, which must have at most 30 bits. With that many bits,
     * out = floor(in * 2^14 / 2^bits). `squares` receives the exact sum of the squares of out, for
     * which n must be below 2048. */
    uint32_t (*requantize)(int16_t *out, const int32_t *in, uint32_t n, int64_t *squares);

    /* out = (a fa + b fb) / 2^shift, and out = a b / 2^shift. Both saturate, and return the largest
     * magnitude in out, which may be a or b. */
    uint32_t (*axpby)(int16_t *out, const int16_t *a, int16_t fa, const int16_t *b, int16_t fb,
                      uint32_t n, uint32_t shift);
    uint32_t (*multiply)(int16_t *out, const int16_t *a, const int16_t *b, uint32_t n,
                         uint32_t shift);

    int64_t (*dot)(const int16_t *a, const int16_t *b, uint32_t n); /* The result is exact. */

    /* Computes out = in / 2^shift, clamped to least..127. The addition that rounds saturates. */
    void (*pack)(int8_t *out, const int16_t *in, uint32_t n, uint32_t shift, int32_t least);

    /* Computes out = 256 high + low - 128, or 256 high if low is NULL. The result is at least
     * -32767. */
    void (*widen)(int16_t *out, const int8_t *high, const uint8_t *low, uint32_t n);

    /* rows[r][i] *= factors[i] / 128, for r < count and factors of 0..127. */
    void (*scale_rows)(int8_t *rows, uint32_t stride, uint32_t count, const int8_t *factors,
                       uint32_t n);

    void (*update)(const nn_int16_update *update);

    /* Turns a gradient, whose quantization scale is `scale`, into Adam's direction in 4096ths, and
     * updates the packed moments. The ratio of the moments is 4 at most, so that fits. */
    void (*adam)(int16_t *gradient, uint32_t *moments, uint32_t n, float scale);

    /* Lists in rising order each i < n for which nn_draw(key, first + i) < threshold, and returns
     * how many there are. `counter` is key + first * NN_GOLDEN, n is even, and the threshold is
     * below 0xFFFF0000. */
    uint32_t (*find_dropped)(uint16_t *indices, uint32_t counter, uint32_t n, uint32_t threshold);

    /* The rest work on floats. They take any n from 1, but may read and write up to the next
     * multiple of 4. A row that is called `unaligned` needs no 16-byte boundary. */

    /* out = sums * scales * multiplier. */
    void (*dequantize)(float *out, const int32_t *sums, const float *scales, float multiplier,
                       uint32_t n);
    void (*scale_floats)(float *unaligned_out, const float *unaligned_in, float multiplier,
                         uint32_t n);

    /* Sets *top to the largest of x, replaces each by 2^(x - *top), and returns their sum. A power
     * is within 4e-6, and never below 2^NN_LEAST_EXP2. The padding becomes zero. */
    float (*exponentiate)(float *x, uint32_t n, float *top);

    /* Turns the gradient of a softmax's weights, x, into that of its scores, and copies it. A
     * weight is negated where it was dropped. The padding of both results becomes zero. */
    void (*softmax_gradient)(float *unaligned_copy, float *x, const float *unaligned_weights,
                             uint32_t n);

    /* rows[r][i] *= scales[i], for r < count. Returns the largest magnitude. */
    float (*scale_columns)(float *rows, uint32_t stride, uint32_t count, const float *scales,
                           uint32_t n);

    /* out[r][i] = rows[r][i] * multiplier, rounded to nearest. Both have the same stride. */
    void (*round_rows)(int8_t *out, const float *rows, uint32_t stride, uint32_t count,
                       float multiplier, uint32_t n);

    /* Returns the bits of the largest magnitude, so that a NaN counts as the largest of all. */
    uint32_t (*peak_of_floats)(const float *in, uint32_t n);

    /* out = sums * scales * multiplier + biases. */
    void (*dequantize_biased)(float *out, const int32_t *sums, const float *scales,
                              const float *biases, float multiplier, uint32_t n);
    void (*rectify)(float *x, uint32_t n); /* Zeroes each float whose sign bit is set. */

    /* Adds sums * scale to x, or replaces x by that. */
    void (*scale_sums)(float *x, const int32_t *sums, float scale, uint32_t n, nn_write_mode mode);

    /* x = (x + before) * factor + after. */
    void (*shift_and_scale)(float *x, float before, float factor, float after, uint32_t n);

    /* This is a cheaper Adam, whose step is within 0.1% of step_size m / sqrt(v + epsilon^2). */
    void (*quick_adam)(const nn_adam *adam, uint32_t n);

    /* For the rest, n is again a multiple of NN_INT8_LANES. Narrowing adds `dither`, from 0 to
     * 65535, to the bits that it cuts off. */
    void (*widen_bfloat16)(float *out, const uint16_t *in, uint32_t n);
    void (*narrow_bfloat16)(uint16_t *out, const float *in, uint32_t dither, uint32_t n);

    /* These convert between nn_int16_update's two planes and floats, each of which is a weight plus
     * NN_WEIGHT_OFFSET. Splitting adds `dither` 128ths, and rounds down. It returns the largest
     * weight's magnitude in 128ths, or at least 2^22 - 2^14 if that does not fit. */
    void (*join_weights)(float *out, const int8_t *high, const uint8_t *low, uint32_t n);
    uint32_t (*split_weights)(int8_t *high, uint8_t *low, const float *in, uint32_t dither,
                              uint32_t n);
} nn_int8_kernel_set;

extern const nn_int8_kernel_set nn_plain_int8_kernels, nn_fast_int8_kernels;

/* Returns the fast set if it has passed nn_kernels_boot()'s check and never failed it, and
 * otherwise the plain set. */
const nn_int8_kernel_set *nn_trusted_int8_kernels(void);

#endif
