/* The kernels of row_kernels.h on the ESP32-S3. A float loop takes four elements a turn, which hides
 * the four cycles that each operation needs. Floats arrive and return in address registers. */
#include "nn/target.h"
#if NN_XTENSA_KERNELS

#include "nn/xtensa_function.inc"

/* Groups of four registers. SUMS are the running sums. */
#define X f0, f1, f2, f3
#define Y f4, f5, f6, f7
#define Z f8, f9, f10, f11
#define SUMS f12, f13, f14, f15
#define WORDS a8, a9, a10, a11
#define ALL(r) r, r, r, r

.macro two op, a, b, c, d, e, f, g, h
    \op     \a, \e
    \op     \b, \f
    \op     \c, \g
    \op     \d, \h
.endm

.macro three op, a, b, c, d, e, f, g, h, i, j, k, l
    \op     \a, \e, \i
    \op     \b, \f, \j
    \op     \c, \g, \k
    \op     \d, \h, \l
.endm

.macro each_four name, n
    srli    \n, \n, 2
    loopnez \n, .L\name\()_end
.endm

.macro clear_sums
    movi    a8, 0
    two     wfr, SUMS, ALL(a8)
.endm

.macro return_sum
    add.s   f12, f12, f13
    add.s   f14, f14, f15
    add.s   f12, f12, f14
    rfr     a2, f12
    retw
.endm

/* Fills the first 16 bytes of the frame. */
.macro spread word
    three   s32i, ALL(\word), ALL(a1), 0, 4, 8, 12
.endm

/* ---- Each nibble is moved to the top of a byte, so that the sums come out 16 times too large.
 * a2: out          a3: rows         a4: this row's multipliers       a5: x       a6: rows left
 * a7: blocks       a8: groups       a9: x, walking       a10: the group, in 65,536ths
 * a11: its step    a12: the row's sum          a13: a block's        a14: a multiplier   a15: 4 ---- */

function llama_xtensa_int4_matmul /* (const int4_rows *) */
    movi    a8, 0x0F
    slli    a9, a8, 8
    or      a8, a8, a9
    slli    a8, a8, 4
    s16i    a8, a1, 0
    ee.vldbc.16 q7, a1
    l32i    a9, a2, 28
    movi    a11, 1
    slli    a11, a11, 16
    ssr     a9
    srl     a11, a11
    three   l32i, a3, a4, a5, a6, ALL(a2), 4, 8, 12, 16
    l32i    a7, a2, 20
    l32i    a8, a2, 24
    l32i    a2, a2, 0
    movi    a15, 4
    wsr     a15, sar
.Lint4_row:
    mov     a9, a5
    movi    a10, 0
    movi    a12, 0
    movi    a13, 0
    loopnez a7, .Lint4_end
    ee.vld.128.ip q0, a3, 16
    ee.vld.128.ip q2, a9, 16
    add     a12, a12, a13
    ee.vsl.32 q1, q0
    ee.andq q1, q1, q7
    ee.zero.accx
    ee.vmulas.s8.accx.ld.ip q3, a9, 16, q1, q2
    ee.andq q0, q0, q7
    ee.vmulas.s8.accx q0, q3
    extui   a14, a10, 16, 16
    add     a14, a14, a4
    l8ui    a14, a14, 0
    ee.srs.accx a13, a15, 0
    add     a10, a10, a11
    sext    a14, a14, 7
    mull    a13, a13, a14
.Lint4_end:
    add     a4, a4, a8
    add     a12, a12, a13
    s32i    a12, a2, 0
    addi    a2, a2, 4
    addi    a6, a6, -1
    bnez    a6, .Lint4_row
    retw
end_function llama_xtensa_int4_matmul

/* ---- Zipping a row with zeros leaves 256 times its first half in q0, and its second in q1 ---- */

.macro mix_eight half
    ee.vld.128.ip q7, a5, 16
.irp row, 0, 1, 2, 3, 4, 5, 6, 7
    ee.vld.128.xp q1, a3, a4
    ee.zero.q q0
    ee.vzip.8 q0, q1
    ee.vsmulas.s16.qacc \half, q7, \row
.endr
.endm

.macro mix_rows name, half
    loopnez a6, .L\name\()_end
    mix_eight \half
.L\name\()_end:
    l32i    a3, a1, 64 /* The seventh argument lies just above the frame. */
    mix_eight \half
    ee.srcmb.s16.qacc q0, a8, 0
    ee.vst.128.ip q0, a2, 0
    retw
.endm

function llama_xtensa_mix /* (out, rows, stride, weights, count, half, last_rows) */
    ee.zero.qacc
    srli    a6, a6, 3
    addi    a6, a6, -1
    movi    a8, 15
    beqz    a7, .Lfirst_half
    mix_rows second, q1
.Lfirst_half:
    mix_rows first, q0
end_function llama_xtensa_mix

function llama_xtensa_rescale /* (out, sums, scales, factor, n) */
    wfr     f15, a5
    each_four rescale, a6
    load4   Y, a4, ip, 16
    three   l32i, WORDS, ALL(a3), 0, 4, 8, 12
    three   mul.s, Y, Y, ALL(f15)
    three   float.s, X, WORDS, ALL(0)
    three   mul.s, X, X, Y
    addi    a3, a3, 16
    store4  X, a2
.Lrescale_end:
    retw
end_function llama_xtensa_rescale

.macro to_integers name, store, bytes
function \name /* (out, in, factor, n, rounders) */
    wfr     f15, a4
    each_four \name, a5
    load4   X, a3, ip, 16
    load4   Y, a6, ip, 0
    three   madd.s, Y, X, ALL(f15)
    two     rfr, WORDS, Y
    \store  a8, a2, 0
    \store  a9, a2, \bytes
    \store  a10, a2, 2 * \bytes
    \store  a11, a2, 3 * \bytes
    addi    a2, a2, 4 * \bytes
.L\name\()_end:
    retw
end_function \name
.endm

to_integers llama_xtensa_to_int8, s8i, 1
to_integers llama_xtensa_to_int16, s16i, 2

function llama_xtensa_largest /* (in, bits, n) */
    spread  a3
    ee.vld.128.ip q5, a1, 0
    ee.vld.128.ip q0, a2, 16
    addi    a4, a4, -4
    ee.andq q6, q0, q5
    ee.andq q7, q0, q5
    each_four largest, a4
    ee.vld.128.ip q0, a2, 16
    ee.andq q0, q0, q5
    ee.vmin.s32 q6, q6, q0
    ee.vmax.s32 q7, q7, q0
.Llargest_end:
    extreme max, a2, q7
    bgez    a2, .Llargest_done
    extreme min, a2, q6
.Llargest_done:
    retw
end_function llama_xtensa_largest

function llama_xtensa_multiply_rows /* (out, a, b, n) */
    clear_sums
    each_four multiply, a5
    load4   X, a3, ip, 16
    load4   Y, a4, ip, 16
    three   mul.s, X, X, Y
    three   add.s, SUMS, SUMS, X
    store4  X, a2
.Lmultiply_end:
    return_sum
end_function llama_xtensa_multiply_rows

function llama_xtensa_affine /* (out, in, factor, offset, n) */
    clear_sums
    spread  a5
    wfr     f8, a4
    each_four affine, a6
    load4   Y, a3, ip, 16
    load4   X, a1, ip, 0
    three   madd.s, X, Y, ALL(f8)
    three   add.s, SUMS, SUMS, X
    store4  X, a2
.Laffine_end:
    return_sum
end_function llama_xtensa_affine

/* ---- The whole part goes into a float's exponent, and the rest through Horner's rule. The loop
 * is nearly as long as a hardware loop may be. a12 and a13 bound the exponent ---- */

.macro horner to0, to1, to2, to3, from0, from1, from2, from3, step
    load4   \to0, \to1, \to2, \to3, a7, ip, \step
    three   madd.s, \to0, \to1, \to2, \to3, \from0, \from1, \from2, \from3, X
.endm

function llama_xtensa_exp2 /* (out, in, offset, factor, n, series) */
    clear_sums
    movi    a12, -127
    movi    a13, 100
    each_four exp2, a6
    load4   X, a3, ip, 16
    wfr     f8, a4
    wfr     f9, a5
    three   sub.s, X, X, ALL(f8)
    three   mul.s, X, X, ALL(f9)
    three   floor.s, WORDS, X, ALL(0)
    three   float.s, Y, WORDS, ALL(0)
    three   sub.s, X, X, Y
    load4   Y, a7, ip, 16
    horner  Z, Y, 16
    horner  Y, Z, 16
    horner  Z, Y, 16
    horner  Y, Z, 16
    horner  Z, Y, -80
    three   max, WORDS, WORDS, ALL(a12)
    three   min, WORDS, WORDS, ALL(a13)
    three   sub, WORDS, WORDS, ALL(a12)
    three   slli, WORDS, WORDS, ALL(23)
    two     wfr, Y, WORDS
    three   mul.s, X, Z, Y
    three   add.s, SUMS, SUMS, X
    store4  X, a2
.Lexp2_end:
    return_sum
end_function llama_xtensa_exp2

/* ---- X is the divisor, Y its reciprocal, and Z what their product lacks of 1 ---- */

function llama_xtensa_gate /* (out, a, b, e, n, ones) */
    movi    a12, 0x7EF
    movi    a13, 0x311
    slli    a12, a12, 12
    or      a12, a12, a13
    slli    a12, a12, 8
    movi    a13, 0xC7
    or      a12, a12, a13
    each_four gate, a6
    load4   X, a5, ip, 16
    load4   Z, a7, ip, 0
    three   add.s, X, Z, X
    two     rfr, WORDS, X
    three   sub, WORDS, ALL(a12), WORDS
    two     wfr, Y, WORDS
.rept 3
    three   msub.s, Z, X, Y
    three   madd.s, Y, Y, Z
    load4   Z, a7, ip, 0
.endr
    load4   X, a3, ip, 16
    load4   Z, a4, ip, 16
    three   mul.s, X, X, Z
    three   mul.s, X, X, Y
    store4  X, a2
.Lgate_end:
    retw
end_function llama_xtensa_gate

#endif
