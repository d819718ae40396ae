"""The known answers of the kernels' self-tests, which are the same on every board.

The firmware gives two checksums of each trial's outputs. Most trials must match in the hash. Where
the last bits depend on whether a board fuses a multiply and an add, the sum must be near instead.
tests/firmware/test_known_answers.py derives every answer from kernels written in Python."""

import struct
from collections.abc import Iterator, Mapping

SEED = 1
SUM_TOLERANCE = 1024  # in units in the last place, for the few hundred outputs of a trial together


class Near(int):
    """An answer that is a sum, and not a hash."""


# The trials of nn/selftest_kernels.c, and then those of nn/int8_selftest.c.
LIBRARY_KERNELS = {
    "multiply": 0xB02DEA92, "combine": 0x089AB568, "dots": 0x1E532DAE, "madd_rows": 0xF56BDC52,
    "nonzero": 0x08B9EEAA, "interleave": 0x1FA70A95, "interleave_compact": 0xDB01834A,
    "copy": 0xEA39C7E3, "accumulate": 0x845B1253, "blocks": 0x29B3E406, "move_blocks": 0x852C7F8F,
    "transpose_block": 0x0F588D0C, "sum_window": 0xBCFF28DD, "adam": Near(0xA6A3410D),
    "curves": Near(0x3EFF484D), "int8_matmul": 0xE5C10D57, "int8_matvec": 0x7A16E86A,
    "int8_long_sums": 0x4D887BDB, "int8_transpose": 0xAB64129D, "int8_copy": 0xB1332985,
    "int8_gate": 0xB6702A86, "int8_requantize": 0x67444C27, "int8_axpby": 0x210475D4,
    "int8_multiply": 0xA970D605, "int8_dot": 0x513DB32B, "int8_pack": 0x2DEE7F02,
    "int8_widen": 0x0260CE56, "int8_scale_rows": 0x0EE31884, "int8_update": 0xFDC054F5,
    "int8_adam": 0xAB01423E, "int8_dropout": 0x64968A3A, "int8_scaling": 0xEE149246,
    "int8_softmax": Near(0x2BCD5491), "int8_float_rows": 0x115228E4,
    "int8_float_sums": Near(0xCBA6DBC2), "int8_quick_adam": Near(0xA5FDDEFF),
    "int8_formats": 0x5732BFA3,
}  # fmt: skip
LIBRARY_CASES = 15 * 24 + 22 * 12 + 1  # Each trial is run with several sizes, and one is a control.
# The trials of learners/llama/row_fast.c.
ROW_KERNELS = {
    "int4_product": 0x00D91C43, "mix": 0xB130B4B3, "rescale": 0xF9AF6CE1, "to_int8": 0x362346B4,
    "to_int16": 0x41216048, "largest": 0x43733A5F, "multiply": 0xA2EC9280,
    "affine": Near(0x75266780), "exp2": Near(0x0E9497BC), "gate": Near(0xE2EE69C7),
}  # fmt: skip
ROW_CASES = 10 * 6


def check_checksums(checksums: bytes, answers: Mapping[str, int]) -> Iterator[str]:
    """Judges the checksums of a self-test that was run with SEED."""
    trials = list(struct.iter_unpack("<II", checksums))
    if len(trials) != len(answers):
        yield f"the kernels' self-test ran {len(trials)} trials, and should run {len(answers)}"
        return
    for (name, answer), (hashed, summed) in zip(answers.items(), trials, strict=True):
        is_near = (summed - answer + SUM_TOLERANCE) % 2**32 <= 2 * SUM_TOLERANCE
        if not (is_near if isinstance(answer, Near) else hashed == answer):
            yield (
                f"the plain kernels do not give the known answer in the trial `{name}` (hash "
                f"{hashed:#010x}, sum {summed:#010x}). A kernel, or the self-test itself, has been "
                "changed or miscompiled."
            )
