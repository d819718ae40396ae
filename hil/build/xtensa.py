"""Building the firmware for the `xtensa` board, with Debian's LLVM and lx106 linker."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hil.build import counting, doubles, pipeline
from hil.build.app import TEXT, App
from hil.build.objects import Toolchain, build_cached, run_tool
from hil.build.program import app_program
from hil.checks import projection
from hil.errors import BenchError
from hil.results.progress import Log
from hil.virtual.settings import QEMU

_CLANG, _LLC, _ASSEMBLER, _LINKER = "clang-22", "llc-22", "llvm-mc-22", "xtensa-lx106-elf-ld"
_PACKAGES = {
    _CLANG: "clang-22",
    _LLC: "llvm-22",
    _ASSEMBLER: "llvm-22",
    _LINKER: "binutils-xtensa-lx106",
    QEMU: "qemu-system-misc",
}
# What the ESP32-S3 and QEMU's de233_fpu core have in common. That leaves out multiply-high.
_FEATURES = "fp bool density mul32 div32 loop windowed nsa sext minmax"
_FLAGS = (
    "--target=xtensa", "-O2", "-g", "-ffreestanding", "-fomit-frame-pointer",
    "-fno-math-errno", "-fno-common", "-ffp-contract=off",
    *(word for name in _FEATURES.split()
      for word in ("-Xclang", "-target-feature", "-Xclang", f"+{name}")),
)  # fmt: skip
_ASSEMBLE = (_ASSEMBLER, "-triple=xtensa", "-mcpu=esp32")
_COUNTING, _VECTOR_UNIT = "ports/qemu/counting.inc", "ports/qemu/vector_unit.inc"
_UNCOUNTED = ("ports/qemu/start.S", "ports/qemu/cache.S")
_PORT_COSTS = (
    "HANDOVER_CYCLES", "PSRAM_FILL_CYCLES", "PSRAM_WRITEBACK_CYCLES", "FLASH_FILL_CYCLES",
    "FLUSH_CYCLES",
)  # fmt: skip
_C_KERNELS_ADVICE = "To build without the assembly kernels, give --c-kernels."


def missing_tools() -> list[str]:
    """The programs that this board needs and this machine lacks."""
    return [tool for tool in _PACKAGES if not shutil.which(tool)]


def build_xtensa(
    firmware: Path,
    log: Log,
    app: App = TEXT,
    *,
    check_align: bool = False,
    c_kernels: bool = False,
) -> Path:
    """A cached folder in idf.py's layout, whose app is the core as a bare Xtensa program."""
    toolchain = xtensa_toolchain(firmware, check_align=check_align, c_kernels=c_kernels)
    return build_cached(app_program(firmware, "qemu", app), toolchain, log)


def xtensa_toolchain(
    firmware: Path, *, check_align: bool = False, c_kernels: bool = False
) -> Toolchain:
    if missing := missing_tools():
        packages = " ".join(dict.fromkeys(_PACKAGES[tool] for tool in missing))
        raise BenchError(
            f"the xtensa board needs {', '.join(missing)}. "
            f"On Debian: `sudo apt-get install {packages}`."
        )
    macros = ("-DNN_XTENSA_KERNELS=1",) * (not c_kernels) + ("-DXTENSA_CHECK_ALIGN",) * check_align
    preludes = [firmware / name for name in (_COUNTING, _VECTOR_UNIT)]
    macros += ("-DXTENSA_COUNTED",)
    versions = [run_tool([tool, "--version"], firmware, tool) for tool in (_CLANG, _LINKER)]
    versions += [f"{path} {path.stat().st_mtime}" for path in doubles.installed_archives()]
    modules = (__file__, counting.__file__, doubles.__file__, pipeline.__file__)
    rules = [*preludes, *map(Path, modules)]
    costs = [getattr(projection, name) for name in _PORT_COSTS]
    identity = f"{versions} {macros} {costs} {[path.read_bytes() for path in rules]}"
    return _XtensaToolchain(macros, identity)


@dataclass(frozen=True)
class _XtensaToolchain:
    macros: tuple[str, ...]
    identity: str
    kind = "xtensa"
    port = "qemu"
    suffixes = (".c", ".S")

    def compile(self, tree: Path, source: str, output: Path) -> None:
        flags = ["-std=c11", "-Icore", f"-fdebug-prefix-map={tree}=firmware"]
        flags += [f"-D{name}={getattr(projection, name)}" for name in _PORT_COSTS]
        self._compile(tree, tree, source, output, flags)

    def compile_user(
        self, firmware: Path, folder: Path, source: str, output: Path, flags: Sequence[str]
    ) -> None:
        self._compile(firmware, folder, source, output, ["-std=gnu17", "-nostdlibinc", *flags])

    def _compile(
        self, firmware: Path, folder: Path, source: str, output: Path, flags: Sequence[str]
    ) -> None:
        failure = f"{source} does not compile"
        clang = [_CLANG, *_FLAGS, *self.macros, *flags, source, "-o", "-"]
        advice = _C_KERNELS_ADVICE if source.endswith(".S") else ""

        def run(*command: str, stdin: str = "") -> str:
            return run_tool(command, folder, failure, advice, stdin=stdin)

        counts = source not in _UNCOUNTED
        options = ["-filetype=obj", "-o", str(output)]
        if source.endswith(".S"):
            assembly = run(*clang, "-E")
            lines = ["-g", "-dwarf-version=5", "-fdebug-compilation-dir=firmware"]
            if counts:  # counting needs every macro expanded
                listing = run(*_ASSEMBLE, *lines, stdin=_hide_extensions(assembly))
                assembly = _mend_line_table(_reveal_extensions(listing), source)
            else:
                options += lines
        else:
            code = _pin_divisions(_hide_constant_choices(run(*clang, "-S", "-emit-llvm")))
            assembly = _fit_for_the_assembler(run(_LLC, "-O2", stdin=code))
        if counts:
            preludes = [_COUNTING, _VECTOR_UNIT] if "ee." in assembly else [_COUNTING]
            paths = [str(firmware / name) for name in preludes]
            prelude = run(_CLANG, *self.macros, "-E", "-P", "-x", "assembler-with-cpp", *paths)
            assembly = prelude + _encode_literal_loads(counting.counted(assembly))
        run(*_ASSEMBLE, *options, stdin=assembly)

    def link(self, tree: Path, objects: Sequence[Path], elf: Path, payload: Path) -> None:
        def assemble(text: str, output: Path) -> None:
            failure, expand = f"{output.name} does not assemble", "-xassembler-with-cpp"
            text = run_tool([_CLANG, "-E", "-P", expand, "-"], tree, failure, stdin=text)
            run_tool([*_ASSEMBLE, "-filetype=obj", "-o", output], tree, failure, stdin=text)

        objects = [*objects, *doubles.double_routines(tree, objects, assemble)]
        options = ["--no-relax", "-z", "noexecstack", "--no-warn-rwx-segments"]
        command = [_LINKER, *options, "-T", "ports/qemu/link.ld", *map(str, objects)]
        run_tool([*command, "-o", elf], tree, "the firmware does not link")
        run_tool([*command, "-s", "-o", payload], tree, "the firmware does not link")


def _hide_extensions(assembly: str) -> str:
    """LLVM's assembler does not know the S3's own instructions, but passes strings through."""
    return re.sub(r"(?m)^[ \t]*(ee\..*)$", r'.ident "\1"', assembly)


def _reveal_extensions(assembly: str) -> str:
    return re.sub(r'(?m)^\s*\.ident\s+"(ee\..*)"$', r"\t\1", assembly)


def _mend_line_table(listing: str, source: str) -> str:
    """LLVM's listing leaves out the name of its file, and the label at the end of its code."""
    listing = listing.replace("\t.loc\t0 ", "\t.loc\t1 ")
    return f'.file 1 "firmware/{source}"\n{listing}.text\n.Lsec_end0:\n'


def _hide_constant_choices(code: str) -> str:
    """LLVM 22 makes a choice of two float constants a table, then crashes on that table.

    So one of them goes through a fence, which costs no instruction.
    """
    code = re.sub(
        r"= ([us])itofp (?:nneg )?i1 (%[\w.]+) to float",
        lambda m: f"= select i1 {m[2]}, float {'1.0' if m[1] == 'u' else '-1.0'}, float 0.0",
        code,
    )
    code = re.sub(
        r"%([\w.]+) = (select [a-z ]*i1 %[\w.]+), float ([^%,]+), (float [^%])",
        r"%fenced.\1 = call float @llvm.arithmetic.fence.f32(float \3)\n"
        r"%\1 = \2, float %fenced.\1, \4",
        code,
    )
    return code + "\ndeclare float @llvm.arithmetic.fence.f32(float)\n"


def _pin_divisions(code: str) -> str:
    """LLVM 22 does not know that Xtensa's division by zero traps, and so moves a division out of a
    loop, and past the test that guards it. It leaves inline assembly where it is."""
    opcodes = {"udiv": "quou", "sdiv": "quos", "urem": "remu", "srem": "rems"}
    return re.sub(
        r"= ([us](?:div|rem)) (?:exact )?i32 ([-%\w.]+), (%[\w.]+)",
        lambda m: (
            f'= call i32 asm sideeffect "{opcodes[m[1]]} $0, $1, $2", "=r,r,r"'
            f"(i32 {m[2]}, i32 {m[3]})"
        ),
        code,
    )


def _encode_literal_loads(assembly: str) -> str:
    """Writes each l32r as bytes, whose offset is a difference of addresses.

    LLVM 22 works that offset out as though its current buffer of code began on a word. In a large
    object it may not, and the l32r then silently loads the next literal.
    """
    return re.sub(
        r"(?m)^\s*l32r\s+a(\d+), *([\w.$]+).*",
        r".byte 1 + 16 * \1\n.short ((\2 - . + 1) >> 2) & 0xffff",
        assembly,
    )


def _fit_for_the_assembler(assembly: str) -> str:
    """LLVM's assembler misaligns literal pools, and rejects some of LLVM's own unwind tables.

    So each pool becomes plain words before its function, and the tables, unused here, go.
    """
    assembly = re.sub(r"(?m)^\s*\.cfi_.*", "", assembly)
    assembly = re.sub(r"(?m)^\s*\.literal_position", ".text\n.p2align 2", assembly)
    return re.sub(r"(?m)^\s*\.literal ([^,]+), (.*)", r"\1: .long \2", assembly)
