"""Resolves everything that one board's run needs, before the board is touched."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hil.bench.target import Target
from hil.build.model import Build
from hil.checks.budgets import Budgets
from hil.errors import UsageError
from hil.learner import BaseLearner
from hil.project.choices import BoardChoice, BuildChoice, JobChoice
from hil.protocol.dataset import Dataset
from hil.protocol.settings import Scalar, Settings
from hil.results.kinds import BoardKind
from hil.results.model import BoardResult
from hil.results.progress import Log
from hil.runner.other_harness import OtherHarness, other_harness
from hil.runner.suites import suite_files

DEFAULT_TEST_TIMEOUT_S = 3600.0
_MIN_STEPS = 4  # two steps of warm-up, and two to time


@dataclass(frozen=True)
class RunRequest:
    """What the user asked for. It is the same for every board."""

    command: str  # "run" or "smoke"
    boards: BoardChoice
    settings: JobChoice
    builds: BuildChoice
    out: Path
    budgets: Path | None = None
    force: bool = False
    checkpoint_every: int | None = None
    pytest_args: tuple[str, ...] = ()
    test_timeout_s: float | None = None  # for users' tests; 0 is no limit
    workers: int = 2
    coverage: bool = False

    @property
    def source(self) -> Path:
        """The folder whose commit is under test."""
        project = self.settings.chosen.project
        return project.folder if project else self.builds.source


@dataclass(frozen=True)
class Assignment:
    request: RunRequest
    name: str
    kind: BoardKind
    fault: str | None
    build: Build
    default_steps: int | None
    data: Dataset
    budgets: Budgets
    other_harness: OtherHarness | None = None

    # An assignment is pickled for another process, and a project's classes cannot be. So the
    # learner and the job are built on demand.
    @property
    def learner(self) -> BaseLearner:
        return self.request.settings.chosen.learner

    @property
    def job(self) -> Settings:
        job: Settings = self.request.settings.job(self.default_steps)
        return job

    @property
    def suite(self) -> list[Path]:
        built_in = self.request.settings.chosen.project is None
        return suite_files(self.learner, self.request.command, built_in=built_in)

    @property
    def project_tests(self) -> tuple[Path, ...]:
        project = self.request.settings.chosen.project
        return project.tests if project and self.request.command == "run" else ()

    @property
    def log(self) -> Path:
        return self.request.out / f"{self.name}.serial.log"

    def blank_result(self) -> BoardResult:
        facts = self.learner.facts(self.job, self.data)
        if self.request.workers == 1:
            facts["workers"] = 1
        if self.request.builds.c_kernels:
            facts["c_kernels"] = True  # slower by design, so it has a history of its own
        warnings = [
            f"{option} makes this a debug build: its times stay out of the history."
            for option in self.build.debug_options
        ]
        if self.kind is BoardKind.UNVERIFIED:
            warnings.append(
                "Nothing shows that this port leads to silicon, so its times are not judged. If it "
                "does, give it a bench entry with `port` and `silicon = true`."
            )
        if self.other_harness:
            warnings.append(self.other_harness.warning)
        return BoardResult(
            name=self.name, kind=self.kind.value, build_id=self.build.build_id, fault=self.fault,
            firmware=str(self.request.source), learner=self.learner.name,
            job=self.job.settings() | facts, series=self._series(facts),
            warnings=tuple(warnings),
        )  # fmt: skip

    def _series(self, facts: dict[str, Scalar]) -> dict[str, Scalar] | None:
        """Returns the key of a project's history. It holds only the options that were given, so
        that a commit which changes a default or the data is compared with the runs before it."""
        settings = self.request.settings
        if settings.chosen.project is None:
            return None
        return {
            name: facts.get(f"{name}_sha256", "") if isinstance(value, Path) else value
            for name, value in settings.given.items()
        }


def assign(
    request: RunRequest, targets: list[Target], log: Log, make: Callable[[], Build] | None = None
) -> list[Assignment]:
    """Returns an assignment for each board. The user's files are checked before the slow build,
    which `make` replaces if it is given."""
    steps = request.settings.given.get("steps")
    if request.command == "run" and steps is not None and steps < _MIN_STEPS:
        raise UsageError(f"--steps {steps}: timing a run takes at least {_MIN_STEPS} steps.")
    chosen, job, data = (
        request.settings.chosen,
        request.settings.job(),
        request.settings.load_data(log),
    )
    kinds = sorted({target.kind.build for target in targets})
    for kind in kinds:
        chosen.budgets(request.budgets, kind, job, data)
    app = request.settings.app
    builds = {kind: make() if make else request.builds.make(kind, log, app) for kind in kinds}
    other = other_harness(request.source)
    assignments = []
    for target in targets:
        build = builds[target.kind.build]
        kind = target.kind.running(build.kind)
        budgets = chosen.budgets(request.budgets, kind, job, data)
        steps = budgets.effort.steps if request.command == "run" else None
        fault = getattr(target, "fault", None)
        assignments.append(
            Assignment(request, target.name, kind, fault, build, steps, data, budgets, other)
        )
    return assignments
