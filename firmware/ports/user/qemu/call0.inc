/* Lets this board's code call a function that was built for the lx106, which has no register
 * windows (hil/build/doubles.py). That function's own name has the prefix lx106_. */

#include "../../qemu/counting.inc"

#define CALLERS_REGISTERS_BYTES 16 /* which a window overflow stores just under the stack pointer */
#define EVERY_INTERRUPT_LEVEL 15

.macro call0_function name
    .text
    .p2align 2
.Laddress_\name:
    .long lx106_\name
    .global \name
    .type \name, @function
\name:
    entry a1, 48
    or a15, a15, a15 /* Free all 16 registers now: a window cannot overflow once a1 has moved. */
    mov a12, a0
    addi a1, a1, -CALLERS_REGISTERS_BYTES
    l32r a0, .Laddress_\name

    /* The function does not count its own instructions, so the debugger's counter does. */
    movi a13, 0
    wsr a13, icount
    movi a14, EVERY_INTERRUPT_LEVEL
    wsr a14, icountlevel
    callx0 a0
    wsr a13, icountlevel
    rsr a13, icount
    read_instructions a14
    add a14, a14, a13
    wsr a14, misc0

    addi a1, a1, CALLERS_REGISTERS_BYTES
    mov a0, a12
    retw
    .size \name, . - \name
.endm
