/* The assembly files share these macros. They keep to what LLVM's assembler and GNU as both accept:
 * no literals, .p2align, lsip rather than lsiu, and hardware loops of at most 256 bytes. */

/* Begins a function of the windowed ABI. All but the last 16 bytes of its frame are its own. */
.macro function name, frame=64
    .text
    .p2align 2
    .global \name
    .type   \name, @function
\name:
    entry   a1, \frame
.endm

.macro end_function name
    .size   \name, . - \name
.endm

/* Loads r0..r3 from rising addresses, then adds `step` to the pointer: a number when `form` is ip,
 * a register when it is xp. The chip silently drops the address's low four bits. */
.macro load4 r0, r1, r2, r3, pointer, form, step
    ee.ldf.128.\form \r3, \r2, \r1, \r0, \pointer, \step
.endm

/* Stores r0..r3, then moves the pointer past them. */
.macro store4 r0, r1, r2, r3, pointer
    ee.stf.128.ip \r3, \r2, \r1, \r0, \pointer, 16
.endm

/* Computes d0..d3 += factor * f8..f11. If `op` is mul.s, it assigns and does not add. */
.macro times4 op, d0, d1, d2, d3, factor
    \op     \d0, \factor, f8
    \op     \d1, \factor, f9
    \op     \d2, \factor, f10
    \op     \d3, \factor, f11
.endm

/* Computes d0..d3 = d0..d3 `op` s0..s3, or with madd.s and msub.s, d0..d3 += s0..s3 * t0..t3. */
.macro lanes op, d0, d1, d2, d3, s0, s1, s2, s3, t0, t1, t2, t3
    \op     \d0, \s0, \t0
    \op     \d1, \s1, \t1
    \op     \d2, \s2, \t2
    \op     \d3, \s3, \t3
.endm

/* Sets `into` to the min or the max of a vector's four words. It overwrites a9. */
.macro extreme op, into, q
    ee.movi.32.a \q, \into, 0
.irp lane, 1, 2, 3
    ee.movi.32.a \q, a9, \lane
    \op     \into, \into, a9
.endr
.endm
