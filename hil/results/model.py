"""The shape of results.json. Every report is made from it."""

import re
from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from hil.results.crash import Crash
from hil.results.record import Record

RESULTS_VERSION = 1
MERGED = "report"  # the `command` of results that were merged from several runs
REGRESSION = "regression"  # the `cause` of a Case whose message may end with LAST_GOOD
LAST_GOOD = "The last good commit is"
QUOTED = "\n  | "  # starts each line of firmware output in the `detail` of a Case
ASSEMBLY = "the assembly kernels"  # the name of a Gap
# The reason of a Gap for each check that only the virtual board runs.
LEFT_TO_VIRTUAL = "its logic is the same on every board; `--bench virtual` runs it"
TEXT = "text"  # the learner of results that name none
PLAIN_UNIT = re.compile(r"(?:[^\W_]|[ %°/]){0,16}")  # a unit with no Markdown syntax in it

# How the history treats a figure. An "exact" one is the same on every run of a build. A "timed" one
# is read from the board's clock. A "varying" one, such as a loss, moves with any change of seed or
# rounding. An "untracked" one is not compared.
Nature = Literal["exact", "timed", "varying", "untracked"]
Outcome = Literal["passed", "failed", "error", "skipped"]
Verdict = Literal["passed", "failed", "error"]


class TrendPoint(Record):
    """A measurement's value in an earlier run of the main branch."""

    commit: str
    value: float


class Allowance(Record):
    """How much worse than its baseline a user allows a figure to become."""

    amount: float = 0.0  # in the figure's unit
    share: float = 0.0  # a fraction of the baseline


class Measurement(Record):
    name: str
    value: float | None  # None if it was declared but never measured
    unit: str  # "bytes", "us", "nats", "ratio", "percent", "instructions", "count" or the user's
    minimum: float | None = None
    maximum: float | None = None
    passed: bool
    nature: Nature = "untracked"
    meaning: str = ""
    better: Literal["lower", "higher"] | None = None  # None means away from its limits
    allowance: Allowance | None = None  # None means the history's default
    resolution: float = 0.0  # the value of the last digit that the firmware printed
    test: str = ""
    source: str = ""  # where the limit is set: "fixtures/budgets.toml, memory.internal_free_min"
    provisional: bool = False
    baseline: float | None = None  # filled in from the history
    regressed: bool = False  # worse than the baseline by more than its allowance
    trend: tuple[TrendPoint, ...] = ()  # oldest first, without this run

    @property
    def lower_is_worse(self) -> bool:
        """Whether a lower value is worse. A time's minimum only shows that the clock runs."""
        is_time = self.unit in ("us", "instructions") and self.maximum is not None
        return self.minimum is not None and not is_time


class Curve(Record):
    """A figure over the steps of a run."""

    name: str
    unit: str = ""
    steps: tuple[int, ...]
    values: tuple[float, ...]  # one for each step


class Case(Record):
    name: str
    outcome: Outcome
    message: str = ""
    detail: str = ""
    cause: str | None = None
    duration_s: float = 0.0


class Gap(Record):
    """A check that did not run, a limit that was not measured, or code that was not exercised."""

    kind: Literal["check", "limit", "code"]
    name: str
    reason: str


class Project(Record):
    """Identifies a git repository by what all its clones have in common."""

    origin: str | None = None  # "owner/name"
    root: str | None = None  # the first commit, which a shallow clone lacks


class TensorError(Record):
    """One comparison of the lock-step check."""

    state: str
    tensor: str
    quantity: str  # "activation", "gradient", "momentum" or "change"
    error: float
    tolerance: float


class BoardResult(Record):
    name: str
    kind: str  # the name of a BoardKind
    learner: str = TEXT
    clock: str = ""  # the BoardKind's clock, or empty if the board never answered
    mac: str = ""
    build_id: str = ""
    firmware: str = ""  # the folder that it was built from, or the --build folder
    fault: str | None = None
    # The job's settings, and the learner's facts about its data and its size.
    job: dict[str, bool | int | float | str] = Field(default_factory=dict)
    # The key of this run's series in the history. None means all of `job`.
    series: dict[str, bool | int | float | str] | None = None
    repeatable: tuple[str, ...] = ()  # the measurements that came out the same in two runs
    cases: tuple[Case, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    not_checked: tuple[Gap, ...] = ()  # besides the skipped cases
    losses: tuple[float, ...] = ()
    reference_losses: tuple[float, ...] = ()
    step_us: tuple[int, ...] = ()
    curves: tuple[Curve, ...] = ()
    tensor_errors: tuple[TensorError, ...] = ()
    lockstep: str = ""  # how much of the run the lock-step check followed, in a sentence
    # For each true class of the held-out examples, how often each class was predicted.
    confusion: tuple[tuple[int, ...], ...] = Field(default=(), exclude_if=lambda rows: not rows)
    sample: str = ""
    crash: Crash | None = None
    retries: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    log: str | None = None  # the raw serial log, relative to results.json
    history: str = ""  # what the history did with this run, in a sentence

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """A board on which no test passed gets "error", never "passed"."""
        outcomes = {case.outcome for case in self.cases}
        if "failed" in outcomes:
            return "failed"
        if "error" in outcomes or "passed" not in outcomes:
            return "error"
        return "passed" if all(each.passed for each in self.measurements) else "failed"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def partial(self) -> bool:
        """Whether the verdict rests on fewer than all the checks."""
        skipped = any(case.outcome == "skipped" for case in self.cases)
        return skipped or any(gap.kind == "check" for gap in self.not_checked)


class CodeCoverage(Record):
    """How much of the firmware a run executed."""

    lines_percent: float
    branches_percent: float


class Results(Record):
    version: int = RESULTS_VERSION
    command: str = "run"
    started: datetime
    duration_s: float = 0.0
    project: Project | None = None
    commit: str | None = None
    commit_subject: str = ""
    branch: str | None = None
    dirty: bool = False
    on_main: bool = False  # true for the default branch, but never for a pull request
    pytest_args: tuple[str, ...] = ()  # they choose the tests, so they are part of a series' key
    warnings: tuple[str, ...] = ()  # the warnings that concern no single board
    boards: tuple[BoardResult, ...] = ()
    coverage: CodeCoverage | None = Field(default=None, exclude_if=lambda value: value is None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        verdicts = {board.verdict for board in self.boards}
        if "failed" in verdicts:
            return "failed"
        return "passed" if verdicts == {"passed"} else "error"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def partial(self) -> bool:
        return any(board.partial for board in self.boards)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "error": 3}[self.verdict]
