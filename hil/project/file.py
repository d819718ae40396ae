"""hil.toml, which describes a user's project. docs/projects.md is its reference."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from hil.build.user import FirmwareTable, UserFirmware, missing_from_firmware
from hil.checks.budgets import BudgetFile
from hil.checks.declared import Declared
from hil.errors import UsageError
from hil.files.tomlfile import load_toml
from hil.prints.table import PrintsTable

FILE_NAME = "hil.toml"
NO_FIRMWARE = (
    "firmware: give it sources for the virtual boards, or idf, platformio or build. For a PyTorch "
    "model, set `python` to a file whose Learner has a `model` method instead"
)

_MAX_NAME = 31  # HIL_MAX_NAME, in hil/learner.h
_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789_.")
_Path = Annotated[str, Field(min_length=1, max_length=4096)]


def _check_name(name: str) -> str:
    if not 0 < len(name) <= _MAX_NAME or not _NAME_CHARACTERS.issuperset(name):
        raise ValueError(f"{name[:40]!r} cannot be a name: use 1 to 31 of a-z, 0-9, _ and dots")
    return name


_Name = Annotated[str, AfterValidator(_check_name)]


class ProjectFile(BudgetFile):
    """The content of hil.toml. Its paths are relative to the file's folder."""

    name: _Name
    python: _Path | None = None
    data: _Path | None = None
    data_format: dict[str, Any] = Field(default_factory=dict)
    tests: tuple[_Path, ...] = ()
    firmware: FirmwareTable = FirmwareTable()
    settings: dict[_Name, Any] = Field(default_factory=dict)
    measurements: dict[_Name, Declared] = Field(default_factory=dict)
    prints: PrintsTable | None = None

    @field_validator("settings")
    @classmethod
    def _valid_for_the_protocol(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for name, value in settings.items():
            if isinstance(value, str):
                _check_name(value)
            elif not isinstance(value, int | float) or not -(2**31) <= value < 2**32:
                raise ValueError(f"{name} must be a word, or a number from -2**31 to 2**32 - 1")
        return settings

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        """Only its Python can say whether a project has a model, which needs no firmware."""
        if not (self.firmware.names_firmware or self.python):
            raise ValueError(NO_FIRMWARE)
        return self

    @model_validator(mode="after")
    def _suits_the_patterns(self) -> Self:
        if self.prints is None:
            return self
        if unused := [key for key in ("python", "data", "settings") if getattr(self, key)]:
            raise ValueError(f"firmware that only prints takes no {unused[0]}: remove either")
        self.prints.check_limits(self)
        return self


@dataclass(frozen=True)
class Project:
    path: Path  # the absolute path of its hil.toml
    file: ProjectFile

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def python(self) -> Path | None:
        return self.folder / self.file.python if self.file.python else None

    @property
    def data(self) -> Path | None:
        return self.folder / self.file.data if self.file.data else None

    @property
    def tests(self) -> tuple[Path, ...]:
        return tuple(self.folder / name for name in self.file.tests)

    @property
    def firmware(self) -> UserFirmware:
        return UserFirmware(self.folder, self.file.firmware)


def find_project(chosen: Path | None = None) -> Project | None:
    """Loads `chosen`, which is a folder or its hil.toml, or else the current folder's project."""
    if chosen is None:
        here = Path(FILE_NAME)
        return load_project(here) if here.is_symlink() or here.exists() else None
    path = chosen / FILE_NAME if chosen.is_dir() else chosen
    if not path.exists():
        raise UsageError(f"there is no {path}. Check --project, or start one with `hil init`.")
    return load_project(path)


def load_project(path: Path) -> Project:
    file = load_toml(path, ProjectFile, also=partial(_missing, path.parent))
    return Project(path.absolute(), file)


def _missing(folder: Path, data: dict[str, Any]) -> Iterator[str]:
    """Yields each missing file. It works on unvalidated `data`, so that one message can name
    everything that is wrong. The dataset is looked for only when it is used, since --data may
    replace it."""
    tests = data.get("tests")
    named = [("python", data.get("python"))]
    named += [("tests", name) for name in tests] if isinstance(tests, list) else []
    for key, name in named:
        if isinstance(name, str) and not os.path.exists(folder / name):  # noqa: PTH110 (never raises)
            yield f"{key} names {name[:200]}, which is not there. Correct the path."
    if isinstance(firmware := data.get("firmware"), dict):
        yield from missing_from_firmware(folder, firmware)
