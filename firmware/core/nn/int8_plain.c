/* These are the int8 kernels in portable C. They are the reference for the vector unit's kernels,
 * and their fallback. */
#include "draws.h"
#include "int8/scalars.h"
#include "int8_kernels.h"

#include <stddef.h>

#define NEAREST 128

static inline int32_t held(int32_t x, int32_t least, int32_t most) {
    return x < least ? least : x > most ? most : x;
}

static inline int32_t half_of(uint32_t shift) { return 1 << shift >> 1; }

static void matmul(const nn_int8_matmul *p) {
    for (size_t i = 0; i < p->m; i++) {
        for (size_t j = 0; j < p->n; j++) {
            const int8_t *a = p->a + i * p->a_stride, *b = p->b + j * p->b_stride;
            int32_t sum = 0;
            for (size_t k = 0; k < p->k; k++) sum += a[k] * b[k];
            p->out[i * p->out_stride + j] = sum;
        }
    }
}

static void matvec(int32_t *out, const int8_t *b, uint32_t b_stride, uint32_t n, const int8_t *a,
                   uint32_t k) {
    matmul(&(nn_int8_matmul){out, a, b, 0, 0, b_stride, 1, n, k});
}

static void transpose(int8_t *restrict out, uint32_t out_stride, const int8_t *restrict in,
                      uint32_t in_stride, uint32_t rows, uint32_t columns) {
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; i < rows; i++) out[j * out_stride + i] = in[i * in_stride + j];
}

static void copy(void *out, const void *in, uint32_t n) { __builtin_memcpy(out, in, n); }

static uint32_t peak_of_sums(const int32_t *in, uint32_t n) {
    int32_t least = 0, most = 0;
    for (size_t i = 0; i < n; i++) {
        least = in[i] < least ? in[i] : least;
        most = in[i] > most ? in[i] : most;
    }
    return (uint32_t)most > -(uint32_t)least ? (uint32_t)most : -(uint32_t)least;
}

static void gate(int8_t *restrict gates, const int8_t *restrict values, uint32_t n) {
    for (size_t i = 0; i < n; i++) gates[i] = values[i] & (int8_t)-(gates[i] > 0);
}

static uint32_t requantize(int16_t *out, const int32_t *in, uint32_t n, int64_t *squares) {
    uint32_t peak = peak_of_sums(in, n), left_shift = 30 - nn_bit_length(peak);
    int64_t sum = 0;
    for (size_t i = 0; i < n; i++) {
        int32_t x = (int32_t)((uint32_t)in[i] << left_shift) >> 16;
        out[i] = (int16_t)x;
        sum += x * x;
    }
    *squares = sum;
    return peak;
}

/* The sum is computed less 1, because two products of -32768 would not otherwise fit in 32 bits. */
static inline int32_t axpby_element(int32_t first, int32_t second, uint32_t shift) {
    int32_t less_one = first - 1 + second;
    less_one = less_one < INT32_MAX - 32768 ? less_one : INT32_MAX - 32768;
    return held((less_one + 1 + half_of(shift)) >> shift, INT16_MIN, INT16_MAX);
}

static uint32_t peak(const int16_t *row, uint32_t n) {
    int16_t least = 0, most = 0;
    for (size_t i = 0; i < n; i++) {
        least = row[i] < least ? row[i] : least;
        most = row[i] > most ? row[i] : most;
    }
    return (uint32_t)(most > -least ? most : -least);
}

static uint32_t axpby(int16_t *out, const int16_t *a, int16_t fa, const int16_t *b, int16_t fb,
                      uint32_t n, uint32_t shift) {
    for (size_t i = 0; i < n; i++) out[i] = (int16_t)axpby_element(a[i] * fa, b[i] * fb, shift);
    return peak(out, n);
}

static uint32_t multiply(int16_t *out, const int16_t *a, const int16_t *b, uint32_t n,
                         uint32_t shift) {
    for (size_t i = 0; i < n; i++)
        out[i] = (int16_t)held((a[i] * b[i] + half_of(shift)) >> shift, INT16_MIN, INT16_MAX);
    return peak(out, n);
}

static int64_t dot(const int16_t *a, const int16_t *b, uint32_t n) {
    int64_t sum = 0;
    for (size_t i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

static void pack(int8_t *out, const int16_t *in, uint32_t n, uint32_t shift, int32_t least) {
    for (size_t i = 0; i < n; i++)
        out[i] = (int8_t)held(held(in[i] + half_of(shift), INT16_MIN, INT16_MAX) >> shift, least,
                              INT8_MAX);
}

static void widen(int16_t *out, const int8_t *high, const uint8_t *low, uint32_t n) {
    for (size_t i = 0; i < n; i++)
        out[i] = (int16_t)held(256 * high[i] + (low ? low[i] - 128 : 0), -INT16_MAX, INT16_MAX);
}

static void scale_rows(int8_t *rows, uint32_t stride, uint32_t count, const int8_t *factors,
                       uint32_t n) {
    for (; count > 0; count--, rows += stride)
        for (size_t i = 0; i < n; i++) rows[i] = (int8_t)((rows[i] * factors[i] + 64) >> 7);
}

/* Shifting in two stages keeps the sum within 32 bits, and rounds down just as one shift would. */
static void update(const nn_int16_update *given) {
    const nn_int16_update u = *given;
    for (size_t i = 0; i < u.n; i++) {
        int32_t weight = 256 * u.high[i] + u.low[i];
        int32_t fixed = (u.factor * u.gradient[i] - u.decay * weight) >> (u.shift - 8);
        int32_t change = (fixed + NEAREST) >> 8;
        weight =
            held(weight + held(change, INT16_MIN, INT16_MAX), NN_INT16_LEAST_WEIGHT, INT16_MAX);
        u.high[i] = (int8_t)(weight >> 8);
        u.low[i] = (uint8_t)weight;
    }
}

static void adam(int16_t *gradient, uint32_t *moments, uint32_t n, float scale) {
    const float mean_decay = NN_ADAM_MEAN_DECAY, square_decay = NN_ADAM_SQUARE_DECAY;
    for (size_t i = 0; i < n; i++) {
        float g = (float)gradient[i] * scale;
        float mean = mean_decay * nn_mean_of(moments[i]) + (1 - mean_decay) * g;
        float square = square_decay * nn_square_of(moments[i]) + (1 - square_decay) * g * g;
        moments[i] = nn_moments_of(mean, square);
        gradient[i] = (int16_t)nn_nearest(mean * (nn_rough_rsqrt(square) * 4096));
    }
}

static uint32_t find_dropped(uint16_t *indices, uint32_t counter, uint32_t n, uint32_t threshold) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < n; i++)
        if (nn_draw(counter, i) < threshold) indices[count++] = (uint16_t)i;
    return count;
}

static inline size_t in_fours(uint32_t n) { return (n + 3) / 4 * 4; }

static void dequantize(float *out, const int32_t *sums, const float *scales, float multiplier,
                       uint32_t n) {
    for (size_t i = 0; i < in_fours(n); i++) out[i] = (float)sums[i] * scales[i] * multiplier;
}

static void scale_floats(float *out, const float *in, float multiplier, uint32_t n) {
    for (size_t i = 0; i < in_fours(n); i++) out[i] = in[i] * multiplier;
}

static inline float power_of_two(float x) {
    const float terms[] = {NN_EXP2_SERIES};
    x = x > NN_LEAST_EXP2 ? x : NN_LEAST_EXP2;
    int32_t whole = nn_nearest(x);
    float f = x - (float)whole;
    float series = terms[4] + f * (terms[3] + f * (terms[2] + f * (terms[1] + f * terms[0])));
    return nn_float_of(nn_bits_of(series) + ((uint32_t)whole << 23));
}

static float exponentiate(float *x, uint32_t n, float *top) {
    float most = x[0], sum = 0;
    for (size_t i = 1; i < n; i++) most = x[i] > most ? x[i] : most;
    for (size_t i = 0; i < n; i++) sum += x[i] = power_of_two(x[i] - most);
    for (size_t i = n; i < in_fours(n); i++) x[i] = 0;
    *top = most;
    return sum;
}

static void softmax_gradient(float *copy, float *x, const float *weights, uint32_t n) {
    float mean = 0;
    for (size_t i = 0; i < n; i++) {
        x[i] = weights[i] > 0 ? x[i] : 0;
        mean += x[i] * weights[i];
    }
    for (size_t i = 0; i < in_fours(n); i++)
        copy[i] = x[i] = i < n ? (x[i] - mean) * __builtin_fabsf(weights[i]) : 0;
}

/* The magnitudes of floats are in the same order as their bits. */
static float scale_columns(float *rows, uint32_t stride, uint32_t count, const float *scales,
                           uint32_t n) {
    uint32_t most = 0;
    for (; count > 0; count--, rows += stride) {
        for (size_t i = 0; i < in_fours(n); i++) {
            uint32_t bits = nn_bits_of(rows[i] *= scales[i]) & INT32_MAX;
            most = bits > most ? bits : most;
        }
    }
    return nn_float_of(most);
}

static void round_rows(int8_t *out, const float *rows, uint32_t stride, uint32_t count,
                       float multiplier, uint32_t n) {
    for (; count > 0; count--, rows += stride, out += stride)
        for (size_t i = 0; i < in_fours(n); i++) out[i] = (int8_t)nn_nearest(rows[i] * multiplier);
}

static uint32_t peak_of_floats(const float *in, uint32_t n) {
    uint32_t most = 0;
    for (size_t i = 0; i < in_fours(n); i++) {
        uint32_t bits = nn_bits_of(in[i]) & INT32_MAX;
        most = bits > most ? bits : most;
    }
    return most;
}

static void dequantize_biased(float *out, const int32_t *sums, const float *scales,
                              const float *biases, float multiplier, uint32_t n) {
    for (size_t i = 0; i < in_fours(n); i++)
        out[i] = nn_madd((float)sums[i] * scales[i], multiplier, biases[i]);
}

static void rectify(float *x, uint32_t n) {
    for (size_t i = 0; i < in_fours(n); i++) x[i] = nn_bits_of(x[i]) >> 31 ? 0 : x[i];
}

static void scale_sums(float *x, const int32_t *sums, float scale, uint32_t n, nn_write_mode mode) {
    for (size_t i = 0; i < in_fours(n); i++)
        x[i] = mode == NN_ADD ? x[i] + (float)sums[i] * scale : (float)sums[i] * scale;
}

static void shift_and_scale(float *x, float before, float factor, float after, uint32_t n) {
    for (size_t i = 0; i < in_fours(n); i++) x[i] = (x[i] + before) * factor + after;
}

/* One step of Newton's method refines the rough root. */
static void quick_adam(const nn_adam *given, uint32_t n) {
    const nn_adam a = *given;
    for (size_t i = 0; i < in_fours(n); i++) {
        float g = a.gradient[i], m = a.first_moments[i], v = a.second_moments[i];
        a.first_moments[i] = m = nn_madd(-(m - g), a.first_rate, m);
        a.second_moments[i] = v = nn_madd(-nn_madd(-g, g, v), a.second_rate, v);
        float square = v + a.epsilon * a.epsilon, guess = nn_rough_rsqrt(square);
        float ratio = m * guess * nn_madd(-(square * guess), guess, 3);
        a.weights[i] = nn_madd(-ratio, a.step_size * NN_NEWTON_HALF, a.weights[i]);
    }
}

static void widen_bfloat16(float *out, const uint16_t *in, uint32_t n) {
    for (size_t i = 0; i < n; i++) out[i] = nn_float_of((uint32_t)in[i] << 16);
}

static void narrow_bfloat16(uint16_t *out, const float *in, uint32_t dither, uint32_t n) {
    for (size_t i = 0; i < n; i++) {
        int32_t bits = held((int32_t)nn_bits_of(in[i]), INT32_MIN, INT32_MAX - (int32_t)dither);
        out[i] = (uint16_t)(((uint32_t)bits + dither) >> 16);
    }
}

static void join_weights(float *out, const int8_t *high, const uint8_t *low, uint32_t n) {
    for (size_t i = 0; i < n; i++)
        out[i] = (float)(256 * high[i] + low[i]) + (NN_WEIGHT_OFFSET - NEAREST);
}

static uint32_t split_weights(int8_t *high, uint8_t *low, const float *in, uint32_t dither,
                              uint32_t n) {
    const int32_t zero = (int32_t)nn_bits_of(NN_WEIGHT_OFFSET);
    const int32_t to_planes = (int32_t)dither + 128 * NEAREST - zero;
    int32_t least = zero, most = zero;
    for (size_t i = 0; i < n; i++) {
        int32_t bits = (int32_t)nn_bits_of(in[i]);
        least = bits < least ? bits : least;
        most = bits > most ? bits : most;
        uint32_t both = (uint32_t)(held(bits, INT32_MIN - to_planes, INT32_MAX) + to_planes) >> 7;
        high[i] = (int8_t)(both >> 8);
        low[i] = (uint8_t)both;
    }
    return nn_max((uint32_t)(most - zero), (uint32_t)zero - (uint32_t)least);
}

#define ALL_BUT_THE_MATMUL                                                                         \
    .transpose = transpose, .copy = copy, .gate = gate, .requantize = requantize, .axpby = axpby,  \
    .multiply = multiply, .dot = dot, .pack = pack, .widen = widen, .scale_rows = scale_rows,      \
    .update = update, .adam = adam, .find_dropped = find_dropped, .dequantize = dequantize,        \
    .scale_floats = scale_floats, .exponentiate = exponentiate,                                    \
    .softmax_gradient = softmax_gradient, .scale_columns = scale_columns,                          \
    .round_rows = round_rows, .peak_of_floats = peak_of_floats,                                    \
    .dequantize_biased = dequantize_biased, .rectify = rectify, .scale_sums = scale_sums,          \
    .shift_and_scale = shift_and_scale, .quick_adam = quick_adam, .join_weights = join_weights,    \
    .widen_bfloat16 = widen_bfloat16, .narrow_bfloat16 = narrow_bfloat16,                          \
    .split_weights = split_weights

const nn_int8_kernel_set nn_plain_int8_kernels = {matmul, matvec, ALL_BUT_THE_MATMUL};

#if !NN_XTENSA_KERNELS

#define DEPTH 128u /* a longer row would take more stack */
#define GROUP 4u

static inline
    __attribute__((always_inline)) void add_dots(int32_t *out, const int16_t *a, const int8_t *b,
                                                 size_t b_stride, size_t depth, size_t count) {
    int32_t sums[GROUP] = {0};
    for (size_t k = 0; k < depth; k++) {
        NN_UNROLL(4)
        for (size_t j = 0; j < count; j++) sums[j] += a[k] * (int16_t)b[j * b_stride + k];
    }
    NN_UNROLL(4) for (size_t j = 0; j < count; j++) out[j] += sums[j];
}

/* Host compilers have a quick idiom for sums of 16-bit products only, so rows of a are widened. */
static void blocked_matmul(const nn_int8_matmul *given) {
    const nn_int8_matmul p = *given;
    const size_t grouped = p.n - p.n % GROUP;
    int16_t a[DEPTH];
    for (size_t i = 0; i < p.m; i++) {
        int32_t *out = p.out + i * p.out_stride;
        __builtin_memset(out, 0, p.n * sizeof *out);
        for (size_t first = 0; first < p.k; first += DEPTH) {
            size_t depth = p.k - first < DEPTH ? p.k - first : DEPTH;
            for (size_t k = 0; k < depth; k++) a[k] = p.a[i * p.a_stride + first + k];
            for (size_t j = 0; j < grouped; j += GROUP)
                add_dots(out + j, a, p.b + j * p.b_stride + first, p.b_stride, depth, GROUP);
            for (size_t j = grouped; j < p.n; j++)
                add_dots(out + j, a, p.b + j * p.b_stride + first, 0, depth, 1);
        }
    }
}

static void blocked_matvec(int32_t *out, const int8_t *b, uint32_t b_stride, uint32_t n,
                           const int8_t *a, uint32_t k) {
    blocked_matmul(&(nn_int8_matmul){out, a, b, 0, 0, b_stride, 1, n, k});
}

const nn_int8_kernel_set nn_fast_int8_kernels = {blocked_matmul, blocked_matvec,
                                                 ALL_BUT_THE_MATMUL};

#endif
