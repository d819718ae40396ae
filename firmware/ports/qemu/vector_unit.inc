/* The ESP32-S3's ee.* instructions that the kernels use, which QEMU lacks, each as a macro of its
 * own name. They follow section 1.8 of the Technical Reference Manual (version 1.8), and were held
 * against target/xtensa/translate_tie_esp32s3.c in espressif/qemu. docs/assembly.md lists where
 * the two differ.
 *
 * Where an instruction is missing here, the build fails. */

/* ---- The unit's registers, as offsets into vector_unit (start.S). LLVM reads an offset as a
 * number only if it starts with one, hence each `0 +`. ---- */

.irp n, 0, 1, 2, 3, 4, 5, 6, 7
.set .Lq\n, 16 * \n
.endr
.set .Lspare, 128 /* room for two registers */
/* A 40-bit sum is two words: its low 16 bits, and the signed rest. */
.set .Laccx, 160
.set .Lqacc, 168 /* eight of them, or a word for each of sixteen 20-bit lanes */
/* On the chip those two views share their bits. Here one cannot read what the other wrote. */

/* ---- What every imitation needs ---- */

/* Frees a3..a7, and points a2 at the unit. Register operands go through m0 and m1. */
.macro borrow
    wsr     a2, epc2
    wsr     a3, epc3
    wsr     a4, epc4
    wsr     a5, epc5
    wsr     a6, epc6
    wsr     a7, epc7
    rsr     a2, m3
.endm

.macro give_back
    rsr     a2, epc2
    rsr     a3, epc3
    rsr     a4, epc4
    rsr     a5, epc5
    rsr     a6, epc6
    rsr     a7, epc7
.endm

/* The chip silently drops an address's low bits. The checking build traps where any is set. */
.macro aligned into, bits
#ifdef XTENSA_CHECK_ALIGN
    rsr     \into, m0
    extui   \into, \into, 0, \bits
    beqz    \into, .Laligned\@
    ill
.Laligned\@:
#endif
    rsr     \into, m0
    srli    \into, \into, \bits
    slli    \into, \into, \bits
.endm

.macro advance_ip pointer, step
    addi    \pointer, \pointer, \step
.endm

.macro advance_xp pointer, step
    add     \pointer, \pointer, \step
.endm

.macro move_words count, to, to_offset, from, from_offset
.irp i, 0, 1, 2, 3
.if \i < \count
    l32i    a4, \from, 0 + \from_offset + 4 * \i
    s32i    a4, \to, 0 + \to_offset + 4 * \i
.endif
.endr
.endm

.macro load_8 into, offset
    l8ui    \into, a2, 0 + \offset
    sext    \into, \into, 7
.endm
.macro load_16 into, offset
    l16si   \into, a2, 0 + \offset
.endm
.macro load_32 into, offset
    l32i    \into, a2, 0 + \offset
.endm

/* Runs `body` with the offset of each lane of `bits` bits. */
.macro each_lane bits, body, operands:vararg
.irp at, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
.if \at % (\bits / 8) == 0
    \body   \bits, \at, \operands
.endif
.endr
.endm

/* ---- Loads and stores ---- */

.macro four_floats op, form, r3, r2, r1, r0, pointer, step
    wsr     \pointer, m0
    aligned \pointer, 4
    \op     \r0, \pointer, 0
    \op     \r1, \pointer, 4
    \op     \r2, \pointer, 8
    \op     \r3, \pointer, 12
    rsr     \pointer, m0
    advance_\form \pointer, \step
.endm

.macro load_vector qu
    aligned a3, 4
    move_words 4, a2, .L\qu, a3, 0
.endm

.macro store_part words, bits, offset, form, pointer, step
    wsr     \pointer, m0
    borrow
    aligned a3, \bits
    move_words \words, a3, 0, a2, \offset
    give_back
    advance_\form \pointer, \step
.endm

.irp form, ip, xp
.macro ee.ldf.128.\form operands:vararg
    four_floats lsi, \form, \operands
.endm
.macro ee.stf.128.\form operands:vararg
    four_floats ssi, \form, \operands
.endm
.macro ee.vld.128.\form qu, pointer, step
    wsr     \pointer, m0
    borrow
    load_vector \qu
    give_back
    advance_\form \pointer, \step
.endm
.macro ee.vst.128.\form qv, pointer, step
    store_part 4, 4, .L\qv, \form, \pointer, \step
.endm
.macro ee.vst.l.64.\form qv, pointer, step
    store_part 2, 3, .L\qv, \form, \pointer, \step
.endm
.macro ee.vst.h.64.\form qv, pointer, step
    store_part 2, 3, (.L\qv + 8), \form, \pointer, \step
.endm
.endr

.macro fill_words count, offset
.set .Lat, \offset
.rept \count
    s32i    a4, a2, 0 + .Lat
.set .Lat, .Lat + 4
.endr
.endm

.macro ee.vldbc.16 qu, pointer
    wsr     \pointer, m0
    borrow
    aligned a3, 1
    l16ui   a3, a3, 0
    slli    a4, a3, 16
    or      a4, a4, a3
    fill_words 4, .L\qu
    give_back
.endm

.macro ee.movi.32.a qs, au, lane
    rsr     \au, m3
    l32i    \au, \au, 0 + .L\qs + 4 * \lane
.endm

.macro zero_words count, offset
    borrow
    movi    a4, 0
    fill_words \count, \offset
    give_back
.endm

.macro ee.zero.q qa
    zero_words 4, .L\qa
.endm

/* ---- Lane by lane: qa = qx op qy ---- */

.macro saturating_add_16 sum, x, y
    add     \sum, \x, \y
    clamps  \sum, \sum, 15
.endm

.macro saturating_add_32 sum, x, y
    add     a5, \x, \y
    xor     a6, a5, \x
    xor     a7, a5, \y
    and     a6, a6, a7    /* negative if the sum overflowed */
    srai    a7, \x, 31
    movi    \sum, -1
    srli    \sum, \sum, 1
    xor     \sum, \sum, a7
    movgez  \sum, a5, a6
.endm

.macro shifted_product result, x, y /* by SAR; only its low bits are kept */
    mull    \result, \x, \y
    sra     \result, \result
.endm

.macro ones_if_greater result, x, y /* of lanes that are too narrow to overflow */
    sub     \result, \y, \x
    srai    \result, \result, 31
.endm

.macro lane_of_two bits, at, op, qa, qx, qy
    load_\bits a3, (.L\qx + \at)
    load_\bits a4, (.L\qy + \at)
    \op     a3, a3, a4
    s\bits\()i a3, a2, 0 + .L\qa + \at
.endm

.macro lanewise name, bits, op
.macro ee.\name qa, qx, qy
    borrow
    each_lane \bits, lane_of_two, \op, \qa, \qx, \qy
    give_back
.endm
.endm

lanewise andq, 32, and
lanewise vmax.s32, 32, max
lanewise vmin.s32, 32, min
lanewise vmax.s16, 16, max
lanewise vmin.s16, 16, min
lanewise vmul.s16, 16, shifted_product
lanewise vadds.s16, 16, saturating_add_16
lanewise vadds.s32, 32, saturating_add_32
lanewise vcmp.gt.s8, 8, ones_if_greater

.macro lane_inverted bits, at, qa, qx
    load_32 a3, (.L\qx + \at)
    movi    a4, -1
    xor     a3, a3, a4
    s32i    a3, a2, 0 + .L\qa + \at
.endm

.macro ee.notq qa, qx
    borrow
    each_lane 32, lane_inverted, \qa, \qx
    give_back
.endm

.macro lane_shifted bits, at, qa, qs
    load_32 a3, (.L\qs + \at)
    sll     a3, a3
    bbci    a5, 5, .Lwithin\@
    movi    a3, 0
.Lwithin\@:
    s32i    a3, a2, 0 + .L\qa + \at
.endm

.macro lane_shifted_right bits, at, qa, qs
    load_32 a3, (.L\qs + \at)
    sra     a3, a3
    s32i    a3, a2, 0 + .L\qa + \at
.endm

.macro ee.vsr.32 qa, qs
    borrow
    each_lane 32, lane_shifted_right, \qa, \qs
    give_back
.endm

/* Left by SAR itself, where the core's own sll shifts by 32 - SAR. */
.macro ee.vsl.32 qa, qs
    borrow
    rsr     a5, sar
    ssl     a5
    each_lane 32, lane_shifted, \qa, \qs
    wsr     a5, sar
    give_back
.endm

/* ---- Zips. Lane i of q0 and of q1 become lanes 2i and 2i + 1 of the pair, and back ---- */

.macro move_lane bits, to, from
    load_\bits a3, (\from)
    s\bits\()i a3, a2, 0 + \to
.endm

.macro zip_lane bits, at, q0, q1
    move_lane \bits, (.Lspare + 2 * \at), (.L\q0 + \at)
    move_lane \bits, (.Lspare + 2 * \at + \bits / 8), (.L\q1 + \at)
.endm

.macro unzip_lane bits, at, q0, q1
    move_lane \bits, (.L\q0 + \at), (.Lspare + 2 * \at)
    move_lane \bits, (.L\q1 + \at), (.Lspare + 2 * \at + \bits / 8)
.endm

.irp bits, 8, 16, 32
.macro ee.vzip.\bits q0, q1
    borrow
    each_lane \bits, zip_lane, \q0, \q1
    move_words 4, a2, .L\q0, a2, .Lspare
    move_words 4, a2, .L\q1, a2, (.Lspare + 16)
    give_back
.endm
.macro ee.vunzip.\bits q0, q1
    borrow
    move_words 4, a2, .Lspare, a2, .L\q0
    move_words 4, a2, (.Lspare + 16), a2, .L\q1
    each_lane \bits, unzip_lane, \q0, \q1
    give_back
.endm
.endr

/* ---- The 40-bit sums, held in a6 (the low 16 bits) and a7 while they are worked on ---- */

.macro take_sum offset
    l32i    a6, a2, 0 + \offset
    l32i    a7, a2, 0 + \offset + 4
.endm

.macro add_to_sum term
    srai    a4, \term, 16
    extui   \term, \term, 0, 16
    add     a7, a7, a4
    add     a6, a6, \term
.endm

/* Carries, saturates to 40 bits, and stores. */
.macro put_sum offset
    srli    a4, a6, 8
    srli    a4, a4, 8
    add     a7, a7, a4
    slli    a4, a7, 8
    srai    a4, a4, 8
    sub     a4, a4, a7    /* 0 if it fits */
    srai    a3, a7, 31
    movi    a5, -1
    xor     a5, a5, a3
    movnez  a6, a5, a4
    extui   a6, a6, 0, 16
    movi    a5, -1
    srli    a5, a5, 9
    xor     a5, a5, a3
    movnez  a7, a5, a4
    s32i    a6, a2, 0 + \offset
    s32i    a7, a2, 0 + \offset + 4
.endm

/* Shifts the sum right by the low six bits of m0, and leaves it saturated to 32 bits in a3. */
.macro shift_sum offset
    take_sum \offset
    rsr     a5, m0
    extui   a5, a5, 0, 6
    slli    a3, a7, 16
    or      a3, a3, a6
    srai    a7, a7, 16    /* a7:a3 is the whole */
    beqz    a5, .Lshifted\@
    rsr     a6, sar
    ssr     a5
    src     a3, a7, a3
    sra     a7, a7
    wsr     a6, sar
    bbci    a5, 5, .Lbelow_32\@
    mov     a3, a7
    srai    a7, a7, 31
.Lbelow_32\@:
    split_sum \offset
.Lshifted\@:
    srai    a4, a3, 31
    sub     a4, a4, a7    /* 0 if it fits */
    srai    a7, a7, 31
    movi    a5, -1
    srli    a5, a5, 1
    xor     a5, a5, a7
    movnez  a3, a5, a4
.endm

/* Stores a7:a3 as a sum. */
.macro split_sum offset
    extui   a4, a3, 0, 16
    s32i    a4, a2, 0 + \offset
    extui   a4, a3, 16, 16
    slli    a5, a7, 16
    or      a4, a4, a5
    s32i    a4, a2, 0 + \offset + 4
.endm

.macro ee.zero.qacc
    zero_words 16, .Lqacc
.endm

.macro ee.zero.accx
    zero_words 2, .Laccx
.endm

.macro ee.ld.accx.ip pointer, step
    wsr     \pointer, m0
    borrow
    aligned a4, 3
    l32i    a3, a4, 0
    l32i    a7, a4, 4
    sext    a7, a7, 7
    split_sum .Laccx
    give_back
    advance_ip \pointer, \step
.endm

/* The top 24 bits are written as zeros, whatever the sign. */
.macro ee.st.accx.ip pointer, step
    wsr     \pointer, m0
    borrow
    aligned a3, 3
    take_sum .Laccx
    slli    a4, a7, 16
    or      a4, a4, a6
    s32i    a4, a3, 0
    extui   a4, a7, 16, 8
    s32i    a4, a3, 4
    give_back
    advance_ip \pointer, \step
.endm

.macro ee.srs.accx au, shift, zero
    wsr     \shift, m0
    borrow
    shift_sum .Laccx
    wsr     a3, m1
    give_back
    rsr     \au, m1
.endm

/* Bytes are cut out of whole words, since QEMU spends most of its time on each load. */
.macro byte_of into, word, i
    slli    \into, \word, 24 - 8 * \i
    srai    \into, \into, 24
.endm

.macro dot_8 qx, qy
    movi    a3, 0
.irp at, 0, 4, 8, 12
    l32i    a6, a2, 0 + .L\qx + \at
    l32i    a7, a2, 0 + .L\qy + \at
.irp i, 0, 1, 2
    byte_of a4, a6, \i
    byte_of a5, a7, \i
    mull    a4, a4, a5
    add     a3, a3, a4
.endr
    srai    a6, a6, 24
    srai    a7, a7, 24
    mull    a6, a6, a7
    add     a3, a3, a6
.endr
    take_sum .Laccx
    add_to_sum a3
    put_sum .Laccx
.endm

.macro ee.vmulas.s8.accx qx, qy
    borrow
    dot_8   \qx, \qy
    give_back
.endm

/* The product takes its operands before the load replaces either. */
.irp form, ip, xp
.macro ee.vmulas.s8.accx.ld.\form qu, pointer, step, qx, qy
    wsr     \pointer, m0
    borrow
    dot_8   \qx, \qy
    load_vector \qu
    give_back
    advance_\form \pointer, \step
.endm
.endr

.macro add_product bits, at, qx, qy
    load_16 a3, (.L\qx + \at)
    load_16 a4, (.L\qy + \at)
    mull    a3, a3, a4
    add_to_sum a3
.endm

.macro ee.vmulas.s16.accx qx, qy
    borrow
    take_sum .Laccx
    each_lane 16, add_product, \qx, \qy
    put_sum .Laccx
    give_back
.endm

.macro lane_product bits, at, qx, qy
    take_sum (.Lqacc + 4 * \at)
    add_product \bits, \at, \qx, \qy
    put_sum (.Lqacc + 4 * \at)
.endm

.macro ee.vmulas.s16.qacc qx, qy
    borrow
    each_lane 16, lane_product, \qx, \qy
    give_back
.endm

.macro scaled_lane bits, at, qx, qy, lane
    take_sum (.Lqacc + 4 * \at)
    load_16 a3, (.L\qx + \at)
    load_16 a4, (.L\qy + 2 * \lane)
    mull    a3, a3, a4
    add_to_sum a3
    put_sum (.Lqacc + 4 * \at)
.endm

.macro ee.vsmulas.s16.qacc qx, qy, lane
    borrow
    each_lane 16, scaled_lane, \qx, \qy, \lane
    give_back
.endm

.macro lane_result bits, at, qu
    shift_sum (.Lqacc + 4 * \at)
    clamps  a3, a3, 15
    s16i    a3, a2, 0 + .L\qu + \at
.endm

.macro ee.srcmb.s16.qacc qu, shift, zero
    wsr     \shift, m0
    borrow
    each_lane 16, lane_result, \qu
    give_back
.endm

.macro lane_into_sum bits, at, qs
    load_\bits a3, (.L\qs + \at)
.if \bits == 8
    s32i    a3, a2, 0 + .Lqacc + 4 * \at
.else
    srai    a7, a3, 31
    split_sum (.Lqacc + 4 * \at)
.endif
.endm

.irp bits, 8, 16
.macro ee.mov.s\bits\().qacc qs
    borrow
    each_lane \bits, lane_into_sum, \qs
    give_back
.endm
.endr

/* ---- Arithmetic with a load or a store. It takes its operands before the load replaces one, and
 * the store takes its register before the arithmetic replaces that. ---- */

.irp name, vmulas.s16.accx, vmulas.s16.qacc
.macro ee.\name\().ld.ip qu, pointer, step, qx, qy
    ee.\name \qx, \qy
    ee.vld.128.ip \qu, \pointer, \step
.endm
.endr

.irp name, vmin.s32, vmin.s16, vadds.s16
.macro ee.\name\().ld.incp qu, pointer, qa, qx, qy
    ee.\name \qa, \qx, \qy
    ee.vld.128.ip \qu, \pointer, 16
.endm
.endr

.macro ee.vmax.s16.st.incp qv, pointer, qa, qx, qy
    ee.vst.128.ip \qv, \pointer, 16
    ee.vmax.s16 \qa, \qx, \qy
.endm

/* ---- QACC's 20-bit lanes ---- */

.macro short_product bits, at, qx, qy
    load_8  a3, (.L\qx + \at)
    load_8  a4, (.L\qy + \at)
    mull    a3, a3, a4
    l32i    a4, a2, 0 + .Lqacc + 4 * \at
    add     a3, a3, a4
    clamps  a3, a3, 19
    s32i    a3, a2, 0 + .Lqacc + 4 * \at
.endm

.macro ee.vmulas.s8.qacc qx, qy
    borrow
    each_lane 8, short_product, \qx, \qy
    give_back
.endm

.macro short_result bits, at, qu
    l32i    a3, a2, 0 + .Lqacc + 4 * \at
    sra     a3, a3
    s32i    a3, a2, 0 + .Lqacc + 4 * \at
    clamps  a3, a3, 7
    s8i     a3, a2, 0 + .L\qu + \at
.endm

.macro ee.srcmb.s8.qacc qu, shift, zero
    wsr     \shift, m0
    borrow
    rsr     a6, sar
    rsr     a5, m0
    ssr     a5
    each_lane 8, short_result, \qu
    wsr     a6, sar
    give_back
.endm
