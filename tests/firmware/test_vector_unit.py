"""The xtensa board's imitations of the S3's own instructions, and its counting, in bare programs.

What each instruction should do is written here from the Technical Reference Manual, section 1.8.
"""

import operator
import shutil
import subprocess

import numpy as np
import pytest

from hil.build.xtensa import build_xtensa
from hil.errors import FirmwareError
from hil.virtual.settings import QEMU

pytestmark = pytest.mark.xtensa

RESULT_BYTES = 32
PORT_FILES = (
    "start.S", "cache.S", "cache.h", "cpu.h", "link.ld", "counting.inc", "function.inc",
    "vector_unit.inc",
)  # fmt: skip
PROGRAM = """
#include "../ports/qemu/function.inc"
    .text
{cases}
    .p2align 2
.Lresults: .long results
.Lsize: .long {size}
function main
{calls}
    movi a2, 4
    movi a3, 1
    l32r a4, .Lresults
    l32r a5, .Lsize
    .byte 0x00, 0x51, 0x00 /* simcall: write */
    j .Lexit
function panic
.Lexit:
    movi a2, 1
    movi a3, 0
    .byte 0x00, 0x51, 0x00 /* simcall: exit */
    .data
    .p2align 4
input: .byte {input}
    .bss
    .p2align 4
results: .space {size}
"""
# A case starts with X in q0 and Y in q1, a2 at its result, a3 at X, and a4 and a5 at the counters.
CASE = """
    .p2align 2
.Lpool{n}: .long results + {offset}
.Lin{n}: .long input
.Linstructions{n}: .long cpu_instructions
.Ltally{n}: .long nn_read_cpu_counts
function case{n}
    l32r a2, .Lpool{n}
    l32r a3, .Lin{n}
    l32r a4, .Linstructions{n}
    l32r a5, .Ltally{n}
    ee.vld.128.ip q0, a3, 16
    ee.vld.128.ip q1, a3, -16
{body}
    retw
"""

X = np.array([-32768, 32767, -32768, 32767, 0x7F80, -129, 12345, -2], "<i2")
Y = np.array([-32768, 32767, 32767, -1, 0x7F80, 255, -23456, 0], "<i2")


def lanes(vector, bits):
    return vector.view(f"<i{bits // 8}").astype(np.int64)


def held(values, bits):
    return np.clip(values, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def stored(values, bits):
    return np.atleast_1d(values).astype(f"<i{bits // 8}").tobytes()


def zipped(bits):
    return stored(np.stack([lanes(X, bits), lanes(Y, bits)], axis=1), bits)


def unzipped(bits):
    return stored(lanes(np.concatenate([X, Y]), bits).reshape(-1, 2).T.ravel(), bits)


def repeated(times, instruction):
    return f"movi a8, {times}; loop a8, 1f; {instruction}; 1: nop"


Q2 = "ee.vst.128.ip q2, a2, 0"
BOTH = "ee.vst.128.ip q0, a2, 16; ee.vst.128.ip q1, a2, 0"
ACCX = "ee.st.accx.ip a2, 8"
MOVED = "sub a8, a8, a3; s32i a8, a2, 16"  # how far a8 is from X
X8, Y8, X16, Y16 = lanes(X, 8), lanes(Y, 8), lanes(X, 16), lanes(Y, 16)
LOW_40 = 2**40 - 1
SUM = int.from_bytes(X.tobytes()[8:13], "little", signed=True)  # as ld.accx reads X + 8

LANEWISE = {
    "andq": (32, operator.and_),
    "vmax.s32": (32, np.maximum),
    "vmin.s32": (32, np.minimum),
    "vmax.s16": (16, np.maximum),
    "vmin.s16": (16, np.minimum),
    "vadds.s16": (16, lambda x, y: held(x + y, 16)),
    "vadds.s32": (32, lambda x, y: held(x + y, 32)),
    "vmul.s16": (16, lambda x, y: x * y >> 3),
    "vcmp.gt.s8": (8, lambda x, y: -1 * (x > y)),
}
IMITATIONS = {
    **{
        name: (
            f"ssai 3; ee.{name} q2, q0, q1; {Q2}",
            stored(op(lanes(X, bits), lanes(Y, bits)), bits),
        )
        for name, (bits, op) in LANEWISE.items()
    },
    **{f"vzip.{n}": (f"ee.vzip.{n} q0, q1; {BOTH}", zipped(n)) for n in (8, 16, 32)},
    **{f"vunzip.{n}": (f"ee.vunzip.{n} q0, q1; {BOTH}", unzipped(n)) for n in (8, 16, 32)},
    "notq": (f"ee.notq q2, q0; {Q2}", (~X).tobytes()),
    "zero.q": (f"ee.zero.q q0; {BOTH}", bytes(16) + Y.tobytes()),
    "vsl.32": (f"ssai 5; ee.vsl.32 q2, q0; {Q2}", stored(lanes(X, 32) << 5, 32)),
    "vsr.32": (f"ssai 5; ee.vsr.32 q2, q0; {Q2}", stored(lanes(X, 32) >> 5, 32)),
    "movi.32.a": ("ee.movi.32.a q1, a8, 3; s32i a8, a2, 0", Y.tobytes()[12:]),
    "vld drops four bits": (
        f"addi a8, a3, 31; ee.vld.128.ip q2, a8, -16; {Q2}; {MOVED}",
        Y.tobytes() + stored(15, 32),
    ),
    "vld.xp": (
        f"mov a8, a3; movi a9, 7; ee.vld.128.xp q2, a8, a9; {Q2}; {MOVED}",
        X.tobytes() + stored(7, 32),
    ),
    "vldbc drops one bit": (f"addi a3, a3, 13; ee.vldbc.16 q2, a3; {Q2}", stored([X[6]] * 8, 16)),
    "vst drops four bits": (
        "addi a2, a2, 9; movi a9, 16; ee.vst.128.xp q1, a2, a9; ee.vst.128.ip q0, a2, 0",
        Y.tobytes() + X.tobytes(),
    ),
    "vst of halves drops three bits": (
        "addi a2, a2, 7; movi a9, 8; ee.vst.h.64.xp q0, a2, a9; ee.vst.l.64.xp q1, a2, a9",
        X.tobytes()[8:] + Y.tobytes()[:8],
    ),
    "ldf fills the last register first": (
        "addi a3, a3, 28; ee.ldf.128.ip f3, f2, f1, f0, a3, 0; ssi f0, a2, 0; ssi f3, a2, 4",
        Y.tobytes()[:4] + Y.tobytes()[12:],
    ),
    "stf drops four bits": (
        "movi a9, 0; ee.ldf.128.xp f3, f2, f1, f0, a3, a9; addi a2, a2, 12;"
        "ee.stf.128.ip f0, f1, f2, f3, a2, 16",
        X.view("<i4")[::-1].tobytes(),
    ),
    "int8 dot": (
        f"ee.zero.accx; ee.vmulas.s8.accx q0, q1; {ACCX}",
        stored(X8 @ Y8 & LOW_40, 64),
    ),
    "a fused load comes after its product": (
        "ee.zero.accx; addi a3, a3, 5; ee.vmulas.s8.accx.ld.ip q1, a3, 16, q0, q1; movi a9, 0;"
        f"ee.vmulas.s8.accx.ld.xp q0, a3, a9, q0, q1; ee.vst.128.ip q0, a2, 16; {ACCX}",
        Y.tobytes() + stored(X8 @ Y8 + X8 @ X8, 64),
    ),
    **{
        f"{name} with a load": (
            f"mov a8, a3; ee.{name}.ld.incp q1, a8, q2, q0, q1; ee.vst.128.ip q1, a2, 16; {Q2}",
            X.tobytes() + stored(op(lanes(X, bits), lanes(Y, bits)), bits),
        )
        for name, (bits, op) in LANEWISE.items()
        if name in ("vmin.s32", "vmin.s16", "vadds.s16")
    },
    "vmax.s16 with a store": (
        f"ee.vmax.s16.st.incp q0, a2, q2, q0, q1; {Q2}",
        X.tobytes() + stored(np.maximum(X16, Y16), 16),
    ),
    "int16 products with loads": (
        "ee.zero.accx; ee.zero.qacc; ee.vmulas.s16.accx.ld.ip q1, a3, 16, q0, q1; movi a8, 15;"
        "ee.vmulas.s16.qacc.ld.ip q0, a3, 0, q0, q1; ee.srcmb.s16.qacc q2, a8, 0;"
        f"ee.vst.128.ip q2, a2, 16; {ACCX}",
        stored(held(X16 * X16 >> 15, 16), 16) + stored(X16 @ Y16 & LOW_40, 64),
    ),
    "int16 dot": (f"ee.zero.accx; ee.vmulas.s16.accx q0, q0; {ACCX}", stored(X16 @ X16, 64)),
    "accx saturates upwards": (
        f"ee.zero.accx; {repeated(200, 'ee.vmulas.s16.accx q0, q0')}; {ACCX}",
        stored(2**39 - 1, 64),
    ),
    "accx saturates downwards": (
        f"ee.zero.accx; ee.notq q1, q0; {repeated(200, 'ee.vmulas.s16.accx q0, q1')}; {ACCX}",
        stored(-(2**39) & LOW_40, 64),
    ),
    **{
        f"srs by {shift}": (
            f"addi a3, a3, 15; ee.ld.accx.ip a3, 0; movi a8, {shift}; ee.srs.accx a9, a8, 0;"
            f"{ACCX}; s32i a9, a2, 0",
            stored(SUM >> shift & LOW_40, 64) + stored(held(SUM >> shift, 32), 32),
        )
        for shift in (0, 9, 35)
    },
    "40-bit lanes": (
        "ee.mov.s16.qacc q1; ee.vmulas.s16.qacc q0, q1; movi a8, 4; ee.srcmb.s16.qacc q0, a8, 0;"
        f"ee.srcmb.s16.qacc q1, a8, 0; {BOTH}",
        stored([held(Y16 + X16 * Y16 >> shift, 16) for shift in (4, 8)], 16),
    ),
    "40-bit lanes times one lane": (
        "ee.mov.s16.qacc q1; ee.vsmulas.s16.qacc q0, q1, 6; movi a8, 15;"
        f"ee.srcmb.s16.qacc q2, a8, 0; {Q2}",
        stored(held(Y16 + X16 * Y16[6] >> 15, 16), 16),
    ),
    "40-bit lanes saturate": (
        f"ee.zero.qacc; {repeated(600, 'ee.vmulas.s16.qacc q0, q1')}; movi a8, 25;"
        f"ee.srcmb.s16.qacc q2, a8, 0; {Q2}",
        stored(held(600 * X16 * Y16, 40) >> 25, 16),
    ),
    "20-bit lanes": (
        "ee.mov.s8.qacc q1; ee.vmulas.s8.qacc q0, q1; movi a8, 4; ee.srcmb.s8.qacc q0, a8, 0;"
        f"ee.srcmb.s8.qacc q1, a8, 0; {BOTH}",
        stored([held(Y8 + X8 * Y8 >> shift, 8) for shift in (4, 8)], 8),
    ),
    "20-bit lanes saturate": (
        f"ee.zero.qacc; {repeated(40, 'ee.vmulas.s8.qacc q0, q1')}; movi a8, 13;"
        f"ee.srcmb.s8.qacc q2, a8, 0; {Q2}",
        stored(held(40 * X8 * Y8, 20) >> 13, 8),
    ),
}

# Each is (instructions, stalls, wide loads, wide stores, int8 multiply-adds).
COUNTS = {
    "nop": (1, 0, 0, 0, 0),
    "l32i a8, a3, 0; add a9, a8, a8": (2, 1, 0, 0, 0),
    "l32i a8, a3, 0; nop; add a9, a8, a8": (3, 0, 0, 0, 0),
    "madd.s f0, f1, f2; madd.s f0, f1, f2": (2, 3, 0, 0, 0),
    "ee.ldf.128.ip f3, f2, f1, f0, a3, 0; mul.s f4, f0, f0": (2, 0, 1, 0, 0),
    "mul.s f0, f1, f1; ee.stf.128.ip f3, f2, f1, f0, a2, 0": (2, 5, 0, 1, 0),
    "bnez a3, 1f; nop; 1: nop": (2, 2, 0, 0, 0),
    "movi a8, 7; quou a8, a8, a8": (2, 4, 0, 0, 0),
    "beqz a3, 1f; nop; 1: nop": (3, 0, 0, 0, 0),
    "movi a8, 3; 1: addi a8, a8, -1; bnez a8, 1b": (7, 4, 0, 0, 0),
    "movi a8, 0; loopnez a8, 1f; nop; 1: nop": (3, 6, 0, 0, 0),
    repeated(5, "add.s f0, f0, f1"): (8, 4 + 5 * 3, 0, 0, 0),
    repeated(300, "ee.vmulas.s8.accx q0, q1"): (303, 4 + 300, 0, 0, 4800),
    repeated(3, "; ".join(["ee.vmulas.s8.accx q0, q1"] * 10)): (33, 4 + 3 * 6, 0, 0, 480),
    "ee.vmulas.s8.accx q0, q1; ee.srs.accx a8, a3, 0": (2, 1, 0, 0, 16),
    "ee.vld.128.ip q0, a3, 0; ee.vzip.8 q0, q1": (2, 1, 0, 0, 0),
    "ee.vmin.s16.ld.incp q0, a3, q2, q0, q1; ee.vzip.8 q0, q1": (2, 1, 0, 0, 0),
    "mov a8, a2; ee.vmax.s16.st.incp q0, a8, q2, q0, q1": (2, 1, 0, 0, 0),
}


def run(root, folder, bodies):
    (folder / "ports/virtual").mkdir(parents=True)
    (folder / "ports/qemu").mkdir()
    (folder / "core").mkdir()
    for name in PORT_FILES:
        shutil.copy(root / "firmware/ports/qemu" / name, folder / "ports/qemu")
    cases = [
        CASE.format(n=n, offset=n * RESULT_BYTES, body=body.replace(";", "\n"))
        for n, body in enumerate(bodies)
    ]
    numbers = range(len(bodies))
    text = PROGRAM.format(
        cases="".join([*cases, ".p2align 2\n", *(f".Lcase{n}: .long case{n}\n" for n in numbers)]),
        calls="".join(f"l32r a8, .Lcase{n}\ncallx8 a8\n" for n in numbers),
        size=len(bodies) * RESULT_BYTES,
        input=", ".join(map(str, X.tobytes() + Y.tobytes())),
    )
    (folder / "core/main.S").write_text(text)
    (elf,) = build_xtensa(folder, lambda _: None).glob("*.elf")
    machine = "-M kc705 -cpu de233_fpu -m 64M -nodefaults -display none -semihosting -kernel"
    output = subprocess.check_output([QEMU, *machine.split(), elf], timeout=60)
    return [output[n * RESULT_BYTES :][:RESULT_BYTES] for n in numbers]


def test_each_imitation_does_what_the_manual_says(root, tmp_path):
    results = run(root, tmp_path, [body for body, _ in IMITATIONS.values()])
    expected = {name: right.ljust(RESULT_BYTES, b"\0") for name, (_, right) in IMITATIONS.items()}
    assert dict(zip(IMITATIONS, results, strict=True)) == expected


def test_instructions_and_stalls_are_counted_as_the_chip_would_run_them(root, tmp_path):
    read = "mov a10, a2; callx8 a5; callx8 a4; s32i a10, a2, 24"
    bodies = [f"nop; nop; {body}; {read}" for body in ("", "", *COUNTS)]
    totals = np.array([np.frombuffer(result, "<u4") for result in run(root, tmp_path, bodies)])
    around, *spans = np.diff(totals[:, [6, 0, 1, 2, 3]].astype(int), axis=0)
    assert {body: tuple(span - around) for body, span in zip(COUNTS, spans, strict=True)} == COUNTS


def test_an_instruction_with_no_imitation_fails_the_build(root, tmp_path):
    with pytest.raises(FirmwareError, match=r"ee\.bitrev"):
        run(root, tmp_path, ["ee.bitrev q0, a2"])
