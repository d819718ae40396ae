"""Loads the list of mutants, and applies one to a copy of the firmware."""

import functools
import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

from hil.build.app import DEFAULT_APP, App
from hil.build.choose import choose_build
from hil.build.program import app_program
from hil.project.choices import JobChoice
from hil.project.file import find_project

ROOT = Path(__file__).resolve().parents[2]
_LEFT_BEHIND = ("esp32s3", "build", ".pio", "results", "__pycache__")


@dataclass(frozen=True)
class Program:
    """What one file mutates: a learner of the firmware, a user's project, or the library under the
    project of a PyTorch model."""

    name: str = DEFAULT_APP
    project: str | None = None  # from the repository's root
    options: tuple[str, ...] = ()  # of `hil run`
    model: str | None = None  # from the repository's root

    @property
    def source(self) -> Path:
        return ROOT / (self.project or "firmware")

    def files(self, folder: Path) -> list[Path]:
        """Those of its source, or of a copy, that the `virtual` board is built from."""
        if self.project:
            found = (path.relative_to(folder) for path in folder.rglob("*.[ch]"))
            return sorted(path for path in found if set(path.parts).isdisjoint(_LEFT_BEHIND))
        if self.model:
            return sorted(path.relative_to(folder) for path in folder.glob("core/nn/**/*.[ch]"))
        return _app_files(folder, self.name)

    def arguments(self, folder: Path) -> tuple[str | Path, ...]:
        if self.project:
            return ("--project", folder, *self.options)
        if self.model:
            return ("--firmware", folder, "--project", ROOT / self.model, *self.options)
        learner = () if self.name == DEFAULT_APP else ("--learner", self.name)
        return ("--firmware", folder, *learner, *self.options)

    def build(self, folder: Path) -> None:
        project = find_project(folder) if self.project else None
        app, firmware = (project.firmware, None) if project else (self.name, folder)
        if self.model:
            app = JobChoice(project=ROOT / self.model).app
        choose_build("virtual", lambda _: None, given=None, firmware=firmware, app=app)


@functools.cache
def _app_files(firmware: Path, app: str) -> list[Path]:
    names = app_program(firmware, "host", App(app)).compiled
    return [Path(n) for n in names if n.endswith((".c", ".h")) and (firmware / n).is_file()]


@dataclass(frozen=True)
class Mutant:
    kind: str
    name: str
    old: str
    new: str
    blames: str = ""
    quick: bool = False
    test: str = ""
    program: Program = Program()

    def places(self, folder: Path) -> list[tuple[Path, re.Match[str]]]:
        pattern = re.compile(r"\s+".join(map(re.escape, self.old.split())))
        return [
            (path, match)
            for path in self.program.files(folder)
            for match in pattern.finditer((folder / path).read_text())
        ]

    def apply(self, folder: Path, copy: Path) -> None:
        places = self.places(folder)
        if len(places) != 1:
            raise LookupError(f"its `old` occurs {len(places)} times; update it")
        path, match = places[0]
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(*_LEFT_BEHIND))
        source = match.string
        (copy / path).write_text(source[: match.start()] + self.new + source[match.end() :])


def load_mutants() -> list[Mutant]:
    """bugs.toml has the text learner's, and NAME.toml those of a project, or of the learner that it
    names or is named for."""
    return [bug for file in sorted(Path(__file__).parent.glob("*.toml")) for bug in _read(file)]


def _read(file: Path) -> list[Mutant]:
    kinds = tomllib.loads(file.read_text())
    name = kinds.pop("learner", DEFAULT_APP if file.stem == "bugs" else file.stem)
    options = tuple(kinds.pop("options", ()))
    program = Program(name, kinds.pop("project", None), options, kinds.pop("model", None))
    return [
        Mutant(kind, name, program=program, **keys)
        for kind, bugs in kinds.items()
        for name, keys in bugs.items()
    ]
