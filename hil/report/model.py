"""The shape of results.json. Every report is made from it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field, field_validator

RESULTS_VERSION = 1
MERGED = "report"  # the `command` of results that were merged from several runs

Outcome = Literal["passed", "failed", "error", "skipped"]
Verdict = Literal["passed", "failed", "error"]


def encodable(value: object) -> object:
    """Spell out lone surrogates, which undecodable bytes leave in text and UTF-8 cannot hold."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, list | tuple):
        return [encodable(item) for item in value]
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    return value


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    @field_validator("*", mode="before")
    @classmethod
    def _spell_out_surrogates(cls, value: object) -> object:
        return encodable(value)


class TrendPoint(_Record):
    """An earlier run of the main branch."""

    commit: str
    value: float


class Measurement(_Record):
    name: str
    value: float | None  # None: declared, but it never arrived
    unit: str  # "bytes", "us", "nats", "ratio", "percent", "instructions" or "count"
    minimum: float | None = None
    maximum: float | None = None
    passed: bool
    # How history treats it: the same on every run of a build; on the board's clock; or not at all.
    nature: Literal["exact", "timed", "untracked"] = "untracked"
    test: str = ""
    source: str = ""  # where the limit is set: "fixtures/budgets.toml, memory.internal_free_min"
    provisional: bool = False
    baseline: float | None = None  # filled in from the history
    regressed: bool = False  # worse than the baseline by more than its allowance
    trend: tuple[TrendPoint, ...] = ()  # oldest first, without this run

    @property
    def lower_is_worse(self) -> bool:
        """A time's minimum only shows that the clock runs: a faster step is no worse."""
        is_time = self.unit in ("us", "instructions") and self.maximum is not None
        return self.minimum is not None and not is_time


class Case(_Record):
    name: str
    outcome: Outcome
    message: str = ""
    detail: str = ""
    cause: str | None = None
    duration_s: float = 0.0


class TensorError(_Record):
    """One comparison of the lock-step check."""

    state: str
    tensor: str
    quantity: str  # "activation", "gradient", "momentum" or "change"
    error: float
    tolerance: float


class StackFrame(_Record):
    address: int
    function: str | None = None
    file: str | None = None
    line: int | None = None


class Crash(_Record):
    cause: str
    summary: str
    fix: str = ""
    evidence: tuple[str, ...] = ()
    backtrace: tuple[StackFrame, ...] = ()


class BoardResult(_Record):
    name: str
    kind: str  # "esp32s3", "virtual" or "xtensa"
    clock: str = ""  # "measured", "host-cpu" or "instructions"; empty if it never answered
    mac: str = ""
    build_id: str = ""
    firmware: str = ""  # the folder that it was built from, or the --build folder
    fault: str | None = None
    # The job's settings, with `corpus` (its name), `corpus_sha256`, `vocab` and `params`.
    job: dict[str, bool | int | float | str] = {}
    cases: tuple[Case, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    losses: tuple[float, ...] = ()
    reference_losses: tuple[float, ...] = ()
    step_us: tuple[int, ...] = ()
    tensor_errors: tuple[TensorError, ...] = ()
    sample: str = ""
    crash: Crash | None = None
    retries: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    log: str | None = None  # the raw serial log, relative to results.json
    history: str = ""  # what the history did with this run, in a sentence

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """A board on which nothing passed has no verdict."""
        outcomes = {case.outcome for case in self.cases}
        if "failed" in outcomes:
            return "failed"
        if "error" in outcomes or "passed" not in outcomes:
            return "error"
        return "passed" if all(each.passed for each in self.measurements) else "failed"


class Results(_Record):
    version: int = RESULTS_VERSION
    command: str = "run"
    started: datetime
    duration_s: float = 0.0
    commit: str | None = None
    commit_subject: str = ""
    branch: str | None = None
    dirty: bool = False
    on_main: bool = False  # the repository's default branch, and not a pull request
    pytest_args: tuple[str, ...] = ()  # they choose the tests, so they are part of a series' key
    warnings: tuple[str, ...] = ()  # those that concern no one board
    boards: tuple[BoardResult, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        verdicts = {board.verdict for board in self.boards}
        if "failed" in verdicts:
            return "failed"
        return "passed" if verdicts == {"passed"} else "error"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "error": 3}[self.verdict]
