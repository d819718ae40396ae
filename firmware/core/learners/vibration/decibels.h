#ifndef VIBRATION_DECIBELS_H
#define VIBRATION_DECIBELS_H

#include "nn/maths.h"

/* Returns x / 2^n, in [1, 2), and adds n to *twos. x is positive and normal. */
static inline float mantissa(float x, int32_t *twos) {
    *twos += (int32_t)(nn_bits_of(x) >> 23) - 127;
    return nn_float_of((nn_bits_of(x) & 0x007FFFFFu) | 0x3F800000u);
}

/* 10 log10(power 2^twos) */
static inline float decibels(float power, int32_t twos) {
    float rest = mantissa(power, &twos);
    return 3.01029996f * (float)twos + 4.34294482f * nn_real_log(rest);
}

/* The inverse of decibels(), for up to 200 dB. */
static inline float power_of(float db) {
    float exponent = -0.230258509f * nn_magnitude(db < 200 ? db : 200);
    return db > 0 ? 1 / nn_real_exp(exponent) : nn_real_exp(exponent);
}

static inline float root(float x) { return x > 1e-30f ? x * nn_real_rsqrt(x) : 0; }
static inline float larger(float a, float b) { return a > b ? a : b; }
static inline float smaller(float a, float b) { return a < b ? a : b; }

#endif
