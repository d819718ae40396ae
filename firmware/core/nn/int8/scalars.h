/* Int8 training uses these float functions for scales, softmaxes and learning rates. One last bit
 * could flip a rounding to int8, so they use plain IEEE operations and never nn_madd(). Every board
 * then gives the same bits. */
#ifndef NN_INT8_SCALARS_H
#define NN_INT8_SCALARS_H

#include "nn/maths.h"

#define NN_FLOAT_BIAS 127
#define NN_LOG2_OF_E 1.44269504f
#define NN_ROUNDER 0x1.8p23f /* A sum with this holds a rounded integer in its low bits. */
#define NN_RSQRT_START 0x5F3759DFu
#define NN_NEWTON_HALF                                                                             \
    0.50044f /* A step from that start errs only downwards, which this evens out. */
#define NN_LEAST_EXP2 (-40.0f)
#define NN_EXP2_SERIES 0.00958285f, 0.0559064f, 0.240241f, 0.693124f, 1 /* from the last term */
#define NN_ADAM_MEAN_DECAY 0.8f
#define NN_ADAM_SQUARE_DECAY 0.99f

/* Returns the base-2 logarithm of |x|, rounded down. */
static inline int32_t nn_log2_of(float x) {
    return (int32_t)(nn_bits_of(x) >> 23 & 255) - NN_FLOAT_BIAS;
}

static inline float nn_two_to(int32_t exponent) {
    return nn_float_of((uint32_t)(exponent + NN_FLOAT_BIAS) << 23);
}

static inline uint32_t nn_bit_length(uint32_t x) {
#if defined(__XTENSA__) || defined(__xtensa__)
    uint32_t zeros; /* For the builtin, clang does not use this instruction. */
    __asm__("nsau %0, %1" : "=r"(zeros) : "r"(x));
    return 32 - zeros;
#else
    return x ? 32 - (uint32_t)__builtin_clz(x) : 0;
#endif
}

static inline int32_t nn_clamped(int32_t x, int32_t least, int32_t most) {
    return x < least ? least : x > most ? most : x;
}

/* Rounds to the nearest integer, with ties to even. |x| must be below 2^22. */
static inline int32_t nn_nearest(float x) {
    return (int32_t)(nn_bits_of(x + NN_ROUNDER) - nn_bits_of(NN_ROUNDER));
}

/* The chip cannot convert 64 bits to a float. Up to 2^40 both parts are exact, so this rounds only
 * once. */
static inline float nn_float_of_sum(int64_t sum) {
    return (float)(int32_t)(sum >> 16) * 65536 + (float)(int32_t)(sum & 0xFFFF);
}

/* Returns 1 / sqrt(x) to within 4%, by halving and negating the exponent. It is finite even at
 * 0. */
static inline float nn_rough_rsqrt(float x) {
    return nn_float_of(NN_RSQRT_START - (nn_bits_of(x) >> 1));
}

/* Returns 1 / sqrt(x) to within 5e-6. */
static inline float nn_fine_rsqrt(float x) {
    float half = 0.5f * x, y = nn_rough_rsqrt(x);
    y *= 1.5f - half * y * y;
    return y * (1.5f - half * y * y);
}

/* Packs Adam's moments into a word: the top 14 bits of the mean, and the top 18 of the mean square,
 * which has no sign. */
static inline uint32_t nn_moments_of(float mean, float square) {
    return ((nn_bits_of(mean) + (1u << 17)) & 0xFFFC0000u) |
           (nn_bits_of(square) + (1u << 12)) >> 13;
}

static inline float nn_mean_of(uint32_t moments) { return nn_float_of(moments & 0xFFFC0000u); }
static inline float nn_square_of(uint32_t moments) {
    return nn_float_of((moments & 0x3FFFFu) << 13);
}

#endif
