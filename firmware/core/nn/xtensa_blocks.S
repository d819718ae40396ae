/* These are the ESP32-S3's loops for the kernels that move blocks, sum windows and run Adam.
 * kernels_xtensa.c does the edges. */
#include "target.h"
#if NN_XTENSA_KERNELS

#include "xtensa_function.inc"

/* ---- Each of these functions takes a `walk` of at least one line. Its units move from a13 to a12,
 * which then step by a5 and a4. ---- */

.macro begin_walk
    l32i    a10, a2, 0
    l32i    a11, a2, 4
    l32i    a4, a2, 8
    l32i    a5, a2, 12
    l32i    a6, a2, 16
    l32i    a7, a2, 20
    l32i    a8, a2, 24
    l32i    a9, a2, 28
.endm

.macro begin_line
    mov     a12, a10
    mov     a13, a11
.endm

.macro next_line top
    add     a10, a10, a7
    add     a11, a11, a8
    addi    a9, a9, -1
    bnez    a9, \top
    retw
.endm

/* Units go in pairs, so that none is used just after its load. */
.macro walker name, one, two
function \name
    begin_walk
    srli    a3, a6, 1
.L\name\()_line:
    begin_line
    bbci    a6, 0, .L\name\()_pairs
    \one
.L\name\()_pairs:
    loopnez a3, .L\name\()_end
    \two
.L\name\()_end:
    next_line .L\name\()_line
end_function \name
.endm

.macro put4 r0, r1, r2, r3, step=a4
    ee.stf.128.xp \r3, \r2, \r1, \r0, a12, \step
.endm

.macro copy_float
    lsxp    f0, a13, a5
    ssxp    f0, a12, a4
.endm
.macro copy_floats
    lsxp    f0, a13, a5
    lsxp    f1, a13, a5
    ssxp    f0, a12, a4
    ssxp    f1, a12, a4
.endm
walker nn_xtensa_copy_floats, copy_float, copy_floats

.macro copy_vector
    load4   f0, f1, f2, f3, a13, xp, a5
    put4    f0, f1, f2, f3
.endm
.macro copy_vectors
    load4   f0, f1, f2, f3, a13, xp, a5
    load4   f4, f5, f6, f7, a13, xp, a5
    put4    f0, f1, f2, f3
    put4    f4, f5, f6, f7
.endm
walker nn_xtensa_copy_vectors, copy_vector, copy_vectors

.macro add_float
    lsxp    f0, a13, a5
    lsi     f1, a12, 0
    add.s   f0, f0, f1
    ssxp    f0, a12, a4
.endm
.macro add_floats
    lsxp    f0, a13, a5
    lsi     f1, a12, 0
    add.s   f0, f0, f1
    lsxp    f2, a13, a5
    lsx     f3, a12, a4
    add.s   f2, f2, f3
    ssxp    f0, a12, a4
    ssxp    f2, a12, a4
.endm
walker nn_xtensa_add_floats, add_float, add_floats

#define A f0, f1, f2, f3
#define B f4, f5, f6, f7
#define C f8, f9, f10, f11
#define D f12, f13, f14, f15

.macro add_vector
    load4   A, a13, xp, a5
    load4   B, a12, ip, 0
    lanes   add.s, A, A, B
    put4    A
.endm
.macro add_vectors
    add     a14, a12, a4
    load4   A, a13, xp, a5
    load4   B, a12, ip, 0
    lanes   add.s, A, A, B
    load4   C, a13, xp, a5
    load4   D, a14, ip, 0
    lanes   add.s, C, C, D
    put4    A
    put4    C
.endm
walker nn_xtensa_add_vectors, add_vector, add_vectors

/* nn_xtensa_transpose_squares(walk, to_row_bytes, from_row_bytes). A square is loaded by rows and
 * stored by columns, so transposing costs no more than copying. */
function nn_xtensa_transpose_squares
    mov     a14, a4
    begin_walk
    addx2   a15, a14, a14
    sub     a5, a5, a15             /* from a square's last row to the next square's first */
.Lsquares_line:
    begin_line
    loopnez a6, .Lsquares_end
    load4   A, a13, xp, a14
    load4   B, a13, xp, a14
    load4   C, a13, xp, a14
    load4   D, a13, xp, a5
    put4    f0, f4, f8, f12, a3
    put4    f1, f5, f9, f13, a3
    put4    f2, f6, f10, f14, a3
    put4    f3, f7, f11, f15, a3
.Lsquares_end:
    next_line .Lsquares_line
end_function nn_xtensa_transpose_squares

/* ---- nn_xtensa_sum_window(const nn_window_sum *s), for a window that is not empty ----
 * Eight sums stay in registers over the whole window: 8 multiply-adds take 12 instructions. */

/* a6 and a7 are the steps along a line of the window, and a8 and a9 lead on to the next line. */
.macro sum_columns vectors
    load4   A, a3, ip, 16 * (\vectors - 1)
.if \vectors == 2
    load4   B, a3, ip, -16
.endif
    mov     a12, a4
    mov     a13, a5
    l32i    a14, a2, 28
.Lwindow_line_\vectors:
    loopnez a10, .Lwindow_end_\vectors
.if \vectors == 2
    load4   C, a12, ip, 16
    load4   D, a13, ip, 16
    lanes   madd.s, A, C, D
    load4   C, a12, xp, a6
    load4   D, a13, xp, a7
    lanes   madd.s, B, C, D
.else
    load4   C, a12, xp, a6
    load4   D, a13, xp, a7
    lanes   madd.s, A, C, D
.endif
.Lwindow_end_\vectors:
    add     a12, a12, a8
    add     a13, a13, a9
    addi    a14, a14, -1
    bnez    a14, .Lwindow_line_\vectors
    addi    a4, a4, 16 * \vectors
    addi    a5, a5, 16 * \vectors
    store4  A, a3
.if \vectors == 2
    store4  B, a3
.endif
.endm

.macro take_grid offset, at, step, turn
    l32i    \at, a2, \offset
    l32i    \turn, a2, \offset + 4
    l32i    \step, a2, \offset + 8
    mull    a12, \step, a10
    slli    \step, \step, 2
    sub     \turn, \turn, a12
    slli    \turn, \turn, 2
.endm

function nn_xtensa_sum_window
    l32i    a3, a2, 0
    l32i    a10, a2, 32
    l32i    a11, a2, 36
    take_grid 4, a4, a6, a8
    take_grid 16, a5, a7, a9
    bbci    a11, 2, .Lwindow_eights
    sum_columns 1
.Lwindow_eights:
    srli    a11, a11, 3
    beqz    a11, .Lwindow_done
    addi    a6, a6, -16
    addi    a7, a7, -16
.Lwindow_eight:
    sum_columns 2
    addi    a11, a11, -1
    bnez    a11, .Lwindow_eight
.Lwindow_done:
    retw
end_function nn_xtensa_sum_window

/* ---- nn_xtensa_float_adam(adam, constants, blocks >= 1, words) ----
 * This follows nn_adam_edge() on four weights at a time. madd.s overwrites what it adds to, so each
 * constant is loaded afresh, into four registers at once. A weight takes 24 instructions. */

/* Sets r0..r3 to the guess from the four floats at `at`, through the four words at a12. The vector
 * unit has the integer arithmetic: -x is ~x + 1, so `magic` holds the guess's constant plus one. */
.macro guess at, halves, magic, r0, r1, r2, r3
    ee.vld.128.ip q0, \at, 0
.if \halves
    ee.vsr.32 q0, q0
.endif
    ee.notq q0, q0
    ee.vadds.s32 q0, q0, \magic
    ee.vst.128.ip q0, a12, 0
    load4   \r0, \r1, \r2, \r3, a12, ip, 0
.endm

.macro constant r0, r1, r2, r3
    load4   \r0, \r1, \r2, \r3, a11, ip, 16
.endm

function nn_xtensa_float_adam
    l32i    a7, a2, 0               /* a7: the weights */
    l32i    a8, a2, 4               /* a8, a9: the moments */
    l32i    a9, a2, 8
    l32i    a10, a2, 12             /* a10: the gradient */
    mov     a12, a5
    ee.vld.128.ip q1, a5, 16
    ee.vld.128.ip q2, a5, 16
    ssai    1
.Ladam_block:
    mov     a11, a3
    constant D
    load4   A, a10, ip, 16
    load4   C, a9, ip, 0
    lanes   msub.s, C, A, A
    load4   B, a9, ip, 0
    lanes   msub.s, B, C, f13, f13, f13, f13
    load4   C, a8, ip, 0
    lanes   sub.s, A, A, C
    ee.stf.128.ip f7, f6, f5, f4, a9, 0
    lanes   madd.s, C, A, f12, f12, f12, f12

    guess   a9, 1, q1, A
    ee.stf.128.ip f11, f10, f9, f8, a8, 0
    lanes   mul.s, B, B, A
    constant C
    lanes   mul.s, A, B, A
    constant D
    lanes   madd.s, D, C, A
    constant C
    lanes   madd.s, C, D, A
    constant D
    lanes   madd.s, D, C, A
    constant C
    lanes   madd.s, C, B, D         /* C: the divisor */

    load4   B, a8, ip, 16
    addi    a9, a9, 16
    ee.stf.128.ip f11, f10, f9, f8, a12, 0
    guess   a12, 0, q2, D
    lanes   mul.s, A, C, D
    lanes   mul.s, B, B, D
    constant D
    constant C
    lanes   madd.s, C, D, A
    constant D
    lanes   madd.s, D, C, A
    load4   C, a7, ip, 0
    lanes   msub.s, C, B, D
    addi    a4, a4, -1
    store4  C, a7
    bnez    a4, .Ladam_block
    retw
end_function nn_xtensa_float_adam

#endif
