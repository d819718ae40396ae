"""The sources of a virtual board's program: an app, the port, and what the app includes."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hil.build.app import LEARNERS, App, Module
from hil.errors import UsageError

SHIPPED = ("hil", "nn", "devices")  # the folders of firmware/core that `hil library` copies
LIBRARY_STAMP = "contents.sha256"  # marks a folder as a copy of the library

_SUFFIXES = {".c", ".cpp", ".h", ".S", ".inc", ".def", ".ld"}
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)
# Each of these is compiled only into a program that includes one of its headers. The first match
# counts.
_PARTS = ("core/hil/stream", "core/hil/", "core/nn/model/", "core/nn/", "core/devices/")
_ENTRY = """#include "hil/hil.h"
void {0}_main(const hil_platform *platform);
void app_main(void) {{ {0}_main(hil_port()); }}
"""


@dataclass(frozen=True)
class Program:
    title: str
    files: Mapping[str, bytes]  # keyed by path within firmware/
    compiled: tuple[str, ...]  # the files to compile; the rest are only there to be included
    module: Module


def app_program(firmware: Path, port: str, app: App) -> Program:
    files = read_firmware(firmware, port)
    if any(name.startswith(LEARNERS) for name in files):
        own = f"{LEARNERS}/{app.name}/"
        files = {
            name: content
            for name, content in files.items()
            if name.startswith(own) or not name.startswith(LEARNERS)
        }
        files["core/app_main.c"] = _ENTRY.format(app.name).encode()
    return Program(f"the {app.name} app of {firmware}", files, needed(files), app.module)


def read_firmware(firmware: Path, port: str, *, for_user: bool = False) -> dict[str, bytes]:
    patterns = dict.fromkeys(("core", "ports/virtual", f"ports/{port}"), "**/[!.]*")
    if for_user:
        patterns |= dict.fromkeys(("ports/user", f"ports/user/{port}"), "[!.]*")
    files = {}
    for part, pattern in patterns.items():
        if not (firmware / part).is_dir():
            raise UsageError(
                f"{firmware} has no {part} folder. Give --firmware a whole copy of firmware/."
            )
        for path in sorted((firmware / part).glob(pattern)):
            if path.suffix in _SUFFIXES:
                files[path.relative_to(firmware).as_posix()] = read_source(path)
    return files


def read_source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from error


def is_cpp(name: str) -> bool:
    return name.endswith((".cpp", ".cc", ".cxx"))


def includes(content: bytes) -> list[str]:
    """Returns the names in a file's #include lines, with "" for one that a macro gives."""
    return [os.fsdecode(name) for name in _INCLUDE.findall(content.removeprefix(b"\xef\xbb\xbf"))]


def needed(files: Mapping[str, bytes], headers: Iterable[str] = ()) -> tuple[str, ...]:
    """Returns the files, less the parts of the core that neither the app nor `headers` reach."""
    reached = {None, *map(_part, headers)}
    chosen = {name for name in files if _part(name) in reached}
    unread = [name for name in chosen if name.startswith("core/")]
    while unread:
        parts = set(map(_part, _included_by(unread.pop(), files))) - {None}
        new = {name for name in files if _part(name) in parts} - chosen if parts else set()
        chosen |= new
        unread += new
    return tuple(name for name in files if name in chosen)


def _part(name: str) -> str | None:
    return next((part for part in _PARTS if name.startswith(part)), None)


def _included_by(name: str, files: Mapping[str, bytes]) -> Iterable[str]:
    for included in includes(files[name]):
        places = (posixpath.join(folder, included) for folder in (posixpath.dirname(name), "core"))
        yield from [path for path in map(posixpath.normpath, places) if path in files][:1]
