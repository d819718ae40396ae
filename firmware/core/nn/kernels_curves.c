/* These are the plain forms of the kernels for activation functions. xtensa_curves.S makes the same
 * roundings in the same order, so an element's result does not depend on which of them runs. */
#include "kernels.h"

#define FOUR(x) x, x, x, x

/* Adding this rounds a float to a whole number, and leaves that plus 127 in its low bits. */
#define ROUNDER (0x1.8p23f + 127)

/* The polynomials are minimax fits, with the highest power first. Each coefficient stands four
 * times, so that the assembly gets it for four lanes with one load. */
_Alignas(16) const nn_curve_table nn_curve_constants = {
    .limits = {0, 1, 16, -0.5f},
    .exp_reduction = {-88, 1.44269504f, 0.693359375f, -2.12194440e-4f},
    .rounder = {FOUR(ROUNDER), FOUR(ROUNDER)},
    .exp_series = {FOUR(0.0013836818f), FOUR(0.008374848f), FOUR(0.04166823f), FOUR(0.1666642f),
                   FOUR(0.4999999f), FOUR(1)},
    .reciprocal = {FOUR(0.15224765f), FOUR(-0.5328671f), FOUR(0.8659035f), FOUR(-0.98483866f),
                   FOUR(0.999703f)},
    .log_tail = {FOUR(-1.5775611e-6f), FOUR(2.2852306e-5f), FOUR(-1.09020606e-4f),
                 FOUR(-1.4033883e-4f), FOUR(0.004950986f), FOUR(-0.0364224f), FOUR(-0.3182884f),
                 FOUR(-0.79788655f), FOUR(-0.6931471f)},
    .gelu_slope = {FOUR(1.6317457e-6f), FOUR(-3.5208788e-5f), FOUR(3.3974604e-4f),
                   FOUR(-0.0019746588f), FOUR(0.007939469f), FOUR(-0.02431405f), FOUR(0.061155f),
                   FOUR(-0.13251387f), FOUR(0.2499168f), FOUR(-0.7978788f), FOUR(0.49999994f)},
};

static inline float madd(float a, float b, float c) { return (float)nn_madd(a, b, c); }

#define POLYNOMIAL(name, x)                                                                        \
    polynomial(nn_curve_constants.name, sizeof nn_curve_constants.name / sizeof(float), x)

static inline float polynomial(const float *coefficients, uint32_t length, float x) {
    float sum = coefficients[0];
    NN_UNROLL(16)
    for (uint32_t i = NN_LANES; i < length; i += NN_LANES) sum = madd(sum, x, coefficients[i]);
    return sum;
}

/* exp(x) is the sum of these two. The first is a power of two, or 0 for x below -87.7. */
typedef struct {
    float power, rest;
} exponential;

static inline exponential exponential_of(float x) {
    const float *c =
        nn_curve_constants.exp_reduction; /* the least x, 1 / ln 2, and ln 2 in parts */
    if (x < c[0]) x = c[0];
    float rounded = madd(x, c[1], ROUNDER), twos = rounded - ROUNDER;
    float power = nn_float_of(nn_bits_of(rounded) << 23);
    x = madd(-twos, c[3], madd(-twos, c[2], x));
    return (exponential){power, POLYNOMIAL(exp_series, x) * (x * power)};
}

/* Returns 1 / (1 + e) for e from 0 to 1: a guess, and one step of Newton's method. */
static inline float reciprocal_of_one_plus(float e) {
    float y = POLYNOMIAL(reciprocal, e);
    return madd(y, madd(-e, y, 1 - y), y);
}

static inline float curve_at(nn_curve curve, float x) {
    float size = nn_float_of(nn_bits_of(x) << 1 >> 1), limit = nn_curve_constants.limits[2];
    float bounded = size > limit ? limit : size;
    exponential parts = exponential_of(curve == NN_CURVE_EXP       ? x
                                       : curve == NN_CURVE_SIGMOID ? -size
                                       : curve == NN_CURVE_TANH    ? -(size + size)
                                       : curve == NN_CURVE_NORMAL  ? POLYNOMIAL(log_tail, bounded)
                                                                   : bounded * bounded * -0.5f);
    float e = parts.power + parts.rest;
    if (curve == NN_CURVE_EXP) return e;
    if (curve == NN_CURVE_SIGMOID) return reciprocal_of_one_plus(e) * (x < 0 ? e : 1);
    if (curve == NN_CURVE_TANH) {
        float y = reciprocal_of_one_plus(e) * (1 - parts.power - parts.rest);
        return x < 0 ? -y : y;
    }
    /* The last two curves are mirrored in the point (0, 1/2). */
    float lower = curve == NN_CURVE_NORMAL ? e : e * POLYNOMIAL(gelu_slope, bounded);
    return x < 0 ? lower : 1 - lower;
}

static inline __attribute__((always_inline)) void trace(nn_curve curve, float *out, const float *in,
                                                        const float *factors, uint32_t n) {
    for (uint32_t i = 0; i < n; i++) {
        float y = curve_at(curve, in[i]);
        out[i] = factors ? y * factors[i] : y;
    }
}

void nn_plain_curve(nn_curve curve, float *out, const float *in, const float *factors, uint32_t n) {
    if (curve == NN_CURVE_EXP) trace(NN_CURVE_EXP, out, in, factors, n);
    if (curve == NN_CURVE_SIGMOID) trace(NN_CURVE_SIGMOID, out, in, factors, n);
    if (curve == NN_CURVE_TANH) trace(NN_CURVE_TANH, out, in, factors, n);
    if (curve == NN_CURVE_NORMAL) trace(NN_CURVE_NORMAL, out, in, factors, n);
    if (curve == NN_CURVE_GELU_SLOPE) trace(NN_CURVE_GELU_SLOPE, out, in, factors, n);
}

void nn_plain_rectify(float *out, const float *in, const float *gates, uint32_t n) {
    for (uint32_t i = 0; i < n; i++) out[i] = gates[i] <= 0 ? 0 : in[i];
}
