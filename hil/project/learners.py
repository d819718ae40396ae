"""Finding the learner that a command is about: a project's, or a built-in one."""

import functools
import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.build.user import UserFirmware
from hil.checks.budgets import Budgets, load_budgets
from hil.checks.series import own_limited_names
from hil.errors import UsageError
from hil.files.paths import PACKAGE
from hil.learner import BaseLearner, Learner, StreamLearner
from hil.project.file import Project, find_project
from hil.project.own_learner import project_learner
from hil.project.tested import figures_of_tests
from hil.protocol.replies import Identity
from hil.pytorch.learner import ModelLearner
from hil.radio import messages
from hil.radio.table import refuse_stale_header

DEFAULT = "text"


@dataclass(frozen=True)
class Chosen:
    learner: BaseLearner
    project: Project | None = None

    @property
    def has_model(self) -> bool:
        """Whether its firmware is generated from a PyTorch module. JobChoice.app then gives it."""
        return isinstance(self.learner, ModelLearner)

    @property
    def app(self) -> str | UserFirmware:
        """Returns what to build. It refuses a project whose message header is out of date."""
        if self.project is None:
            return self.learner.name
        table = self.project.folder / messages.TABLE
        if isinstance(self.learner, StreamLearner) and table.exists():
            messages.layouts(self.project.folder)
            refuse_stale_header(table)
        return self.project.firmware

    def budgets(self, chosen: Path | None, kind: str, job: Any, data: Any) -> Budgets:
        init = bool((weights := self.learner.init(data)) and weights.trained)
        own = [(self.project.file, self.project.path.name)] if self.project else []
        budgets = load_budgets(chosen, kind, shipped=self.learner.budgets, own=own, init=init)
        return self.learner.own_budgets(budgets, job, data)

    def required_figures(self, budgets: Budgets) -> list[str]:
        """Returns the declared figures with a limit that the firmware must report. The others are
        measured by the project's tests, which only `hil run` runs."""
        tested = figures_of_tests(self.project) if self.project else set()
        declared = [name for name in own_limited_names(budgets) if name in budgets.declared]
        return [n for n in declared if n not in tested and not budgets.declared[n].from_tests]


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in PACKAGE.glob("learners/*/learner.py"))


def built_in(name: str) -> BaseLearner:
    if name not in built_in_names():
        raise UsageError(
            f"--learner {name}: choose from {', '.join(built_in_names())}, or name your own "
            "project's folder with --project."
        )
    learner: BaseLearner = importlib.import_module(f"hil.learners.{name}.learner").learner
    return learner


def choose(project: Path | None, name: str | None) -> Chosen:
    """Returns the chosen learner: by default the current folder's project, or the text model."""
    if project and name:
        raise UsageError("--learner names a built-in learner, and --project yours. Give one.")
    return Chosen(built_in(name)) if name else _project_or_default(project, Path.cwd())


@functools.cache
def _project_or_default(path: Path | None, _cwd: Path) -> Chosen:
    """Loads the learner. This is cached, so that a project's Python runs once in a process."""
    project = find_project(path)
    return Chosen(project_learner(project), project) if project else Chosen(built_in(DEFAULT))


def choose_stream(project: Path | None, name: str | None) -> Chosen:
    """Returns the stream learner of that built-in name, or else that of the project."""
    chosen = choose(project, name if name in built_in_names() else None)
    if not isinstance(chosen.learner, StreamLearner) or name not in (None, chosen.learner.name):
        names = [each for each in built_in_names() if isinstance(built_in(each), StreamLearner)]
        wrong = name or (chosen.project and chosen.learner.name)
        raise UsageError(
            f"{f'{wrong} is not a sensor learner' if wrong else 'no sensor learner is named'}. "
            f"Put {' or '.join(names)} after the command, or use a project whose Python has a "
            "StreamLearner: work in its folder, or give --project."
        )
    return chosen


def learner_on(identity: Identity) -> Learner:
    """Returns the learner on a board, for commands that only read its run and need no project."""
    named = learner_named(identity.learner, own=bool(identity.example_bytes))
    return named if isinstance(named, Learner) else _known_only_by(identity.learner)


def learner_named(name: str, *, own: bool = False) -> BaseLearner:
    return built_in(name) if name in built_in_names() and not own else _known_only_by(name)


def _known_only_by(name: str) -> Learner:
    learner = Learner()
    learner.name = name
    return learner
