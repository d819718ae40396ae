"""Budget files, and judging a measurement against its limit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from hil.checks.declared import Declared
from hil.checks.quantities import CUSTOM, QUANTITIES, LossName, MemoryName, Quantity, TimingName
from hil.errors import UsageError
from hil.files.paths import packaged
from hil.files.tomlfile import load_toml
from hil.results.kinds import BoardKind
from hil.results.model import Measurement

IF_FROM_TESTS = "If only a test of yours measures it, declare it with `from_tests = true`"


class _Bounds(BaseModel):
    min: float | None = Field(default=None, allow_inf_nan=False)
    max: float | None = Field(default=None, allow_inf_nan=False)
    provisional: bool = False
    scales: bool = False

    @model_validator(mode="after")
    def _can_pass_and_can_fail(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give it a min, a max, or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("its min is above its max: swap them")
        return self


class Effort(BaseModel):
    """How much work the suite asks of a board."""

    steps: int = Field(default=20, ge=4)  # the short run's length, unless --steps is given
    eval_windows: int = Field(default=32, ge=1, le=1024)
    curve_points: int = Field(default=0, ge=0, le=1000)  # readings of the learner's own figures
    side_width: int | None = Field(default=None, ge=2, le=4096)  # the widest model in other runs
    old_age_steps: int = Field(default=66_000, ge=1000, le=10**8)  # the soak test's length
    # The soak test's checkpoints, each of which erases a block.
    old_age_checkpoints: int = Field(default=256, ge=0, le=10**6)
    # Whether to run the slow checks of logic that is the same on every board.
    slow_checks: bool = True
    cuts: int = Field(default=2, ge=1, le=1000)  # resets aimed at a checkpoint
    checkpoint_floor_s: float = Field(default=0.25, ge=0, le=10**6)  # as the port sets it
    # What a project's lock-step check may fetch, and how much of the real schedule it and
    # `hil smoke` may train through.
    lockstep_bytes: int = Field(default=600_000, ge=0)
    schedule_steps: int = Field(default=10_000, ge=1)
    schedule_s: float = Field(default=60, gt=0, allow_inf_nan=False)
    # How long a `virtual` board may work on one request or step, beyond what its model explains.
    hang_s: float = Field(default=30, gt=0, allow_inf_nan=False)

    def affordable_steps(self, step_s: float) -> int:
        return max(1, min(self.schedule_steps, int(self.schedule_s / max(step_s, 1e-9))))


class _Kind(BaseModel):
    effort: Effort = Effort()
    memory: dict[MemoryName, _Bounds] = {}
    timing: dict[TimingName, _Bounds] = {}
    loss: dict[LossName, _Bounds] = {}
    custom: dict[str, _Bounds] = {}


class BudgetFile(BaseModel):
    version: Literal[1] = 1
    measurements: dict[str, Declared] = {}
    all: _Kind = _Kind()
    esp32s3: _Kind = _Kind()
    virtual: _Kind = _Kind()
    xtensa: _Kind = _Kind()
    init: _Kind = _Kind()  # for a job that starts from trained weights


@dataclass(frozen=True)
class Limit:
    minimum: float | None
    maximum: float | None
    source: str
    provisional: bool = False
    scales: bool = False


@dataclass(frozen=True)
class Budgets:
    limits: Mapping[str, Limit]
    effort: Effort
    declared: Mapping[str, Quantity] = field(default_factory=dict)  # the user's own

    def quantity(self, name: str) -> Quantity:
        return self.declared.get(name) or QUANTITIES.get(name, CUSTOM)

    def scaled(self, growth: Mapping[str, float]) -> "Budgets":
        """Scales each maximum marked `scales`, which is for the default job, up to a larger job."""
        limits = dict(self.limits)
        for name, limit in self.limits.items():
            factor = growth.get(self.quantity(name).grows_with, 1.0)
            if limit.scales and factor > 1 and limit.maximum is not None:
                source = f"{limit.source}, times {factor:.3g} for this job's size"
                limits[name] = replace(limit, maximum=round(limit.maximum * factor), source=source)
        return replace(self, limits=limits)

    def measure(self, name: str, value: float | None, test: str = "") -> Measurement:
        """Judges a value. One that is missing or not finite fails, whatever the limit."""
        limit, quantity = self.limits[name], self.quantity(name)
        passed = (
            value is not None
            and math.isfinite(value)
            and (limit.minimum is None or value >= limit.minimum)
            and (limit.maximum is None or value <= limit.maximum)
        )
        return Measurement(
            name=name, value=value, unit=quantity.unit, nature=quantity.nature, passed=passed,
            minimum=limit.minimum, maximum=limit.maximum, source=limit.source,
            provisional=limit.provisional, test=test, meaning=quantity.meaning,
            better=quantity.better, allowance=quantity.allowance,
        )  # fmt: skip


def load_budgets(
    chosen: Path | None,
    kind: str,
    *,
    shipped: str = "budgets.toml",
    own: Sequence[tuple[BudgetFile, str]] = (),
    init: bool = False,
) -> Budgets:
    """Loads budgets in layers, so that nothing is left without a limit: the shipped file, the
    current folder's copy of it unless a file is `chosen`, the project's `own`, and `chosen`."""
    local, board = Path("fixtures", shipped), BoardKind.named(kind)
    files = [(load_toml(packaged("fixtures") / shipped, BudgetFile), local.as_posix())]
    if chosen is None and local.is_file():
        files.append((load_toml(local, BudgetFile), str(local)))
    files += own
    if chosen is not None:
        files.append((load_toml(chosen, BudgetFile), str(chosen)))
    limits: dict[str, Limit] = {}
    effort: dict[str, Any] = {}
    declared: dict[str, Quantity] = {}
    for file, label in files:
        for name, each in file.measurements.items():
            declared[name] = each.quantity(name, QUANTITIES.get(name))
            if name not in limits or (each.min, each.max) != (None, None):
                limits[name] = Limit(each.min, each.max, f"{label}, measurements.{name}")
        for table in ("all", board.build):
            limits |= _limits(getattr(file, table), f"{label}, {table}")
            effort |= getattr(file, table).effort.model_dump(exclude_unset=True)
    for file, label in files if init else ():
        limits |= _limits(file.init, f"{label}, init")
    budgets = Budgets(limits, Effort(**effort), declared)
    return budgets if board.times_are_judged else without_time_limits(budgets)


def without_time_limits(budgets: Budgets) -> Budgets:
    """Removes the limits on times and speeds, which are still measured and shown."""
    limits = dict(budgets.limits)
    for name, limit in limits.items():
        is_time = budgets.quantity(name).unit.rpartition("/")[2] in ("us", "ms", "s")
        if is_time or limit.source.endswith(f".timing.{name}"):
            limits[name] = replace(limit, minimum=None, maximum=None, provisional=False)
    return replace(budgets, limits=limits)


def _limits(table: _Kind, place: str) -> dict[str, Limit]:
    if taken := sorted(table.custom.keys() & QUANTITIES.keys()):
        raise UsageError(f"{place}.custom.{taken[0]} is one of the suite's own names. Rename it.")
    return {
        name: Limit(
            bounds.min, bounds.max, f"{place}.{group}.{name}", bounds.provisional, bounds.scales
        )
        for group in ("memory", "timing", "loss", "custom")
        for name, bounds in getattr(table, group).items()
    }


def failure_message(measurement: Measurement, *, with_hint: bool = True) -> str:
    """Returns a message that gives the measurement, its value, its limit and the limit's source."""
    m = measurement
    what = m.meaning or m.name
    if m.value is None:
        return f"{what} has a budget, but was never measured ({m.source})"
    if m.minimum is None and m.maximum is None:
        return f"{what} is {m.value}, and must be a finite number ({m.source})"
    if m.minimum is not None and (m.maximum is None or m.value < m.minimum):
        budget = f"at least {_amount(m.minimum, m.unit)}"
    else:
        budget = f"at most {_amount(m.maximum or 0, m.unit)}"
    hint = QUANTITIES.get(m.name, CUSTOM).hint * with_hint
    return f"{what} is {_amount(m.value, m.unit)}; the budget is {budget} ({m.source}){hint}"


def _amount(value: float, unit: str) -> str:
    """Formats a value with every digit, since it may miss its limit by one."""
    whole = math.isfinite(value) and value == int(value)
    number = str(int(value)) if whole else f"{value:.6g}"
    return number + {"us": " µs", "percent": "%", "count": "", "": ""}.get(unit, f" {unit}")
