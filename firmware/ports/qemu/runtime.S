/* The compiler's runtime, where its instruction count matters. */

#include "function.inc"

    .text
function memcpy /* (to, from, count). memmove relies on its copying upwards. */
    mov a5, a2
    or a6, a2, a3
    extui a6, a6, 0, 2
    bnez a6, 2f
    srli a6, a4, 4
    loopnez a6, 1f
    .irp offset, 0, 4, 8, 12
    l32i a7, a3, \offset
    s32i a7, a5, \offset
    .endr
    addi a3, a3, 16
    addi a5, a5, 16
1:  extui a6, a4, 2, 2
    extui a4, a4, 0, 2
    loopnez a6, 2f
    l32i a7, a3, 0
    s32i a7, a5, 0
    addi a3, a3, 4
    addi a5, a5, 4
2:  loopnez a4, 3f
    l8ui a7, a3, 0
    s8i a7, a5, 0
    addi a3, a3, 1
    addi a5, a5, 1
3:  retw
    .size memcpy, . - memcpy

function memset /* (to, byte, count) */
    mov a5, a2
    extui a3, a3, 0, 8
    neg a6, a2
    extui a6, a6, 0, 2
    minu a6, a6, a4
    sub a4, a4, a6
    loopnez a6, 1f
    s8i a3, a5, 0
    addi a5, a5, 1
1:  slli a6, a3, 8
    or a3, a3, a6
    slli a6, a3, 16
    or a3, a3, a6
    srli a6, a4, 4
    loopnez a6, 2f
    .irp offset, 0, 4, 8, 12
    s32i a3, a5, \offset
    .endr
    addi a5, a5, 16
2:  extui a4, a4, 0, 4
    loopnez a4, 3f
    s8i a3, a5, 0
    addi a5, a5, 1
3:  retw
    .size memset, . - memset

/* This core lacks the S3's multiply-high, so the high word is made of 16-bit products. In C, LLVM
 * would see through that and call this very function. */
function __muldi3 /* (a3:a2, a5:a4) */
    mull a3, a3, a4
    mull a5, a5, a2
    add a3, a3, a5
    extui a6, a2, 16, 16
    extui a7, a4, 16, 16
    mul16u a5, a2, a4
    extui a5, a5, 16, 16
    mul16u a8, a6, a4
    add a5, a5, a8
    extui a8, a5, 16, 16
    add a3, a3, a8
    extui a5, a5, 0, 16
    mul16u a8, a2, a7
    add a5, a5, a8
    extui a5, a5, 16, 16
    add a3, a3, a5
    mul16u a8, a6, a7
    add a3, a3, a8
    mull a2, a2, a4
    retw
    .size __muldi3, . - __muldi3

/* Silicon divides and takes roots by Newton's method, in about 30 helper instructions. QEMU gives
 * the whole answer in one of them and ignores the rest, so nops keep the count here. */
.macro newton_steps
    .rept 28
    nop
    .endr
.endm

function __divsf3
    wfr f1, a2
    wfr f0, a3
    mkdadj.s f0, f1
    newton_steps
    rfr a2, f0
    retw
    .size __divsf3, . - __divsf3

function sqrtf
    wfr f1, a2
    mksadj.s f0, f1
    newton_steps
    rfr a2, f0
    retw
    .size sqrtf, . - sqrtf
