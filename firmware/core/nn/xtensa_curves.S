/* These are the ESP32-S3's loops for activation functions, on blocks of four. kernels_curves.c
 * explains the arithmetic, and does the edges. */
#include "target.h"
#if NN_XTENSA_KERNELS

#include "xtensa_function.inc"

#define A f0, f1, f2, f3
#define B f4, f5, f6, f7
#define C f8, f9, f10, f11
#define D f12, f13, f14, f15
#define NEGATIVE b0, b1, b2, b3 /* whether each input is below 0 */
#define FLAGS b4, b5, b6, b7
#define WORDS a12, a13, a14, a15
#define ALL(register) register, register, register, register

/* These are the offsets of nn_curve_table's members. */
#define EXP_REDUCTION 16
#define RECIPROCAL 160
#define LOG_TAIL 240
#define GELU_SLOPE 384

.macro unary op, d0, d1, d2, d3, s0, s1, s2, s3
    \op     \d0, \s0
    \op     \d1, \s1
    \op     \d2, \s2
    \op     \d3, \s3
.endm

/* Loads or stores four floats that may be unaligned. */
.macro each op, r0, r1, r2, r3, pointer
    \op     \r0, \pointer, 0
    \op     \r1, \pointer, 4
    \op     \r2, \pointer, 8
    \op     \r3, \pointer, 12
.endm

.macro seek offset
    movi    a11, \offset
    add     a11, a11, a6
.endm

.macro constant r0, r1, r2, r3
    load4   \r0, \r1, \r2, \r3, a11, ip, 16
.endm

/* C = the polynomial of A whose 2 * pairs + 1 coefficients are next. This overwrites D. */
.macro polynomial pairs
    constant C
.rept \pairs
    constant D
    lanes   madd.s, D, C, A
    constant C
    lanes   madd.s, C, D, A
.endr
.endm

/* D = {0, 1, the largest size of an input, -1/2} */
.macro take_limits
    load4   D, a6, ip, 0
.endm

/* A = the size of the input, and NEGATIVE its sign. This leaves the limits in D. */
.macro take_size bounded=0
    take_limits
    each    lsi, A, a3
    lanes   olt.s, NEGATIVE, A, ALL(f12)
    unary   abs.s, A, A
.if \bounded
    lanes   olt.s, FLAGS, ALL(f14), A
    lanes   movt.s, A, ALL(f14), FLAGS
.endif
.endm

/* exp(A) = B + C */
.macro exponential
    addi    a11, a6, EXP_REDUCTION
    constant D
    constant B
    lanes   olt.s, FLAGS, A, ALL(f12)
    lanes   movt.s, A, ALL(f12), FLAGS
    lanes   madd.s, B, A, ALL(f13)
    constant C
    lanes   sub.s, C, B, C
    unary   rfr, WORDS, B
    lanes   msub.s, A, C, ALL(f14)
    lanes   slli, WORDS, WORDS, ALL(23)
    lanes   msub.s, A, C, ALL(f15)
    unary   wfr, B, WORDS
    polynomial 2
    constant D
    lanes   madd.s, D, C, A
    lanes   mul.s, A, A, B
    lanes   mul.s, C, D, A
.endm

/* C = 1 / (1 + A). This keeps A and B, and leaves 1 in f13. */
.macro reciprocal_of_one_plus
    seek    RECIPROCAL
    polynomial 2
    seek    RECIPROCAL-16 /* the last of exp_series, which is 1 */
    constant D
    lanes   sub.s, D, D, C
    lanes   msub.s, D, A, C
    lanes   madd.s, C, C, D
    take_limits
.endm

/* C = B where the input is negative, and 1 - B elsewhere. */
.macro mirror
    take_limits
    lanes   sub.s, C, ALL(f13), B
    lanes   movt.s, C, B, NEGATIVE
.endm

/* ---- Each of these macros computes a curve of the inputs at a3, into C. ---- */

.macro exp
    each    lsi, A, a3
    exponential
    lanes   add.s, C, B, C
.endm

.macro sigmoid
    take_size
    unary   neg.s, A, A
    exponential
    lanes   add.s, A, B, C
    reciprocal_of_one_plus
    lanes   movf.s, A, ALL(f13), NEGATIVE
    lanes   mul.s, C, C, A
.endm

.macro tanh
    take_size
    lanes   add.s, A, A, A
    unary   neg.s, A, A
    exponential
    take_limits
    lanes   add.s, A, B, C
    lanes   sub.s, B, ALL(f13), B
    lanes   sub.s, B, B, C
    reciprocal_of_one_plus
    lanes   mul.s, C, C, B
    unary   neg.s, B, C
    lanes   movt.s, C, B, NEGATIVE
.endm

.macro normal
    take_size bounded=1
    seek    LOG_TAIL
    polynomial 4
    unary   mov.s, A, C
    exponential
    lanes   add.s, B, B, C
    mirror
.endm

.macro gelu_slope
    take_size bounded=1
    lanes   mul.s, A, A, A
    lanes   mul.s, A, A, ALL(f15)
    exponential
    lanes   add.s, B, B, C
    take_size bounded=1
    seek    GELU_SLOPE
    polynomial 5
    lanes   mul.s, B, B, C
    mirror
.endm

/* ---- nn_xtensa_NAME(out, in, factors or NULL, blocks >= 1, constants) ---- */

.macro curve_function name
function nn_xtensa_\name
.L\name\()_block:
    \name
    beqz    a4, .L\name\()_store
    each    lsi, D, a4
    lanes   mul.s, C, C, D
    addi    a4, a4, 16
.L\name\()_store:
    addi    a3, a3, 16
    addi    a5, a5, -1
    each    ssi, C, a2
    addi    a2, a2, 16
    beqz    a5, .L\name\()_done
    j       .L\name\()_block
.L\name\()_done:
    retw
end_function nn_xtensa_\name
.endm

.irp name, exp, sigmoid, tanh, normal, gelu_slope
    curve_function \name
.endr

/* ---- nn_xtensa_gate(out, in, gates, blocks) ---- */

function nn_xtensa_gate
    movi    a8, 0
    wfr     f12, a8
    loopnez a5, .Lrectify_end
    load4   B, a4, ip, 16
    load4   A, a3, ip, 16
    lanes   ole.s, FLAGS, B, ALL(f12)
    lanes   movt.s, A, ALL(f12), FLAGS
    store4  A, a2
.Lrectify_end:
    retw
end_function nn_xtensa_gate

#endif
