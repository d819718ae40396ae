/* Begins a function of the windowed ABI that has no locals. */
.macro function name
    .p2align 2
    .global \name
    .type \name, @function
\name:
    entry a1, 32
.endm
