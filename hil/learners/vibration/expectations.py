"""A user's recordings as tests: a TOML file that says what each should bring."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from hil.errors import UsageError
from hil.files.tomlfile import load_toml
from hil.learner.file_options import explaining_options
from hil.learners.vibration.monitor import Outcome
from hil.learners.vibration.replay import ReplayPlan
from hil.protocol.dataset import NoData
from hil.results.progress import Log

_Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Expected(BaseModel):
    path: Annotated[str, Field(min_length=1)]
    expect: Literal["no-alarm", "alarm", "stuck", "clipped", "missing"]
    after_s: _Seconds = 0  # when the fault begins
    within_s: _Seconds | None = None  # of that

    @model_validator(mode="after")
    def _times_are_an_alarms(self) -> Self:
        if self.expect != "alarm" and (self.after_s or self.within_s is not None):
            raise ValueError('after_s and within_s go with expect = "alarm". Remove them')
        return self

    def mismatch(self, outcome: Outcome) -> str | None:
        alarm_s, due_s = outcome.first_alarm_s, self.after_s + (self.within_s or 0)
        if self.expect == "alarm":
            wanted = "an alarm" + f" after {self.after_s:g} s" * bool(self.after_s)
            wanted += "" if self.within_s is None else f" by {due_s:g} s"
            met = alarm_s is not None and alarm_s >= self.after_s
            met = met and (self.within_s is None or (alarm_s or 0) <= due_s)
        elif self.expect == "no-alarm":
            wanted = "no alarm, a healthy sensor and mostly normal windows"
            met = alarm_s is None and outcome.normal_share >= 0.5 and not outcome.sensor_reports
        else:
            wanted = f"a report of a {self.expect} sensor, and no alarm"
            met = alarm_s is None and self.expect in outcome.sensor_reports
        return None if met else f"{self.path} should bring {wanted}, and gave: {outcome.describe()}"


class _File(BaseModel):
    version: Literal[1] = 1
    learn: Annotated[list[str], Field(min_length=1)]
    normal: list[str] = []
    watch: Annotated[list[Expected], Field(min_length=1)]
    # As the options of `hil replay vibration`.
    window: float | None = None
    rate: float | None = None
    columns: str | None = None
    full_scale: float | None = None
    separator: str | None = None
    decimal_mark: str | None = None
    skip_rows: int | None = None
    hold_s: int | None = None
    margin: float | None = None
    flat: Literal["stuck", "off"] | None = None


class Expectations(NoData):
    """Paths are from the file's own folder."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._file = load_toml(path, _File)
        self.each = self._file.watch

    def plan(self, log: Log) -> ReplayPlan:
        options = self._file.model_dump() | {"watch": [each.path for each in self.each]}
        for name in ("learn", "normal", "watch"):
            options[name] = [str(self._path.parent / path) for path in options[name]]
        try:
            with explaining_options("Here, an option is a key of that file, such as rate = 200."):
                plan = ReplayPlan.of(options, log)
        except UsageError as error:
            raise UsageError(f"{self._path}: {error}") from None
        settings = plan.settings
        for expected, recording in zip(self.each, plan.watch, strict=True):
            seconds = recording.frames / settings.rate
            if expected.expect == "no-alarm" and seconds < settings.alarm_delay_s:
                raise UsageError(
                    f"{self._path}: {expected.path} lasts {seconds:g} s, and an alarm takes "
                    f"{settings.alarm_delay_s:g} s, so its silence would prove nothing. "
                    "Give a longer recording, or a lower hold_s."
                )
        return plan
