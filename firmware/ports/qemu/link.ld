/* QEMU's kc705 has its RAM at 0. start.S maps it to 0x40000000, where an ESP32-S3 has its code. */
MAPPED = 0x40000000;
ENTRY(physical_start)
physical_start = _start - MAPPED;

SECTIONS {
    . = 0x42000000;
    .text : AT(ADDR(.text) - MAPPED) { *(.vectors) *(.literal .literal.* .text .text.*) }
    .rodata : ALIGN(16) { *(.rodata .rodata.*) }
    /* On a page of its own: QEMU slows down on each write to a page that also holds code. */
    .data ALIGN(4096) : { *(.data .data.*) }
    .bss : ALIGN(16) { *(.bss .bss.* COMMON) }
    /DISCARD/ : { *(.eh_frame .comment .llvm_addrsig) }
}
