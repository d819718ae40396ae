"""Arithmetic on doubles for the `xtensa` board, from Debian's libgcc and picolibc for the lx106.

Neither that chip nor the ESP32-S3 has hardware for doubles, so the routines are of the same kind.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from hil.build.objects import run_tool
from hil.errors import BenchError

_PACKAGE = "picolibc-xtensa-lx106-elf"
_ARCHIVES = ("xtensa-lx106-elf/lib/libc.a", "gcc/xtensa-lx106-elf/*/libgcc.a")
_HEADER, _WRAPPER = "ports/user/qemu/libc.h", "ports/user/qemu/call0.inc"
_ROM = "ports/user/qemu/lx106_rom.c"
_FAILURE = "the routines for doubles do not link"


def installed_archives() -> list[Path]:
    return [path for pattern in _ARCHIVES for path in sorted(Path("/usr/lib").glob(pattern))[-1:]]


def double_routines(
    tree: Path, objects: Sequence[Path], assemble: Callable[[str, Path], None]
) -> list[Path]:
    """Returns the objects that supply what `objects` need for doubles, which is often nothing."""
    if not (names := _missing_routines(tree, objects)):
        return []
    if len(archives := installed_archives()) < len(_ARCHIVES):
        raise BenchError(
            f"the firmware computes with doubles ({', '.join(names[:5])}), for which the xtensa "
            f"board needs one more package. On Debian: `sudo apt-get install {_PACKAGE}`. Or write "
            "0.5f and expf in place of 0.5 and exp, which is also far faster on an ESP32-S3."
        )
    rom, routines, wrappers = (tree / f"{name}.o" for name in ("rom", "lx106", "call0"))
    flags = ["-O2", "-DLX106", "-ffreestanding", "-ffunction-sections", "-mlongcalls"]
    run_tool(["xtensa-lx106-elf-gcc", *flags, "-c", _ROM, "-o", rom], tree, _FAILURE)
    wanted = [f"--undefined={name}" for name in names]
    link = ["xtensa-lx106-elf-ld", "-r", "--no-relax", "--gc-sections", "--strip-debug", *wanted]
    inputs: list[str | Path] = [rom, "--start-group", *archives, "--end-group"]
    run_tool([*link, *inputs, "-o", routines], tree, _FAILURE)
    run_tool(["xtensa-lx106-elf-objcopy", "--prefix-symbols=lx106_", routines], tree, _FAILURE)
    lines = [f'#include "{_WRAPPER}"', *(f"call0_function {name}" for name in names)]
    assemble("\n".join(lines), wrappers)
    return [routines, wrappers]


def _missing_routines(tree: Path, objects: Sequence[Path]) -> list[str]:
    if not (tree / _HEADER).is_file():  # A built-in learner has no C library, and no doubles.
        return []
    listing = run_tool(["xtensa-lx106-elf-nm", "-gP", *objects], tree, _FAILURE)
    used, defined = ({*re.findall(rf"(?m)^(\S+) {kind}", listing)} for kind in ("U", "[^U]"))
    of_libm = re.findall(r"(\w+)\(double ", (tree / _HEADER).read_text())
    return sorted(name for name in used - defined if name in of_libm or re.match("__.*df", name))
