"""The self-tests' known answers are what kernels in Python give, however floats are rounded."""

import ctypes
import os
import platform
import subprocess
from pathlib import Path

import pytest

from hil.checks.known_answers import LIBRARY_KERNELS, ROW_KERNELS, SEED, check_checksums
from tests.firmware import plain_kernels

FIRMWARE = Path(__file__).resolve().parents[2] / "firmware"
SELFTESTS = ("nn/selftest_kernels.c", "nn/int8_selftest.c", "learners/llama/row_fast.c")
KERNELS = (
    "nn/kernels_plain.c", "nn/kernels_blocked.c", "nn/kernels_curves.c", "nn/int8_plain.c",
    "learners/llama/row_plain.c",
)  # fmt: skip
SETS = {
    plain_kernels.FloatKernels: ["nn_plain_kernels", "nn_fast_kernels"],
    plain_kernels.Int8Kernels: ["nn_plain_int8_kernels", "nn_fast_int8_kernels"],
    plain_kernels.RowKernels: ["llama_plain_row_kernels"],
}


class Result(ctypes.Structure):
    _fields_ = (
        ("passed", ctypes.c_bool), ("cases", ctypes.c_uint32), ("worst", ctypes.c_float),
        ("limit", ctypes.c_float), ("where", ctypes.c_char_p),
    )  # fmt: skip


def build(folder, sources, *flags):
    files = [FIRMWARE / "core" / name for name in sources]
    files.append(FIRMWARE / "tests/engine/given_kernels.c")
    options = ["-shared", "-fPIC", "-fcommon", f"-I{FIRMWARE}/core", *flags]
    subprocess.run(
        [os.environ.get("CC", "cc"), *options, *files, "-o", folder / "a.so"], check=True
    )
    return ctypes.CDLL(folder / "a.so")


def checksums_of(library, name):
    selftest, words = getattr(library, name), (ctypes.c_uint32 * 100)()
    selftest.restype = Result
    assert selftest(library.given_platform, SEED, words).passed
    return bytes(words)[4 : 4 + 8 * words[0]]


def failures(library):
    return [
        *check_checksums(checksums_of(library, "nn_selftest_kernels"), LIBRARY_KERNELS),
        *check_checksums(checksums_of(library, "llama_selftest_row_kernels"), ROW_KERNELS),
    ]


def with_python_kernels(folder):
    library = build(folder, SELFTESTS, "-ffp-contract=off")
    library.kept_alive = {kernels: plain_kernels.function_pointers(kernels) for kernels in SETS}
    for kernels, pointers in library.kept_alive.items():
        for name in SETS[kernels]:
            table = (ctypes.c_void_p * len(pointers)).in_dll(library, name)
            table[:] = [ctypes.cast(pointer, ctypes.c_void_p) for pointer in pointers]
    return library


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")  # from a callback
def test_kernels_in_python_give_the_known_answers(tmp_path):
    """After a change to a self-test, this test's failure gives the new answer."""
    assert failures(with_python_kernels(tmp_path)) == []


def test_the_answers_hold_when_the_compiler_fuses_all_that_it_can(tmp_path):
    flags = ["-O2", "-ffp-contract=fast", *["-march=native"] * (platform.machine() == "x86_64")]
    assert failures(build(tmp_path, SELFTESTS + KERNELS, *flags)) == []
