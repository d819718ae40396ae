/* These int8 kernels work along a row, on the ESP32-S3's vector unit. int8_kernels.h says what each
 * does. What a load or a multiply writes is ready for the instruction after next, so the loops keep
 * that distance where they can. Where a load is fused with arithmetic, it is for the next turn.
 *
 * Sources differ on whether a vector sum saturates at -32767 or -32768, so each such sum is then
 * clamped to a higher bound. */
#include "target.h"
#if NN_XTENSA_KERNELS

#include "xtensa_function.inc"

/* Starts a hardware loop over n elements, which ends at .L`name`_end. */
.macro each_block name, n
    srli    \n, \n, 4
    loopnez \n, .L\name\()_end
.endm

/* Sets every 16-bit lane of q. */
.macro broadcast q, value
    s16i    \value, a1, 0
    ee.vldbc.16 \q, a1
.endm

/* Puts half of 2^shift in every lane, or 0 if there is no shift. */
.macro broadcast_half q, shift
    movi    a9, 1
    ssl     \shift
    sll     a9, a9
    srli    a9, a9, 1
    broadcast \q, a9
.endm

/* Folds the least values in q6 and the most in q7, until they are lanes 1 and 0 of q7. The least
 * becomes -least - 1, which cannot overflow. */
.macro fold_extremes bits
    ee.notq q6, q6
.rept 4 - \bits / 16
    ee.vunzip.\bits q7, q6
    ee.vmax.s\bits q7, q7, q6
.endr
.endm

function nn_xtensa_int8_copy /* (out, in, n) */
    srli    a5, a4, 1
    each_block copy, a5
    ee.vld.128.ip q0, a3, 16
    ee.vld.128.ip q1, a3, 16
    ee.vst.128.ip q0, a2, 16
    ee.vst.128.ip q1, a2, 16
.Lcopy_end:
    bbci    a4, 4, .Lcopy_done
    ee.vld.128.ip q0, a3, 16
    ee.vst.128.ip q0, a2, 16
.Lcopy_done:
    retw
end_function nn_xtensa_int8_copy

function nn_xtensa_int8_gate /* (gates, values, n) */
    ee.zero.q q7
    each_block gate, a4
    ee.vld.128.ip q1, a2, 0
    ee.vld.128.ip q0, a3, 16
    ee.vcmp.gt.s8 q1, q1, q7
    ee.andq q0, q0, q1
    ee.vst.128.ip q0, a2, 16
.Lgate_end:
    retw
end_function nn_xtensa_int8_gate

function nn_xtensa_int8_requantize /* (out, in, n, squares) */
    mov     a8, a3
    ee.vld.128.ip q0, a8, 16
    ee.zero.q q6
    ee.zero.q q7
    srli    a4, a4, 3
    loopnez a4, .Lpeak_end
    ee.vmin.s32.ld.incp q1, a8, q6, q6, q0
    ee.vmax.s32 q7, q7, q0
    ee.vmin.s32.ld.incp q0, a8, q6, q6, q1
    ee.vmax.s32 q7, q7, q1
.Lpeak_end:
    fold_extremes 32
    ee.movi.32.a q7, a6, 0
    ee.movi.32.a q7, a7, 1
    addi    a7, a7, 1
    max     a6, a6, a7
    nsau    a7, a6
    addi    a7, a7, -2              /* The peak's top bit moves to bit 29. */
    wsr     a7, sar
    ee.vld.128.ip q0, a3, 16
    ee.zero.accx
    loopnez a4, .Lrequantize_end
    ee.vld.128.ip q1, a3, 16
    ee.vsl.32 q2, q0
    ee.vsl.32 q3, q1
    ee.vunzip.16 q2, q3
    ee.vmulas.s16.accx.ld.ip q0, a3, 16, q3, q3
    ee.vst.128.ip q3, a2, 16
.Lrequantize_end:
    ee.st.accx.ip a5, 0
    mov     a2, a6
    retw
end_function nn_xtensa_int8_requantize

/* ---- axpby and multiply: q0 is from a, q1 from b, and q6 and q7 are the extremes so far ---- */

.macro axpby_terms
    ee.vmulas.s16.qacc q1, q4
    ee.vmulas.s16.qacc.ld.ip q0, a3, 16, q0, q3
.endm

.macro multiply_terms
    ee.vmulas.s16.qacc.ld.ip q0, a3, 16, q0, q1
.endm

/* While the sums leave the multiplier, the last turn's result joins the least. */
.macro combine_rows name, b, n, shift
    broadcast_half q5, \shift
    ee.vld.128.ip q0, a3, 16
    ee.vld.128.ip q1, \b, 16
.irp q, q2, q6, q7
    ee.zero.q \q
.endr
    srli    \n, \n, 3
    loopnez \n, .L\name\()_end
    ee.mov.s16.qacc q5
    \name\()_terms
    ee.vmin.s16.ld.incp q1, \b, q6, q6, q2
    ee.srcmb.s16.qacc q2, \shift, 0
    ee.vmax.s16.st.incp q2, a2, q7, q7, q2
.L\name\()_end:
    ee.vmin.s16 q6, q6, q2
    fold_extremes 16
    ee.movi.32.a q7, a2, 0
    srai    a3, a2, 16
    sext    a2, a2, 15
    addi    a3, a3, 1
    max     a2, a2, a3
    retw
.endm

function nn_xtensa_int8_axpby /* (out, a, fa, b, fb, n, shift) */
    l32i    a8, a1, 64              /* the seventh argument is in the caller's frame */
    broadcast q3, a4
    broadcast q4, a6
    combine_rows axpby, a5, a7, a8
end_function nn_xtensa_int8_axpby

function nn_xtensa_int8_multiply /* (out, a, b, n, shift) */
    combine_rows multiply, a4, a5, a6
end_function nn_xtensa_int8_multiply

function nn_xtensa_int8_dot /* (a, b, n) */
    ee.zero.accx
    each_block dot, a4
    ee.vld.128.ip q0, a2, 16
    ee.vld.128.ip q1, a3, 16
    ee.vld.128.ip q2, a2, 16
    ee.vld.128.ip q3, a3, 16
    ee.vmulas.s16.accx q0, q1
    ee.vmulas.s16.accx q2, q3
.Ldot_end:
    ee.st.accx.ip a1, 0
    l32i    a3, a1, 4
    l32i    a2, a1, 0
    sext    a3, a3, 7
    retw
end_function nn_xtensa_int8_dot

/* The 16-bit lanes can shift only as part of a multiply, so this multiplies by one. */
function nn_xtensa_int8_pack /* (out, in, n, shift, least) */
    broadcast_half q4, a5
    movi    a8, 1
    broadcast q5, a8
    broadcast q6, a6
    movi    a8, 127
    broadcast q7, a8
    ssr     a5
    ee.vld.128.ip q0, a3, 16
    each_block pack, a4
.irp q, q2, q3
    ee.vadds.s16.ld.incp q0, a3, \q, q0, q4
    ee.vmul.s16 \q, \q, q5
.endr
.irp q, q2, q3
    ee.vmax.s16 \q, \q, q6
    ee.vmin.s16 \q, \q, q7
.endr
    ee.vunzip.8 q2, q3
    ee.vst.128.ip q2, a2, 16
.Lpack_end:
    retw
end_function nn_xtensa_int8_pack

function nn_xtensa_int8_widen /* (out, high, low, n) */
    movi    a8, 128
    addmi   a8, a8, -32768          /* 128 in both bytes */
    broadcast q5, a8
    movi    a8, -128
    broadcast q6, a8
    movi    a8, 1
    addmi   a8, a8, -32768
    broadcast q7, a8
    movi    a6, 16
    bnez    a4, .Lwiden_rows
    addi    a4, a1, 16              /* with no `low`, 16 bytes of the frame and a step of 0 */
    ee.vst.128.ip q5, a4, 0
    movi    a6, 0
.Lwiden_rows:
    each_block widen, a5
    ee.vld.128.xp q0, a4, a6
    ee.vld.128.ip q1, a3, 16
    ee.vzip.8 q0, q1
.irp q, q0, q1
    ee.vadds.s16 \q, \q, q6
    ee.vmax.s16 \q, \q, q7
    ee.vst.128.ip \q, a2, 16
.endr
.Lwiden_end:
    retw
end_function nn_xtensa_int8_widen

/* One product, plus the half that rounds it, cannot overflow a 20-bit lane. */
function nn_xtensa_int8_scale_rows /* (rows, stride, count, factors, n) */
    movi    a8, 64
    addmi   a8, a8, 64 * 256
    broadcast q7, a8
    movi    a8, 7
    beqz    a6, .Lweigh_done
.Lweigh_columns:
    ee.vld.128.ip q6, a5, 16
    mov     a9, a2
    loopnez a4, .Lweigh_end
    ee.vld.128.ip q0, a9, 0
    ee.mov.s8.qacc q7
    ee.vmulas.s8.qacc q0, q6
    ee.srcmb.s8.qacc q0, a8, 0
    ee.vst.128.xp q0, a9, a3
.Lweigh_end:
    addi    a6, a6, -16
    addi    a2, a2, 16
    bnez    a6, .Lweigh_columns
.Lweigh_done:
    retw
end_function nn_xtensa_int8_scale_rows

/* With the decay's, there are three products, which cannot overflow a 40-bit lane. The first is the
 * half that rounds. */
.macro update_gradient
    ee.zero.qacc
    ee.vmulas.s16.qacc q3, q6
    ee.vmulas.s16.qacc q2, q4
.endm

.macro update_half weights
    ee.srcmb.s16.qacc q2, a4, 0
    ee.vadds.s16.ld.incp q2, a7, \weights, \weights, q2
.endm

function nn_xtensa_int8_update /* (const nn_int16_update *) */
    l32i    a5, a2, 0               /* high, low and gradient */
    l32i    a6, a2, 4
    l32i    a7, a2, 8
    l32i    a3, a2, 12              /* n and shift */
    l32i    a4, a2, 16
    l16si   a10, a2, 20
    l16si   a11, a2, 22
    broadcast q4, a10               /* the factors of the gradient and the weight */
    neg     a11, a11
    broadcast q5, a11
    addi    a10, a4, -7             /* q3 times q6 is half of 2^shift */
    broadcast_half q6, a10
    movi    a10, 128
    broadcast q3, a10
    movi    a10, -127
    slli    a10, a10, 8
    broadcast q7, a10
    ee.vld.128.ip q2, a7, 16
    each_block update, a3
    ee.vld.128.ip q0, a6, 0
    ee.vld.128.ip q1, a5, 0
    update_gradient
    ee.vzip.8 q0, q1
    ee.vmulas.s16.qacc q0, q5
    update_half q0
    update_gradient
    ee.vmulas.s16.qacc q1, q5
    ee.vmax.s16 q0, q0, q7
    update_half q1
    ee.vmax.s16 q1, q1, q7
    ee.vunzip.8 q0, q1
    ee.vst.128.ip q0, a6, 16
    ee.vst.128.ip q1, a5, 16
.Lupdate_end:
    retw
end_function nn_xtensa_int8_update

#endif
