/* This is the int8 matmul and transpose for the ESP32-S3's vector unit. int8_xtensa.c does the
 * edges. What a load or a multiply writes is ready for the instruction after next. */
#include "target.h"
#if NN_XTENSA_KERNELS

#include "xtensa_function.inc"

/* ---- nn_xtensa_int8_matvec(out, b, b_stride, n, a, k, zeros) ----
 * Up to six vectors of a stay in q0..q5, and every row of b streams past them through q6 and q7.
 * A longer a takes several passes of about equal size, which hand their sums on through the stack.
 * With six vectors, 96 multiply-adds take 9 cycles. n is at most 160.
 *
 * a2: out, 16 bytes early           a3: b, at this pass's vectors       a4: b_stride
 * a5: groups of four rows of b, less one            a6: a               a7: vectors left
 * a8: b, walking                    a9: a8's step to a new row
 * a10, a11: sums in and out         a12: 0          a13: a result */

/* Multiplies q`now` by vector `at` of the pass, and loads what is needed two multiplies later. The
 * final group loads nothing that lies beyond b. */
.macro multiply_vector size, column, at, final, now
.if \final && \column * \size + \at + 2 >= 4 * \size
    ee.vmulas.s8.accx q\now, q\at
.elseif (\at + 3) % \size == 0
    ee.vmulas.s8.accx.ld.xp q\now, a8, a9, q\now, q\at
.else
    ee.vmulas.s8.accx.ld.ip q\now, a8, 16, q\now, q\at
.endif
.endm

/* Eight vectors still take only one pass. The columns run forwards and backwards in turn, so that
 * each starts with the two vectors that the last one ended with. Those are in q0 and q1. */
.macro multiply_in_turn column, at, final, now, vector
.if \final && 8 * \column + \at + 2 >= 32
    ee.vmulas.s8.accx q\now, q\vector
.elseif \at == 5
    ee.vmulas.s8.accx.ld.xp q\now, a8, a4, q\now, q\vector
.elseif (\column + \at / 6) % 2 == 0
    ee.vmulas.s8.accx.ld.ip q\now, a8, 16, q\now, q\vector
.else
    ee.vmulas.s8.accx.ld.ip q\now, a8, -16, q\now, q\vector
.endif
.endm

.macro column_of_eight column, final, step, leap, third, fourth, fifth, sixth
    multiply_in_turn \column, 0, \final, 6, 0
    multiply_in_turn \column, 1, \final, 7, 1
    ee.vld.128.ip q0, a6, \step
    ee.vld.128.ip q1, a6, \leap
    multiply_in_turn \column, 2, \final, 6, \third
    multiply_in_turn \column, 3, \final, 7, \fourth
    multiply_in_turn \column, 4, \final, 6, \fifth
    multiply_in_turn \column, 5, \final, 7, \sixth
    multiply_in_turn \column, 6, \final, 6, 1
    multiply_in_turn \column, 7, \final, 7, 0
.endm

.macro multiply_column size, column, final
    ee.ld.accx.ip a10, 8
.if \size == 8 && \column % 2 == 0
    column_of_eight \column, \final, -16, -96, 2, 3, 4, 5
.elseif \size == 8
    column_of_eight \column, \final, 16, 96, 5, 4, 3, 2
.else
.irp at, 0, 1, 2, 3, 4, 5
.if \at < \size && (\column * \size + \at) % 2 == 0
    multiply_vector \size, \column, \at, \final, 6
.elseif \at < \size
    multiply_vector \size, \column, \at, \final, 7
.endif
.endr
.endif
.endm

.macro partial_group size, final
.irp column, 0, 1, 2, 3
    multiply_column \size, \column, \final
    ee.st.accx.ip a11, 8
.endr
.endm

/* Each result is stored while the next sum is on its way out of the multiplier. */
.macro result_group size, final
    multiply_column \size, 0, \final
    addi    a2, a2, 16
    ee.srs.accx a13, a12, 0
.irp column, 1, 2, 3
    multiply_column \size, \column, \final
    s32i    a13, a2, 4 * \column - 4
    ee.srs.accx a13, a12, 0
.endr
    s32i    a13, a2, 12
.endm

.macro load_ahead size, count, into
.if \count % \size == 0
    ee.vld.128.xp \into, a8, a9
.else
    ee.vld.128.ip \into, a8, 16
.endif
.endm

.macro pass group, size
.irp at, 0, 1, 2, 3, 4, 5
.if \at < \size
    ee.vld.128.ip q\at, a6, 16
.endif
.endr
.if \size == 8
    addi    a6, a6, 16              /* at the last vector */
.else
    addi    a9, a4, 16 - 16 * \size
.endif
    mov     a8, a3
    load_ahead \size, 1, q6
    load_ahead \size, 2, q7
    loopnez a5, .L\group\()_\size\()_end
    \group  \size, 0
.L\group\()_\size\()_end:
    \group  \size, 1
.endm

.macro last_pass size
.Llast_pass_\size:
    pass    result_group, \size
    retw
.endm

.macro partial_pass size
.Lpartial_pass_\size:
    mov     a11, a1
    pass    partial_group, \size
    mov     a10, a1
    addi    a3, a3, 16 * \size
    addi    a7, a7, -\size
    j       .Lpass
.endm

/* A conditional branch does not reach as far as the passes. */
.macro jump_unless branch, vectors, label
    \branch a7, \vectors, .Lnot_\@
    j       \label
.Lnot_\@:
.endm

function nn_xtensa_int8_matvec, 1312 /* the sums, and 32 bytes for the ABI */
    addmi   a10, a1, 8 * 160
    l32i    a10, a10, 32            /* the seventh argument is in the caller's frame */
    srli    a5, a5, 2
    srli    a7, a7, 4
    addi    a5, a5, -1
    addi    a2, a2, -16
    movi    a12, 0
    j       .Lpass
.irp size, 4, 5, 6
    partial_pass \size
.endr
.Lpass:
    bgei    a7, 7, .Lseveral_passes
    bgei    a7, 4, .Lfrom_4
    jump_unless bnei, 1, .Llast_pass_1
    jump_unless bnei, 2, .Llast_pass_2
    j       .Llast_pass_3
.Lfrom_4:
    jump_unless bnei, 5, .Llast_pass_5
    jump_unless bnei, 4, .Llast_pass_4
    j       .Llast_pass_6
.Lseveral_passes:
    movi    a13, 11
    jump_unless blt, a13, .Lpartial_pass_6
    jump_unless bnei, 8, .Llast_pass_8
    jump_unless beqi, 7, .Lpartial_pass_5
    j       .Lpartial_pass_4
.irp size, 1, 2, 3, 4, 5, 6, 8
    last_pass \size
.endr
end_function nn_xtensa_int8_matvec

/* ---- nn_xtensa_int8_transpose(out, out_stride, in, in_stride, blocks of 16 columns) ----
 * Eight rows of `in`. Three rounds of zips leave two of their columns in each register. */

function nn_xtensa_int8_transpose
    loopnez a6, .Ltranspose_end
    mov     a7, a4
.irp q, q0, q1, q2, q3, q4, q5, q6, q7
    ee.vld.128.xp \q, a7, a5
.endr
    addi    a4, a4, 16
    ee.vzip.8 q0, q1
    ee.vzip.8 q2, q3
    ee.vzip.8 q4, q5
    ee.vzip.8 q6, q7
    ee.vzip.16 q0, q2
    ee.vzip.16 q1, q3
    ee.vzip.16 q4, q6
    ee.vzip.16 q5, q7
    ee.vzip.32 q0, q4
    ee.vzip.32 q2, q6
    ee.vzip.32 q1, q5
    ee.vzip.32 q3, q7
.irp q, q0, q4, q2, q6, q1, q5, q3, q7
    ee.vst.l.64.xp \q, a2, a3
    ee.vst.h.64.xp \q, a2, a3
.endr
.Ltranspose_end:
    retw
end_function nn_xtensa_int8_transpose

#endif
