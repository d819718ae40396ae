"""Builds a user's sources into a virtual board's program."""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hil.build.app import LEARNERS
from hil.build.objects import Toolchain, build_cached
from hil.build.program import SHIPPED, Program, is_cpp, needed, read_firmware, read_source
from hil.build.sketch import write_sketch
from hil.build.static_data import static_bytes
from hil.build.user import GENERATED, UserFirmware
from hil.errors import FirmwareError, UsageError
from hil.results.kinds import BoardKind
from hil.results.progress import Log

_IDF_HEADERS = (
    "esp_attr.h", "esp_err.h", "esp_heap_caps.h", "esp_log.h", "esp_random.h", "esp_system.h",
    "esp_task_wdt.h", "esp_timer.h", "freertos/FreeRTOS.h", "freertos/task.h", "sdkconfig.h",
    "esp_rom_sys.h",
)  # fmt: skip
_LIBC_HEADERS = ("assert.h", "inttypes.h", "math.h", "stdarg.h", "stdio.h", "stdlib.h", "string.h")
_ARDUINO_HEADER = Path("ports/esp32s3/components/hil/src/esp_train_hil.h")
_ARDUINO_CORE = Path("ports/user/arduino")
_INTERNAL_RAM_BYTES = 300 << 10  # the two regions of ports/virtual/heap.c
_ENTRY = re.compile(rb"\b(app_)?main\s*\(")
_SKETCH = re.compile(rb"\bvoid\s+setup\s*\(")
_MISSING_SYMBOL = re.compile(
    r"No such file|file not found|implicit declaration|undeclared function|not declared in"
    r"|undefined reference|Undefined symbols|no member named|not name a type|unknown type name"
    r"|undeclared identifier"
)
_ADVICE = {
    "virtual": "The virtual board has the C library and a little of ESP-IDF, but no tasks or "
    "drivers. Of Arduino it has only Serial, String, time, random numbers and arithmetic, as "
    "firmware/ports/user/arduino/Arduino.h lists them: no pins, buses or libraries.",
    "xtensa": "The xtensa board has libm's common functions, malloc and printf, but no input, as "
    "firmware/ports/user/qemu/libc.h lists them. `--bench virtual` has the whole C library.",
}
_HINTS = (
    "If the code is your own, add it to firmware.sources or firmware.include in hil.toml. If only "
    "silicon has it, put it behind #ifndef HIL_VIRTUAL."
)


def build_user_program(
    firmware: Path, user: UserFirmware, toolchain: Toolchain, log: Log, *, absolute: bool = False
) -> Path:
    """With `absolute`, the compiler knows each source by its whole path, as gcov needs."""
    try:
        return build_cached(_program(firmware, user, toolchain, absolute), toolchain, log)
    except FirmwareError as error:
        if not _MISSING_SYMBOL.search(str(error)):
            raise
        advice = f"{_ADVICE[toolchain.kind]} {_HINTS}"
        raise FirmwareError(f"{error}\n{advice}", cause=error.cause) from error


def _program(firmware: Path, user: UserFirmware, toolchain: Toolchain, absolute: bool) -> Program:
    """Compiles the user's files in place every time, so that only the compiler decides what they
    include. Their objects then go into the program as if they were sources."""
    with tempfile.TemporaryDirectory(prefix="hil-") as scratch:
        sources, is_sketch = _check_sources(user, toolchain, _offer_generated(user, Path(scratch)))
        if absolute:
            sources = [str(user.folder.resolve() / name) for name in sources]
        flags = _flags(firmware, user, toolchain, Path(scratch))
        if is_sketch:
            sources, flags = _with_arduino(firmware, user, toolchain, Path(scratch), sources, flags)

        def compile_one(number: int) -> Path:
            made = Path(scratch, f"{number}-{Path(sources[number]).stem}.o")
            listing = ("-MD", "-MF", str(made.with_suffix(".d")))
            try:
                toolchain.compile_user(
                    firmware, user.folder, sources[number], made, flags + listing
                )
            except FirmwareError as error:  # the scratch folder will be gone when this is read
                message = str(error).replace(f"{scratch}/core", str(firmware / "core"))
                message = message.replace(f"{scratch}/sketch.cpp", "the sketch")
                raise FirmwareError(message, cause=error.cause) from error
            return made

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, range(len(sources))))
        _check_static_data(objects)
        included = b" ".join(made.with_suffix(".d").read_bytes() for made in objects)
        own = {f"project/{made.name}": made.read_bytes() for made in objects}
    files = read_firmware(firmware, toolchain.port, for_user=True)
    files = {name: content for name, content in files.items() if not name.startswith(LEARNERS)}
    if not any(map(is_cpp, sources)):
        files = {name: content for name, content in files.items() if not is_cpp(name)}
    headers = [name for name in files if name.startswith("core/") and name.encode() in included]
    files |= own
    return Program(str(user.folder), files, needed(files, headers), user.table.module)


def _with_arduino(
    firmware: Path,
    user: UserFirmware,
    toolchain: Toolchain,
    scratch: Path,
    sources: list[str],
    flags: tuple[str, ...],
) -> tuple[list[str], tuple[str, ...]]:
    """Returns a sketch's sources and flags, with Arduino's core and its .ino files as C++."""
    core = firmware.absolute() / _ARDUINO_CORE
    tabs = [name for name in sources if name.endswith(".ino")]
    sources = [
        *(name for name in sources if name not in tabs),
        *map(str, sorted(core.glob("*.cpp"))),
    ]
    flags += ("-DARDUINO=10819", f"-I{core}")
    flags += tuple(f"-iquote{Path(name).parent}" for name in tabs)
    if tabs:
        joined, expanded = scratch / "sketch.cpp", scratch / "sketch.ii"

        def expand() -> str:
            toolchain.compile_user(firmware, user.folder, str(joined), expanded, (*flags, "-E"))
            return expanded.read_text(errors="replace")

        write_sketch(user.folder, tabs, joined, expand)
        sources.insert(0, str(joined))
    return sources, flags


def _offer_generated(user: UserFirmware, scratch: Path) -> list[str]:
    """Writes a model's C and its header, and returns the paths of the C."""
    paths = {name: scratch / GENERATED / name for name in user.generated}
    for name, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(user.generated[name])
    return [str(path) for path in paths.values() if path.suffix == ".c"]


def _check_sources(
    user: UserFirmware, toolchain: Toolchain, generated: list[str]
) -> tuple[list[str], bool]:
    """Returns the files to compile, and whether they are an Arduino sketch."""
    # Beside a header, the generated C leaves app_main() to the project.
    library = generated if "model.h" in user.generated else []
    sources = user.sources() if library else [*user.sources(), *generated]
    if not sources:
        raise UsageError(
            f"the {toolchain.kind} board is built from source, and hil.toml names no C file. Add "
            'sources = ["main/*.c"] to its [firmware] table, or choose a real board.'
        )
    plain = [name for name in sources if not name.endswith(".ino")]
    has_main = any(_ENTRY.search(read_source(user.folder / name)) for name in plain)
    sources = plain if has_main else sources
    cpp = [name for name in sources if not name.endswith(".c")]
    if toolchain.kind == BoardKind.XTENSA and cpp:
        raise UsageError("the xtensa board runs C, but not C++ or a sketch. Use `--bench virtual`.")
    if not has_main and not any(_SKETCH.search(read_source(user.folder / name)) for name in cpp):
        raise UsageError(
            f"none of firmware.sources ({', '.join(sources[:10])}) has app_main(), main() or, in "
            "a sketch's .ino or C++ file, setup(). Add the file that does."
        )
    names = [f"./{name}" if name.startswith(("-", "@")) else name for name in sources]
    return [*names, *library], not has_main


def _flags(
    firmware: Path, user: UserFirmware, toolchain: Toolchain, scratch: Path
) -> tuple[str, ...]:
    _offer_headers(firmware, toolchain, scratch)
    # Map the paths, so that neither the build id nor a backtrace depends on them. The last wins.
    places = {
        user.folder: ".",
        user.folder.resolve(): ".",
        firmware: "firmware",
        scratch: "firmware",
        scratch / GENERATED: GENERATED,
    }
    return (
        "-DHIL_VIRTUAL=1",
        "-U_FORTIFY_SOURCE",  # Its printf would pass by ports/user/host/printf.c.
        "-Dmain=user_main",  # ports/user/entry.c
        *(f"-D{macro}" for macro in user.table.define),
        f"-I{scratch / GENERATED}",
        *(f"-I./{folder}" for folder in user.include_folders()),
        *(f"-I{scratch / folder}" for folder in ("core", "system")),
        *(f"-fdebug-prefix-map={path}={name}" for path, name in places.items()),
    )


def _offer_headers(firmware: Path, toolchain: Toolchain, scratch: Path) -> None:
    """Fills scratch/core with what `hil library` ships, and scratch/system with stand-ins for
    ESP-IDF's headers. A project can include nothing else of firmware/, as on a real board."""
    (scratch / "core").mkdir()
    for part in SHIPPED:
        (scratch / "core" / part).symlink_to(firmware.absolute() / "core" / part)
    (scratch / "core" / _ARDUINO_HEADER.name).symlink_to(firmware.absolute() / _ARDUINO_HEADER)
    headers = dict.fromkeys(_IDF_HEADERS, "idf.h")
    if toolchain.kind == BoardKind.XTENSA:
        headers |= dict.fromkeys(_LIBC_HEADERS, "qemu/libc.h")
    for name, target in headers.items():
        path = scratch / "system" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#include "{firmware.absolute()}/ports/user/{target}"\n')
    if toolchain.kind != BoardKind.XTENSA:
        formats = firmware.absolute() / "ports/user/host/long_formats.h"
        lines = f'#include_next <inttypes.h>\n#include "{formats}"\n'
        (scratch / "system/inttypes.h").write_text(lines)


def _check_static_data(objects: list[Path]) -> None:
    if (total := sum(map(static_bytes, objects))) > _INTERNAL_RAM_BYTES:
        raise FirmwareError(
            f"the firmware's variables take {total >> 10:,} KiB, and an ESP32-S3 has about "
            f"{_INTERNAL_RAM_BYTES >> 10} KiB for them. Make tables const, or put large arrays in "
            "PSRAM, with heap_caps_malloc() or EXT_RAM_BSS_ATTR.",
            cause="build",
        )
