"""A build for the virtual board that counts the lines and branches it executes."""

import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from hil.build.app import App, find_app
from hil.build.host import HostToolchain, host_toolchain
from hil.build.load import load_build
from hil.build.model import Build
from hil.build.objects import build_cached, run_tool
from hil.build.program import Program, app_program
from hil.build.user import UserFirmware
from hil.build.user_program import build_user_program
from hil.errors import BenchError
from hil.results.progress import Log

# An optimizer would merge and drop lines. The counters are atomic, because two workers share them.
_FLAGS = (
    "--coverage", "-O0", "-fprofile-update=atomic", "-ffunction-sections", "-fdata-sections",
)  # fmt: skip
# As on the chip, the linker drops whatever the program cannot reach.
_LINK_FLAGS = ("--coverage", *(() if sys.platform == "darwin" else ("-Wl,--gc-sections",)))


def build_instrumented(
    firmware: Path, app: str | App | UserFirmware, counters: Path, log: Log
) -> Build:
    """Instruments a project's own sources, or the core of a built-in learner. The program adds its
    counts to files in the folder `counters`, so each run has a build of its own."""
    toolchain = _InstrumentingToolchain(counters)
    if isinstance(app, UserFirmware):
        return load_build(build_user_program(firmware, app, toolchain, log, absolute=True))
    app = find_app(firmware, app) if isinstance(app, str) else app
    log("Compiling the core with coverage counters")
    program = _with_instrumented_core(app_program(firmware, "host", app), firmware, toolchain)
    return load_build(build_cached(program, toolchain, log))


def find_gcov() -> list[str]:
    """Returns the command that reads the counters of this machine's C compiler."""
    toolchain = host_toolchain()
    version = run_tool([*toolchain.compiler, "-dumpversion"], Path(), "the compiler does not run")
    tool, *arguments = ["llvm-cov", "gcov"] if "__clang__" in toolchain.identity else ["gcov"]
    for name in (f"{tool}-{version.strip().partition('.')[0]}", tool):
        if found := shutil.which(name):
            return [found, *arguments]
    raise BenchError(
        f"--coverage needs {tool}, in the version of {toolchain.compiler[0]}, and it is not on "
        "PATH. Install it, or name another compiler in CC."
    )


def linked_functions(elf: Path) -> set[tuple[str, str]]:
    """Returns the base name of the source and the name of each function that the linker kept. The
    source of a global function is not known, and is given as ""."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    found, source = set(), ""
    with elf.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        for symbol in table.iter_symbols():
            info = symbol["st_info"]
            if info["type"] == "STT_FILE":
                source = symbol.name
            elif info["type"] == "STT_FUNC":
                found.add((source if info["bind"] == "STB_LOCAL" else "", symbol.name))
    return found


class _InstrumentingToolchain:
    """Instruments what `compile_user` compiles. The other objects are cached as usual."""

    kind, port, suffixes = HostToolchain.kind, HostToolchain.port, HostToolchain.suffixes

    def __init__(self, counters: Path) -> None:
        host = host_toolchain()
        self.counters = counters
        self.identity = f"{host.identity} {Path(__file__).read_text()}"
        self._host = replace(host, compiler=(*host.compiler, "-DHIL_COVERAGE"))

    def compile(self, tree: Path, source: str, output: Path) -> None:
        self._host.compile(tree, source, output)

    def compile_user(
        self, firmware: Path, folder: Path, source: str, output: Path, flags: Sequence[str]
    ) -> None:
        # gcov runs in another folder, so it needs the true and absolute path of every source.
        folder = folder.resolve()
        flags = [
            f"-I{folder / flag[2:]}" if flag.startswith("-I") else flag
            for flag in flags
            if not flag.startswith("-fdebug-prefix-map")
        ]
        made = self.counters / output.name  # the compiler puts the counters beside the object
        flags += _FLAGS
        self._host.compile_user(firmware, self.counters, str(folder / source), made, flags)
        if made != output:
            shutil.copyfile(made, output)

    def link(self, tree: Path, objects: Sequence[Path], elf: Path, payload: Path) -> None:
        path = "".join(f"\\{byte:03o}" for byte in os.fsencode(self.counters))
        (tree / "folder.c").write_text(f'const char coverage_folder[] = "{path}";\n')
        self.compile(tree, "folder.c", tree / "folder.o")
        linker = replace(self._host, compiler=(*self._host.compiler, *_LINK_FLAGS))
        linker.link(tree, [*objects, tree / "folder.o"], elf, payload)


def _with_instrumented_core(
    program: Program, firmware: Path, toolchain: _InstrumentingToolchain
) -> Program:
    core = [
        name
        for name in program.compiled
        if name.startswith("core/") and name.endswith(".c") and (firmware / name).is_file()
    ]

    def compile_one(name: str) -> tuple[str, bytes]:
        made = toolchain.counters / f"{name.replace('/', '-')}.o"
        toolchain.compile_user(firmware, firmware, name, made, ["-Icore", "-std=c11"])
        return made.name, made.read_bytes()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = dict(pool.map(compile_one, core))
    compiled = (*(name for name in program.compiled if name not in core), *objects)
    return replace(program, files={**program.files, **objects}, compiled=compiled)
