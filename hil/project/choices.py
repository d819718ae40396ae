"""What the user chose, on hil's command line or pytest's."""

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from hil.bench.target import DEFAULT_WAIT_S, Target
from hil.build.app import DEFAULT_APP, App
from hil.build.model import Build
from hil.build.user import UserFirmware
from hil.errors import UsageError
from hil.files.paths import firmware_dir
from hil.learner import BaseLearner, Learner, StreamLearner
from hil.project.learners import Chosen, choose, choose_stream
from hil.protocol.dataset import Examples
from hil.protocol.settings import SettingSpec, specs_of
from hil.results.progress import Log

_STREAM_INIT = SettingSpec("init", "init", Path, None, "Also test going on from this export.")


class _Choice:
    def arguments(self) -> list[str]:
        """Returns the command-line options that repeat this choice."""
        words = []
        for each in fields(self):  # type: ignore[arg-type]
            value, flag = getattr(self, each.name), f"--{each.name.replace('_', '-')}"
            if value is True:
                words.append(flag)
            elif value != each.default:
                words += [flag, str(value)]
        return words


@dataclass(frozen=True)
class BoardChoice(_Choice):
    bench: str | None = None
    port: str | None = None
    board: str | None = None
    wait: float = DEFAULT_WAIT_S
    fault: str | None = None
    paced: bool = False

    def targets(self, *, seek_run: bool = False) -> list[Target]:
        from hil.bench.targets import resolve

        bench = self.bench
        if bench is None and self.port is None:
            bench = os.environ.get("HIL_BENCH") or None
        targets = resolve(bench, self.port, fault=self.fault, paced=self.paced, seek_run=seek_run)
        if os.environ.get("HIL_REAL_BOARDS_ONLY") and not all(t.kind.silicon for t in targets):
            raise UsageError(
                "`tox -e hil` is for real boards only. Use `tox -e virtual`; or, for a real board "
                "on a port that is not USB, write `silicon = true` in its bench entry."
            )
        chosen = [target for target in targets if self.board in (None, target.name)]
        if not chosen:
            raise UsageError(f"--board {self.board}: the boards are {_names(targets)}.")
        return chosen

    def target(self, *, seek_run: bool = False) -> Target:
        """Returns the one board. With `seek_run`, a pool gives the one that holds a run."""
        targets = self.targets(seek_run=seek_run)
        if len(targets) > 1:
            raise UsageError(f"this command takes one board. Add --board: {_names(targets)}.")
        return targets[0]


def _names(targets: list[Target]) -> str:
    return ", ".join(target.name for target in targets)


@dataclass(frozen=True)
class JobChoice(_Choice):
    given: Mapping[str, Any] = field(default_factory=dict)  # the learner's options, by name
    project: Path | None = None
    learner: str | None = None
    _loaded: list[Any] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def chosen(self) -> Chosen:
        return choose(self.project, self.learner)

    def trainer(self) -> Learner:
        """Returns the learner, for the commands of a long run."""
        learner = self.chosen.learner
        if not (isinstance(learner, Learner) and learner.trains):
            raise UsageError(f"{learner.name} has no long run of steps. `hil run` tests it.")
        return learner

    def stream_learner(self) -> StreamLearner:
        """Returns the learner, for the commands that need one that follows a sensor."""
        learner = choose_stream(self.project, self.learner).learner
        assert isinstance(learner, StreamLearner)
        return learner

    def changed(self, **given: Any) -> "JobChoice":
        return replace(self, given={**self.given, **given})

    def job(self, default_steps: int | None = None) -> Any:
        """Returns the job, as an instance of the learner's own Settings."""
        job = self.chosen.learner.choose(self.given)
        return job.shortened(default_steps) if default_steps and "steps" not in self.given else job

    def load_data(self, log: Log = lambda _: None, *, needs_heldout: bool = True) -> Any:
        """Returns the learner's dataset."""
        learner = self.chosen.learner
        self._loaded[:] = [learner.dataset(learner.Inputs.choose(self.given), self.job(), log)]
        if isinstance(data := self._loaded[0], Examples):
            data.require(heldout=needs_heldout)
        return data

    def load_examples(self, log: Log) -> Examples:
        """Returns examples for a board's model, against which they have yet to be checked."""
        learner = self.trainer()
        data = learner.examples_for_board(learner.Inputs.choose(self.given), self.job(), log)
        if not isinstance(data, Examples):
            raise UsageError("`load` gave no examples. Give --data a file that it reads.")
        return data

    @property
    def app(self) -> str | UserFirmware:
        """Returns what to build. A model's firmware is generated as its data is loaded."""
        if not self.chosen.has_model:
            return self.chosen.app
        (data,) = self._loaded or [self.load_data()]
        firmware: UserFirmware = data.firmware
        return replace(firmware, psram_is_optional=data.memory["fits_without_psram"])

    def arguments(self) -> list[str]:
        named = {"--project": self.project, "--learner": self.learner}
        words = [word for flag, value in named.items() if value for word in (flag, str(value))]
        for spec in option_specs(self.chosen.learner):
            if (value := self.given.get(spec.name)) is not None:
                switch = spec.flag if value else f"--no-{spec.flag[2:]}"
                # As a separate word, a value such as -1e-05 would be taken for an option.
                option = (
                    [f"{spec.flag}={value}"] if str(value)[:1] == "-" else [spec.flag, str(value)]
                )
                words += [switch] if spec.kind is bool else option
        return words


def option_specs(learner: BaseLearner) -> tuple[SettingSpec, ...]:
    specs = (*specs_of(learner.Inputs), *specs_of(learner.Settings))
    if isinstance(learner, StreamLearner) and all(spec.name != "init" for spec in specs):
        return (*specs, _STREAM_INIT)
    return specs


def scan_learner(args: Sequence[str]) -> tuple[Path | None, str | None]:
    """Returns --project and --learner from a command line that cannot be parsed yet, because its
    options depend on the learner."""
    found = {}
    for word, after in pairwise([*takewhile("--".__ne__, args), ""]):
        flag, joined, value = word.partition("=")
        found[flag] = value if joined else after
    project = found.get("--project")
    return Path(project) if project else None, found.get("--learner")


@dataclass(frozen=True)
class BuildChoice(_Choice):
    build: Path | None = None
    firmware: Path | None = None
    c_kernels: bool = False

    @property
    def source(self) -> Path:
        return self.build.absolute() if self.build else firmware_dir(self.firmware)

    def make(self, kind: str, log: Log, app: str | App | UserFirmware = DEFAULT_APP) -> Build:
        from hil.build.choose import choose_build

        return choose_build(
            kind, log, given=self.build, firmware=self.firmware, c_kernels=self.c_kernels, app=app
        )


def seconds(flag: str, value: float) -> float:
    if not math.isfinite(value) or value < 0:
        raise UsageError(f"{flag} {value}: give a number of seconds, 0 or more.")
    return value


def command_line(command: str, *choices: _Choice, more: tuple[str, ...] = ()) -> str:
    words = [word for choice in choices for word in choice.arguments()]
    return shlex.join(["hil", command, *words, *more])
