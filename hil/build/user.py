"""A user's firmware, as the [firmware] table of their hil.toml describes it."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from hil.build.app import Module
from hil.build.program import LIBRARY_STAMP, is_cpp

GENERATED = "generated"  # the folder of a project in which `hil build` writes a model's firmware

_Text = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
_MARKS = {"idf": "CMakeLists.txt", "platformio": "platformio.ini"}
# A folder with one of these files is a build's output, a copy of the library, or a Python venv.
_NOT_SOURCE_MARKS = {"CMakeCache.txt", LIBRARY_STAMP, "pyvenv.cfg"}


class FirmwareTable(Module, frozen=True):
    # A PyTorch model's memory plan leaves this much internal RAM for the project's own code.
    reserve_kib: int = Field(default=0, ge=0, le=160)
    # These keys are for the virtual boards.
    sources: tuple[_Text, ...] = ()
    include: tuple[_Text, ...] = ()
    define: tuple[_Text, ...] = ()
    # These keys are for silicon.
    idf: _Text | None = None
    platformio: _Text | None = None
    environment: _Text | None = None
    build: _Text | None = None

    @field_validator("define")
    @classmethod
    def _macros(cls, macros: tuple[str, ...]) -> tuple[str, ...]:
        for macro in macros:
            if not re.fullmatch(r"[A-Za-z_]\w*(=.*)?", macro, re.ASCII):
                raise ValueError(f'{macro[:80]!r} is not a macro: write "NAME" or "NAME=VALUE"')
        return macros

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.build and (self.idf or self.platformio):
            raise ValueError("a finished build needs no tool: keep build, or idf and platformio")
        if self.environment and not self.platformio:
            raise ValueError('environment is one of platformio.ini\'s: add platformio = "."')
        return self

    @property
    def names_firmware(self) -> bool:
        """Whether the project has firmware of its own. One with a `model` needs none."""
        return bool(self.sources or self.idf or self.platformio or self.build)

    @property
    def module(self) -> Module:
        return Module(psram_mb=self.psram_mb, flash_mb=self.flash_mb)


@dataclass(frozen=True)
class UserFirmware:
    folder: Path  # the table's paths are relative to this
    table: FirmwareTable
    # The files that were generated from a model, by their paths in GENERATED. A virtual board's
    # build takes them from here, and ignores that folder.
    generated: Mapping[str, str] = field(default_factory=dict, repr=False)
    psram_is_optional: bool = False  # as in Build

    def sources(self) -> list[str]:
        """Returns the C, C++ and .ino files, relative to `folder`. A listed folder is searched in
        depth."""
        named = self._expand(self.table.sources)
        files = [f for path in named for f in (_files_below(path) if path.is_dir() else [path])]
        if self.generated:
            files = [f for f in files if not f.is_relative_to(self.folder / GENERATED)]
        names = (os.path.relpath(f, self.folder) for f in files if not f.name.startswith("."))
        return [n for n in dict.fromkeys(names) if n.endswith((".c", ".ino")) or is_cpp(n)]

    def include_folders(self) -> list[str]:
        return [os.path.relpath(path, self.folder) for path in self._expand(self.table.include)]

    def _expand(self, patterns: tuple[str, ...]) -> list[Path]:
        return [path for pattern in patterns for path in _matches(self.folder, pattern)]


def missing_from_firmware(folder: Path, table: dict[str, Any]) -> Iterator[str]:
    """Yields a problem for each missing file of an unvalidated table. A build may come later."""
    for key in ("sources", "include"):
        for name in table[key] if isinstance(table.get(key), list) else ():
            if not isinstance(name, str) or "\0" in name:
                continue
            if name.startswith("/*"):  # that pattern might search the whole disk
                yield f"firmware.{key} has {name[:200]}. Leave out the / at its start."
            elif not _matches(folder, name):
                yield f"firmware.{key} names {name[:200]}, which is not there. Correct the path."
    for key, mark in _MARKS.items():
        name = table.get(key)
        if isinstance(name, str) and not os.path.isfile(folder / name / mark):  # noqa: PTH113
            yield f"firmware.{key} names {name[:200]}, which has no {mark}. Correct the path."


def _files_below(top: Path) -> Iterator[Path]:
    """Yields a folder's files, skipping hidden folders and those that a tool has made."""
    for folder, subfolders, files in os.walk(top):
        if Path(folder) != top and _NOT_SOURCE_MARKS.intersection(files):
            subfolders.clear()
            continue
        subfolders[:] = sorted(
            name for name in subfolders if not name.startswith(".") and name != "managed_components"
        )
        yield from (Path(folder, name) for name in sorted(files))


def _matches(folder: Path, pattern: str) -> list[Path]:
    if os.path.exists(folder / pattern):  # noqa: PTH110 (never raises)
        return [folder / pattern]
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (takes ..)
    return [folder / name for name in sorted(found)]
