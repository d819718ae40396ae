/* These are the float loops of int8 training, for the ESP32-S3. int8_kernels.h says what each does.
 * A float result is ready only four instructions later, so each loop works on several elements at
 * once. Every operation is the one that the plain kernel does, and only
 * dequantize_biased and quick_adam fuse any. */
#include "target.h"
#if NN_XTENSA_KERNELS

#include "xtensa_function.inc"

/* Computes d0..d3 = s0..s3 `op` other. */
.macro with4 op, d0, d1, d2, d3, s0, s1, s2, s3, other
    \op     \d0, \s0, \other
    \op     \d1, \s1, \other
    \op     \d2, \s2, \other
    \op     \d3, \s3, \other
.endm

/* The loops keep four elements in f8..f11, their "x", and four more in f12..f15, their "y". */
.macro x_with op, other
    with4   \op, f8, f9, f10, f11, f8, f9, f10, f11, \other
.endm

.macro y_with op, other
    with4   \op, f12, f13, f14, f15, f12, f13, f14, f15, \other
.endm

.macro x_with_y op, d0=f8, d1=f9, d2=f10, d3=f11
    \op     \d0, f8, f12
    \op     \d1, f9, f13
    \op     \d2, f10, f14
    \op     \d3, f11, f15
.endm

/* Loads or stores four registers, `size` bytes apart. */
.macro access4 op, r0, r1, r2, r3, pointer, size=4
    \op     \r0, \pointer, 0
    \op     \r1, \pointer, \size
    \op     \r2, \pointer, 2 * \size
    \op     \r3, \pointer, 3 * \size
.endm

.macro move4 op, d0, d1, d2, d3, s0, s1, s2, s3
    \op     \d0, \s0
    \op     \d1, \s1
    \op     \d2, \s2
    \op     \d3, \s3
.endm

/* Starts a hardware loop over n elements, rounded up to four, which ends at .L`name`_end. */
.macro each_four name, n
    addi    a8, \n, 3
    srli    a8, a8, 2
    loopnez a8, .L\name\()_end
.endm

/* Zeroes the floats from n up to a multiple of four. `end` points just past those. */
.macro zero_padding name, end, n
    neg     a8, \n
    extui   a8, a8, 0, 2
    movi    a9, 0
    beqz    a8, .L\name\()_padded
.L\name\()_pad:
    addi    \end, \end, -4
    addi    a8, a8, -1
    s32i    a9, \end, 0
    bnez    a8, .L\name\()_pad
.L\name\()_padded:
.endm

function nn_xtensa_dequantize /* (out, sums, scales, multiplier, n) */
    wfr     f0, a5
    each_four dequantize, a6
    access4 l32i, a8, a9, a10, a11, a3
    load4   f12, f13, f14, f15, a4, ip, 16
    with4   float.s, f8, f9, f10, f11, a8, a9, a10, a11, 0
    x_with_y mul.s
    x_with  mul.s, f0
    addi    a3, a3, 16
    store4  f8, f9, f10, f11, a2
.Ldequantize_end:
    retw
end_function nn_xtensa_dequantize

function nn_xtensa_scale_floats /* (out, in, multiplier, n) */
    wfr     f0, a4
    each_four scale, a5
    access4 lsi, f8, f9, f10, f11, a3
    x_with  mul.s, f0
    addi    a3, a3, 16
    access4 ssi, f8, f9, f10, f11, a2
    addi    a2, a2, 16
.Lscale_end:
    retw
end_function nn_xtensa_scale_floats

.macro at_least x, least, flag
    olt.s   \flag, \least, \x
    movf.s  \x, \least, \flag
.endm

/* The constants are the least exponent, the number that rounds, and the series from its last term. */
function nn_xtensa_exponentiate /* (x, n, top, constants) */
    load4   f0, f1, f2, f3, a5, ip, 16
    load4   f4, f5, f6, f7, a5, ip, 16
    lsi     f7, a2, 0
    mov     a6, a2
    loopnez a3, .Ltop_end
    lsi     f8, a6, 0
    addi    a6, a6, 4
    olt.s   b0, f7, f8
    movt.s  f7, f8, b0
.Ltop_end:
    ssi     f7, a4, 0
    mov     a6, a2
    each_four exp2, a3
    load4   f8, f9, f10, f11, a6, ip, 0
    x_with  sub.s, f7
    at_least f8, f0, b0
    at_least f9, f0, b1
    at_least f10, f0, b2
    at_least f11, f0, b3
    with4   add.s, f12, f13, f14, f15, f8, f9, f10, f11, f1
    move4   rfr, a8, a9, a10, a11, f12, f13, f14, f15
    y_with  sub.s, f1               /* the whole part, which is also in the low bits of a8..a11 */
    x_with_y sub.s
    with4   mul.s, f12, f13, f14, f15, f8, f9, f10, f11, f2
.irp term, f3, f4, f5
    y_with  add.s, \term
    x_with_y mul.s, f12, f13, f14, f15
.endr
    y_with  add.s, f6
    with4   slli, a8, a9, a10, a11, a8, a9, a10, a11, 23
    move4   rfr, a12, a13, a14, a15, f12, f13, f14, f15
    add     a8, a8, a12
    add     a9, a9, a13
    add     a10, a10, a14
    add     a11, a11, a15
    access4 s32i, a8, a9, a10, a11, a6
    addi    a6, a6, 16
.Lexp2_end:
    zero_padding exp2, a6, a3
    wfr     f0, a9
    loopnez a3, .Lsum_end
    lsi     f8, a2, 0
    addi    a2, a2, 4
    add.s   f0, f0, f8
.Lsum_end:
    rfr     a2, f0
    retw
end_function nn_xtensa_exponentiate

/* f1 is the mean. Each product, in f2, is added to it one turn later. */
function nn_xtensa_softmax_gradient /* (copy, x, weights, n) */
    movi    a6, 0
.irp f, f0, f1, f2
    wfr     \f, a6
.endr
    mov     a6, a3
    mov     a7, a4
    loopnez a5, .Lmean_end
    lsip    f12, a7, 4
    lsi     f8, a6, 0
    add.s   f1, f1, f2
    olt.s   b0, f0, f12
    movf.s  f8, f0, b0
    mul.s   f2, f8, f12
    ssip    f8, a6, 4
.Lmean_end:
    add.s   f1, f1, f2
    each_four scores, a5
    load4   f8, f9, f10, f11, a3, ip, 0
    access4 lsi, f12, f13, f14, f15, a4
    x_with  sub.s, f1
    move4   abs.s, f12, f13, f14, f15, f12, f13, f14, f15
    x_with_y mul.s
    addi    a4, a4, 16
    access4 ssi, f8, f9, f10, f11, a2
    addi    a2, a2, 16
    store4  f8, f9, f10, f11, a3
.Lscores_end:
    zero_padding scores, a3, a5
    zero_padding copied, a2, a5
    retw
end_function nn_xtensa_softmax_gradient

.macro broadcast_word q, value
    access4 s32i, \value, \value, \value, \value, a1
    ee.vld.128.ip \q, a1, 0
.endm

/* The magnitudes of floats are in the same order as their bits, so the vector unit finds the
 * largest. It follows one turn behind, from q0. q6 masks the signs, and q7 has the peaks so far. */
.macro begin_peak
    movi    a8, -1
    srli    a8, a8, 1
    broadcast_word q6, a8
    ee.zero.q q0
    ee.zero.q q7
.endm

.macro return_peak
    ee.andq q0, q0, q6
    ee.vmax.s32 q7, q7, q0
    extreme max, a2, q7
    retw
.endm

function nn_xtensa_peak_of_floats /* (in, n) */
    begin_peak
    each_four peak, a3
    ee.andq q1, q0, q6
    ee.vld.128.ip q0, a2, 16
    ee.vmax.s32 q7, q7, q1
.Lpeak_end:
    return_peak
end_function nn_xtensa_peak_of_floats

function nn_xtensa_scale_columns /* (rows, stride, count, scales, n) */
    begin_peak
.Lscale_row:
    mov     a9, a2
    mov     a10, a5
    each_four columns, a6
    load4   f8, f9, f10, f11, a9, ip, 0
    load4   f12, f13, f14, f15, a10, ip, 16
    ee.andq q0, q0, q6
    x_with_y mul.s
    ee.vmax.s32 q7, q7, q0
    mov     a11, a9
    store4  f8, f9, f10, f11, a9
    ee.vld.128.ip q0, a11, 0
.Lcolumns_end:
    addi    a4, a4, -1
    addx4   a2, a3, a2
    bnez    a4, .Lscale_row
    return_peak
end_function nn_xtensa_scale_columns

function nn_xtensa_round_rows /* (out, rows, stride, count, multiplier, n) */
    wfr     f0, a6
    movi    a8, 0x4B4               /* Adding 1.5 * 2^23 leaves the integer in the low bits. */
    slli    a8, a8, 20
    wfr     f1, a8
.Lround_row:
    mov     a12, a2
    mov     a13, a3
    each_four round, a7
    load4   f8, f9, f10, f11, a13, ip, 16
    x_with  mul.s, f0
    x_with  add.s, f1
    move4   rfr, a8, a9, a10, a11, f8, f9, f10, f11
    access4 s8i, a8, a9, a10, a11, a12, 1
    addi    a12, a12, 4
.Lround_end:
    addi    a5, a5, -1
    add     a2, a2, a4
    addx4   a3, a4, a3
    bnez    a5, .Lround_row
    retw
end_function nn_xtensa_round_rows

function nn_xtensa_dequantize_biased /* (out, sums, scales, biases, multiplier, n) */
    wfr     f0, a6
    each_four biased, a7
    access4 l32i, a8, a9, a10, a11, a3
    load4   f12, f13, f14, f15, a4, ip, 16
    with4   float.s, f8, f9, f10, f11, a8, a9, a10, a11, 0
    x_with_y mul.s
    load4   f4, f5, f6, f7, a5, ip, 16
    times4  madd.s, f4, f5, f6, f7, f0
    addi    a3, a3, 16
    store4  f4, f5, f6, f7, a2
.Lbiased_end:
    retw
end_function nn_xtensa_dequantize_biased

function nn_xtensa_rectify /* (x, n) */
    ee.zero.q q7
    each_four rectify, a3
    ee.vld.128.ip q0, a2, 0
    ee.vmax.s32 q0, q0, q7
    ee.vst.128.ip q0, a2, 16
.Lrectify_end:
    retw
end_function nn_xtensa_rectify

.macro next_sums
    access4 l32i, a8, a9, a10, a11, a3
    with4   float.s, f8, f9, f10, f11, a8, a9, a10, a11, 0
    x_with  mul.s, f0
    addi    a3, a3, 16
.endm

function nn_xtensa_scale_sums /* (x, sums, scale, n, mode) */
    wfr     f0, a4
    bnez    a6, .Ladd_sums
    each_four replaced, a5
    next_sums
    store4  f8, f9, f10, f11, a2
.Lreplaced_end:
    retw
.Ladd_sums:
    each_four added, a5
    next_sums
    load4   f12, f13, f14, f15, a2, ip, 0
    x_with_y add.s
    store4  f8, f9, f10, f11, a2
.Ladded_end:
    retw
end_function nn_xtensa_scale_sums

function nn_xtensa_shift_and_scale /* (x, before, factor, after, n) */
    wfr     f0, a3
    wfr     f1, a4
    wfr     f2, a5
    each_four shifted, a6
    load4   f8, f9, f10, f11, a2, ip, 0
    x_with  add.s, f0
    x_with  mul.s, f1
    x_with  add.s, f2
    store4  f8, f9, f10, f11, a2
.Lshifted_end:
    retw
end_function nn_xtensa_shift_and_scale

/* f0..f3 are the two rates, epsilon squared and the step's factor. f4..f7 are the first moment and
 * then Newton's factor, and y is the gradient, the second moment and then the rough root. The
 * vector unit makes that root: -x is ~x + 1, so the constants are its start plus one, four times;
 * 3, four times; and NN_NEWTON_HALF. */
function nn_xtensa_quick_adam /* (adam, n, constants) */
    access4 l32i, a9, a10, a11, a12, a2 /* the weights, both moments and the gradient */
    addi    a2, a2, 16
    access4 lsi, f0, f1, f3, f2, a2
    ee.vld.128.ip q7, a4, 16
    lsi     f4, a4, 16
    mul.s   f2, f2, f2
    mul.s   f3, f3, f4
    mov     a5, a1
    ssai    1
    each_four quick, a3
    load4   f8, f9, f10, f11, a11, ip, 0
    load4   f12, f13, f14, f15, a12, ip, 16
    load4   f4, f5, f6, f7, a10, ip, 0
    lanes   msub.s, f8, f9, f10, f11, f12, f13, f14, f15, f12, f13, f14, f15
    lanes   sub.s, f12, f13, f14, f15, f4, f5, f6, f7, f12, f13, f14, f15
    with4   msub.s, f4, f5, f6, f7, f12, f13, f14, f15, f0
    load4   f12, f13, f14, f15, a11, ip, 0
    times4  msub.s, f12, f13, f14, f15, f1
    ee.stf.128.ip f7, f6, f5, f4, a10, 0
    with4   add.s, f8, f9, f10, f11, f12, f13, f14, f15, f2
    store4  f12, f13, f14, f15, a11
    ee.stf.128.ip f11, f10, f9, f8, a5, 0
    ee.vld.128.ip q0, a5, 0
    ee.vsr.32 q0, q0
    ee.notq q0, q0
    ee.vadds.s32 q0, q0, q7
    ee.vst.128.ip q0, a5, 0
    load4   f12, f13, f14, f15, a5, ip, 0
    x_with_y mul.s
    load4   f4, f5, f6, f7, a4, ip, 0
    lanes   msub.s, f4, f5, f6, f7, f8, f9, f10, f11, f12, f13, f14, f15
    load4   f8, f9, f10, f11, a10, ip, 16
    x_with_y mul.s
    load4   f12, f13, f14, f15, a9, ip, 0
    lanes   mul.s, f8, f9, f10, f11, f8, f9, f10, f11, f4, f5, f6, f7
    times4  msub.s, f12, f13, f14, f15, f3
    store4  f12, f13, f14, f15, a9
.Lquick_end:
    retw
end_function nn_xtensa_quick_adam

/* ---- The formats of a model's weights, gradients and moments ---- */

function nn_xtensa_widen_bfloat16 /* (out, in, n) */
    srli    a4, a4, 3
    loopnez a4, .Lwiden_end
    ee.vld.128.ip q1, a3, 16
    ee.zero.q q0
    ee.vzip.16 q0, q1
    ee.vst.128.ip q0, a2, 16
    ee.vst.128.ip q1, a2, 16
.Lwiden_end:
    retw
end_function nn_xtensa_widen_bfloat16

function nn_xtensa_narrow_bfloat16 /* (out, in, dither, n) */
    broadcast_word q7, a4
    srli    a5, a5, 3
    loopnez a5, .Lnarrow_end
    ee.vld.128.ip q0, a3, 16
    ee.vld.128.ip q1, a3, 16
    ee.vadds.s32 q0, q0, q7
    ee.vadds.s32 q1, q1, q7
    ee.vunzip.16 q0, q1
    ee.vst.128.ip q1, a2, 16
.Lnarrow_end:
    retw
end_function nn_xtensa_narrow_bfloat16

/* Sets a register to the bits of NN_WEIGHT_OFFSET - 128, which stand for two planes of zero. */
.macro planes_of_zero into
    movi    \into, 0x47C
    slli    \into, \into, 20
.endm

function nn_xtensa_join_weights /* (out, high, low, n) */
    planes_of_zero a8
    broadcast_word q7, a8
    ssai    9
    srli    a5, a5, 4
    loopnez a5, .Ljoin_end
    ee.vld.128.ip q1, a4, 16
    ee.vld.128.ip q3, a3, 16
    ee.zero.q q0
    ee.zero.q q2
    ee.vzip.8 q1, q3
    ee.vzip.16 q0, q1
    ee.vzip.16 q2, q3
.irp q, q0, q1, q2, q3
    ee.vsr.32 \q, \q
    ee.vadds.s32 \q, \q, q7
    ee.vst.128.ip \q, a2, 16
.endr
.Ljoin_end:
    retw
end_function nn_xtensa_join_weights

/* q5 and q6 are the least and the largest bits so far, and q7 turns bits into planes. */
function nn_xtensa_split_weights /* (high, low, in, dither, n) */
    planes_of_zero a8
    sub     a5, a5, a8
    broadcast_word q7, a5
    addmi   a8, a8, 128 * 128
    broadcast_word q6, a8
    ee.vld.128.ip q5, a1, 0
    ssai    9
    srli    a6, a6, 4
    loopnez a6, .Lsplit_end
.irp q, q0, q1, q2, q3
    ee.vld.128.ip \q, a4, 16
.endr
.irp q, q0, q1, q2, q3
    ee.vmin.s32 q5, q5, \q
    ee.vmax.s32 q6, q6, \q
    ee.vadds.s32 \q, \q, q7
    ee.vsl.32 \q, \q
.endr
    ee.vunzip.16 q0, q1
    ee.vunzip.16 q2, q3
    ee.vunzip.8 q1, q3
    ee.vst.128.ip q1, a3, 16
    ee.vst.128.ip q3, a2, 16
.Lsplit_end:
    extreme min, a2, q5
    extreme max, a3, q6
    sub     a2, a8, a2
    sub     a3, a3, a8
    maxu    a2, a2, a3
    retw
end_function nn_xtensa_split_weights

/* ---- Adam, on two weights at a time ----
 * a10, a11: the packed moments         a12, a13: the bits of the mean, or the gradient
 * f6, f7: the gradient                 f8, f9: the mean
 * f10, f11: the mean square            f12, f13: its new term, and then its inverse root */

/* Does one operation for both weights. Each operand is given twice. */
.macro both op, d0, d1, a0, a1, b0, b1
.ifb \b0
    \op     \d0, \a0
    \op     \d1, \a1
.else
    \op     \d0, \a0, \b0
    \op     \d1, \a1, \b1
.endif
.endm

function nn_xtensa_adam /* (gradient, moments, n, scale, constants) */
    wfr     f0, a5
    access4 lsi, f1, f2, f3, f4, a6 /* the mean's decay and its gain, then the mean square's */
    lsi     f5, a6, 16              /* the number that rounds */
    l32i    a5, a6, 20              /* the start of the inverse root */
    movi    a6, -1
    slli    a6, a6, 18              /* the mean's bits */
    movi    a7, 1
    slli    a7, a7, 17              /* half of its last bit */
    srli    a4, a4, 1
    loopnez a4, .Ladam_end
    both    l16si, a12, a13, a2, a2, 0, 2
    both    l32i, a10, a11, a3, a3, 0, 4
    both    float.s, f6, f7, a12, a13, 0, 0
    both    and, a12, a13, a10, a11, a6, a6
    both    mul.s, f6, f7, f6, f7, f0, f0
    both    wfr, f8, f9, a12, a13
    both    slli, a10, a11, a10, a11, 14, 14
    both    mul.s, f12, f13, f6, f7, f4, f4
    both    mul.s, f8, f9, f8, f9, f1, f1
    both    srli, a10, a11, a10, a11, 1, 1
    both    mul.s, f12, f13, f12, f13, f6, f7
    both    wfr, f10, f11, a10, a11
    both    mul.s, f10, f11, f10, f11, f3, f3
    both    mul.s, f6, f7, f6, f7, f2, f2
    both    add.s, f10, f11, f10, f11, f12, f13
    both    add.s, f8, f9, f8, f9, f6, f7
    both    rfr, a10, a11, f10, f11
    both    srli, a8, a9, a10, a11, 1, 1
    both    sub, a8, a9, a5, a5, a8, a9
    both    wfr, f12, f13, a8, a9
    both    mul.s, f12, f13, f12, f13, f8, f9
    both    rfr, a12, a13, f8, f9
    both    add, a12, a13, a12, a13, a7, a7
    both    add.s, f12, f13, f12, f13, f5, f5
    both    and, a12, a13, a12, a13, a6, a6
    both    addmi, a10, a11, a10, a11, 4096, 4096
    both    srli, a10, a11, a10, a11, 13, 13
    both    or, a10, a11, a10, a11, a12, a13
    both    rfr, a8, a9, f12, f13
    both    s32i, a10, a11, a3, a3, 0, 4
    both    s16i, a8, a9, a2, a2, 0, 2
    addi    a2, a2, 4
    addi    a3, a3, 8
.Ladam_end:
    retw
end_function nn_xtensa_adam

/* ---- Dropout's draws, two at a time. The hash's last step changes only its low half, so the loop
 * leaves that out, and branches off for the few draws whose top half is small enough. ---- */

.macro note_if_dropped draw, offset, back
    extui   a14, \draw, 16, 16
    xor     \draw, \draw, a14
    bgeu    \draw, a5, \back
    addi    a14, a15, \offset
    s16i    a14, a2, 0
    addi    a2, a2, 2
    j       \back
.endm

function nn_xtensa_find_dropped /* (indices, counter, n, threshold, constants) */
    l32i    a7, a6, 0               /* the counter's step, and the hash's two factors */
    l32i    a8, a6, 4
    l32i    a9, a6, 8
    s32i    a2, a1, 0
    extui   a6, a5, 16, 16
    addi    a6, a6, 1
    slli    a6, a6, 16
    movi    a15, 0
    srli    a4, a4, 1
    loopnez a4, .Ldraws_end
    add     a11, a3, a7
    extui   a12, a3, 16, 16
    extui   a13, a11, 16, 16
    both    xor, a12, a13, a12, a13, a3, a11
    both    mull, a12, a13, a12, a13, a8, a8
    both    srli, a10, a14, a12, a13, 15, 15
    both    xor, a12, a13, a12, a13, a10, a14
    both    mull, a12, a13, a12, a13, a9, a9
    add     a3, a11, a7
    bltu    a12, a6, .Lfirst_is_small
.Lfirst_done:
    bltu    a13, a6, .Lsecond_is_small
.Lsecond_done:
    addi    a15, a15, 2
.Ldraws_end:
    l32i    a3, a1, 0
    sub     a2, a2, a3
    srli    a2, a2, 1
    retw
.Lfirst_is_small:
    note_if_dropped a12, 0, .Lfirst_done
.Lsecond_is_small:
    note_if_dropped a13, 1, .Lsecond_done
end_function nn_xtensa_find_dropped

#endif
