/* The arithmetic that Debian's libgcc for the lx106 leaves out, because that chip has it in ROM.
 * Results are rounded to nearest, as IEEE 754 says. Only GCC for the lx106 compiles this file
 * (hil/build/doubles.py). A double's bits are passed as an integer's are. */
#include <stdint.h>

#ifdef LX106

#define SIGN (1ull << 63)
#define INFINITE (0x7ffull << 52)
#define NOT_A_NUMBER (0xfffull << 51)
#define BIAS 1023
#define LEADING_BIT 62

/* A finite number's size is significand * 2^(exponent - LEADING_BIT). */
typedef struct {
    uint64_t significand;
    int exponent;
} magnitude;

#define INLINE static inline __attribute__((always_inline))

/* If any bit is shifted out, the lowest bit is set, so that a later rounding is correct. */
INLINE uint64_t shift_right_sticky(uint64_t value, int shift) {
    if (shift > 63) return value != 0;
    return value >> shift | (value >> shift << shift != value);
}

INLINE magnitude normalized(magnitude m) {
    if (m.significand >> 63)
        return (magnitude){shift_right_sticky(m.significand, 1), m.exponent + 1};
    if (m.significand >> LEADING_BIT || !m.significand) return m;
    int shift = __builtin_clzll(m.significand) - 1;
    return (magnitude){m.significand << shift, m.exponent - shift};
}

INLINE magnitude unpack(uint64_t bits) {
    int field = bits >> 52 & 0x7ff;
    uint64_t fraction = bits << 12 >> 2;
    if (field) return (magnitude){fraction | 1ull << LEADING_BIT, field - BIAS};
    return normalized((magnitude){fraction, 1 - BIAS});
}

/* Returns the bits of a double or a float, without its sign. */
INLINE uint64_t round_to(magnitude m, int fraction_bits, int bias) {
    if (!m.significand) return 0;
    m = normalized(m);
    if (m.exponent > bias) return (uint64_t)(2 * bias + 1) << fraction_bits;
    if (m.exponent < 1 - bias)
        m = (magnitude){shift_right_sticky(m.significand, 1 - bias - m.exponent), 1 - bias};
    int dropped = LEADING_BIT - fraction_bits;
    uint64_t half = (1ull << (dropped - 1)) - 1 + (m.significand >> dropped & 1);
    /* The leading bit adds one to the exponent, and so does a carry out of the fraction. */
    return ((uint64_t)(m.exponent + bias - 1) << fraction_bits) +
           ((m.significand + half) >> dropped);
}

static uint64_t pack(uint64_t sign, uint64_t significand, int exponent) {
    return (sign & SIGN) | round_to((magnitude){significand, exponent}, 52, BIAS);
}

uint64_t __umulsidi3(uint32_t a, uint32_t b) {
    uint32_t a_low = a & 0xffff, b_low = b & 0xffff;
    uint64_t middle = (uint64_t)(a_low * (b >> 16)) + (a >> 16) * b_low;
    return ((uint64_t)((a >> 16) * (b >> 16)) << 32 | a_low * b_low) + (middle << 16);
}

uint64_t __adddf3(uint64_t a, uint64_t b) {
    uint64_t larger = a << 1 < b << 1 ? b : a, smaller = larger ^ a ^ b;
    if ((larger & ~SIGN) >= INFINITE) return (a ^ b) == SIGN ? NOT_A_NUMBER : larger;
    if ((a ^ b) == SIGN) return 0;
    if (!(smaller << 1)) return larger;
    magnitude x = unpack(larger), y = unpack(smaller);
    uint64_t aligned = shift_right_sticky(y.significand, x.exponent - y.exponent);
    return pack(larger, x.significand + ((a ^ b) & SIGN ? -aligned : aligned), x.exponent);
}

uint64_t __subdf3(uint64_t a, uint64_t b) { return __adddf3(a, b ^ SIGN); }

uint64_t __muldf3(uint64_t a, uint64_t b) {
    uint64_t sign = (a ^ b) & SIGN;
    a &= ~SIGN, b &= ~SIGN;
    if (a >= INFINITE || b >= INFINITE)
        return a > INFINITE || b > INFINITE || !a || !b ? NOT_A_NUMBER : sign | INFINITE;
    magnitude x = unpack(a), y = unpack(b);
    uint32_t x_high = x.significand >> 32, y_high = y.significand >> 32;
    uint64_t low = __umulsidi3(x.significand, y.significand);
    uint64_t middle =
        __umulsidi3(x_high, y.significand) + __umulsidi3(x.significand, y_high) + (low >> 32);
    uint64_t high = __umulsidi3(x_high, y_high) + (middle >> 32);
    return pack(sign, high | ((uint32_t)(middle | low) != 0), x.exponent + y.exponent + 2);
}

uint64_t __divdf3(uint64_t a, uint64_t b) {
    uint64_t sign = (a ^ b) & SIGN;
    a &= ~SIGN, b &= ~SIGN;
    if (a > INFINITE || b > INFINITE || (a == b && (!a || a == INFINITE))) return NOT_A_NUMBER;
    if (a == INFINITE || !b) return sign | INFINITE;
    if (b == INFINITE) return sign;
    magnitude x = unpack(a), y = unpack(b);
    uint64_t quotient = 0, rest = x.significand;
    for (int bit = 0; bit < 55; bit++, rest <<= 1) {
        quotient <<= 1;
        if (rest >= y.significand) rest -= y.significand, quotient++;
    }
    return pack(sign, quotient << (LEADING_BIT - 54) | (rest != 0), x.exponent - y.exponent);
}

uint32_t __truncdfsf2(uint64_t a) {
    uint32_t sign = (a & SIGN) >> 32;
    return sign | ((a & ~SIGN) > INFINITE ? 0x7fc00000 : round_to(unpack(a), 23, 127));
}

/* libgcc has the conversions of 64-bit integers. */
int64_t __fixdfdi(uint64_t a);
uint64_t __floatdidf(int64_t a);

int32_t __fixdfsi(uint64_t a) {
    int64_t whole = __fixdfdi(a);
    return whole > INT32_MAX ? INT32_MAX : whole < INT32_MIN ? INT32_MIN : whole;
}

uint32_t __fixunsdfsi(uint64_t a) {
    int64_t whole = __fixdfdi(a);
    return whole > UINT32_MAX ? UINT32_MAX : whole;
}

uint64_t __floatsidf(int32_t a) { return __floatdidf(a); }

uint64_t __floatunsidf(uint32_t a) { return __floatdidf(a); }

/* This board can divide integers, but the lx106's assembler does not know the instructions. */
#define DIVISION(name, opcode)                                                                     \
    __asm__(".text\n.p2align 2\n.global " name "\n" name ": .byte 0x30, 0x22, " opcode "\nret")
DIVISION("__divsi3", "0xd2");  /* quos a2, a2, a3 */
DIVISION("__udivsi3", "0xc2"); /* quou a2, a2, a3 */

#endif
