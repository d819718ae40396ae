"""hil-baseline.toml: the accepted values of a project's measurements, kept in its repository."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import tomlkit
from pydantic import BaseModel, Field, field_validator

from hil.errors import UsageError
from hil.files.paths import write_atomically
from hil.files.textfile import read_text
from hil.files.tomlfile import MAX_BYTES, load_toml
from hil.history.database import series_job
from hil.results.kinds import BoardKind
from hil.results.model import BoardResult, Results

FILE_NAME = "hil-baseline.toml"

_NEW_FILE = """\
# The accepted value of each measurement. `hil run` fails if one worsens past its allowance.
# `hil baseline` writes this file. Review it, and commit it with the change that moved the values.
version = 1

"""


class Accepted(BaseModel, frozen=True):
    """One accepted value."""

    value: float = Field(allow_inf_nan=False)
    run: str = ""  # when the accepted run began; this separates two acceptances of one value

    @property
    def stamp(self) -> str:
        """The name under which the history remembers that the main branch has reached it."""
        return f"{self.value!r} {self.run}"


class _Job(BaseModel, frozen=True):
    """What a set of accepted values applies to."""

    learner: str
    kind: BoardKind
    board: str = ""  # named only for silicon, since virtual boards of one kind are all alike
    options: dict[str, bool | int | float | str] = {}
    pytest_args: tuple[str, ...] = ()

    @classmethod
    def of(cls, results: Results, board: BoardResult) -> "_Job":
        return cls(
            learner=board.learner,
            kind=BoardKind.named(board.kind),
            board=board.name if board.clock == "measured" else "",
            options=series_job(board),
            pytest_args=results.pytest_args,
        )


class _Entry(_Job, frozen=True):
    accepted: dict[str, Accepted] = {}

    def is_for(self, job: _Job) -> bool:
        return self.model_dump(exclude={"accepted"}) == job.model_dump(exclude={"accepted"})


class BaselineFile(BaseModel, frozen=True):
    version: Literal[1] = 1
    baseline: tuple[_Entry, ...] = ()

    @field_validator("baseline")
    @classmethod
    def _each_job_once(cls, entries: tuple[_Entry, ...]) -> tuple[_Entry, ...]:
        for place, entry in enumerate(entries):
            if any(earlier.is_for(entry) for earlier in entries[:place]):
                raise ValueError(
                    f"two entries are for the same job of {entry.learner} on {entry.kind}, as "
                    "after a merge that kept both sides. Delete one"
                )
        return entries

    def accepted(self, results: Results, board: BoardResult) -> Mapping[str, Accepted]:
        """Returns the accepted values for this board's run, by the measurement's name."""
        job = _Job.of(results, board)
        return next((entry.accepted for entry in self.baseline if entry.is_for(job)), {})


def read_baseline_file(folder: Path, learners: Collection[str] | None = None) -> BaselineFile:
    """Reads the folder's file. A folder without one has no accepted values. With `learners`,
    values for any other are refused, since they would gate nothing."""
    path = folder / FILE_NAME
    file = load_toml(path, BaselineFile) if path.exists() else BaselineFile()
    for entry in file.baseline:
        if learners is not None and entry.learner not in learners:
            raise UsageError(
                f"{path} has values for the learner {entry.learner!r:.80}, which is none of "
                f"{', '.join(learners)}. If it was renamed, give it its new name there too. "
                "Otherwise delete that entry."
            )
    return file


def write_accepted(
    folder: Path,
    results: Results,
    board: BoardResult,
    values: Mapping[str, float],
    removed: Collection[str],
) -> None:
    """Sets and removes values for this board's run. Other values, and any comments, are kept."""
    path, job = folder / FILE_NAME, _Job.of(results, board)
    matches = [entry.is_for(job) for entry in read_baseline_file(folder).baseline]
    text = read_text(path, max_bytes=MAX_BYTES, limit="") if path.exists() else _NEW_FILE
    document: Any = tomlkit.parse(text)
    entries = document.setdefault("baseline", tomlkit.aot())
    if not any(matches):
        entries.append(job.model_dump(exclude_defaults=True, mode="json"))
    entry = entries[matches.index(True) if any(matches) else -1]
    table = entry.setdefault("accepted", tomlkit.table())
    for name in removed:
        del table[name]
    for name, value in values.items():
        line = tomlkit.inline_table()
        line.update(
            value=int(value) if value.is_integer() else value,
            run=results.started.isoformat(timespec="seconds"),
        )
        table[name] = line
    write_atomically(path, tomlkit.dumps(document))
