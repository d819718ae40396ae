"""Building the firmware for the `virtual` board, with this machine's C compiler."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hil.build.app import TEXT, App
from hil.build.objects import build_cached, run_tool
from hil.build.program import app_program, is_cpp
from hil.errors import BenchError
from hil.results.progress import Log

_INSTALL = (
    "Install one (Debian and Ubuntu: `sudo apt-get install gcc`; Fedora: `sudo dnf install gcc`; "
    "macOS: `xcode-select --install`), or name yours in CC."
)
_FLAGS = (
    "-O3", "-g", "-pthread", "-fno-math-errno", "-fno-common",
    "-ffp-contract=off",
    *(("-march=native",) if platform.machine() == "x86_64" else ()),
)  # fmt: skip
_C = ("-Werror=implicit-function-declaration",)
_CPP = ("-std=gnu++17", "-fno-exceptions", "-fno-rtti")  # both are off in ESP-IDF too
# ports/user/host stands in for these functions of the C library.
_WRAPPED = (
    "malloc", "calloc", "realloc", "free",
    "printf", "fprintf", "sprintf", "snprintf", "vprintf", "vfprintf", "vsprintf", "vsnprintf",
)  # fmt: skip
# Fixed addresses let a backtrace be looked up in the ELF. Binding at load keeps the dynamic
# linker's large frames off the workers' small stacks.
_LINK_FLAGS = ("-pthread", "-lm", *(() if sys.platform == "darwin" else ("-no-pie", "-Wl,-z,now")))


def build_host(firmware: Path, log: Log, app: App = TEXT) -> Path:
    """Returns a cached folder in idf.py's layout, whose app is the firmware as a host program."""
    return build_cached(app_program(firmware, "host", app), host_toolchain(), log)


def host_toolchain() -> "HostToolchain":
    compiler = find_compiler()
    identity = f"{compiler} {Path(__file__).read_text()} {_predefined_macros(compiler)}"
    return HostToolchain(compiler, identity)


@dataclass(frozen=True)
class HostToolchain:
    compiler: tuple[str, ...]
    identity: str
    kind = "virtual"
    port = "host"
    suffixes = (".c", ".cpp")

    def compile(self, tree: Path, source: str, output: Path) -> None:
        flags = ["-Icore", f"-fdebug-prefix-map={tree}=firmware"]
        self._compile(tree, source, output, flags, "c11")

    def compile_user(
        self, firmware: Path, folder: Path, source: str, output: Path, flags: Sequence[str]
    ) -> None:
        self._compile(folder, source, output, flags, "gnu17")

    def _compile(
        self, folder: Path, source: str, output: Path, flags: Sequence[str], standard: str
    ) -> None:
        language = _CPP if is_cpp(source) else (f"-std={standard}", *_C)
        command = [*self.compiler, *_FLAGS, *language, *flags, "-c", source, "-o", str(output)]
        run_tool(command, folder, f"{source} does not compile")

    def link(self, tree: Path, objects: Sequence[Path], elf: Path, payload: Path) -> None:
        command = [*self.compiler, *map(str, objects), *_LINK_FLAGS]
        if (tree / "ports/user").is_dir() and sys.platform != "darwin":
            command += [f"-Wl,--wrap={name}" for name in _WRAPPED]
        if (tree / "ports/user/host/new.cpp").is_file():
            command.append("-lc++" if sys.platform == "darwin" else "-lstdc++")
        run_tool([*command, "-o", elf], tree, "the firmware does not link")
        run_tool([*command, "-Wl,-S", "-o", payload], tree, "the firmware does not link")


def find_compiler() -> tuple[str, ...]:
    try:
        chosen = tuple(shlex.split(os.environ.get("CC", "")))
    except ValueError as error:
        raise BenchError(f"CC is not a command: {error}. Correct it, or unset it.") from error
    if chosen and not shutil.which(chosen[0]):
        raise BenchError(f"CC names {chosen[0]}, which is not there. Correct it, or unset it.")
    for candidate in (chosen, ("cc",), ("gcc",), ("clang",)):
        if candidate and (found := shutil.which(candidate[0])):
            return (str(Path(found).absolute()), *candidate[1:])
    raise BenchError(f"the virtual board needs a C compiler, and none was found. {_INSTALL}")


def _predefined_macros(compiler: tuple[str, ...]) -> str:
    """Returns the macros, which identify the compiler and this CPU, and prove that libc exists."""
    done = subprocess.run(
        [*compiler, *_FLAGS, "-dM", "-E", "-x", "c", "-"],
        input="#include <errno.h>\n",
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise BenchError(f"{compiler[0]} cannot compile C. {_INSTALL}\n{done.stderr}".strip())
    return "\n".join(sorted(done.stdout.splitlines()))
