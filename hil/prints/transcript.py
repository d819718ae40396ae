"""Reads what a run prints, line by line, into series, and notices its end or its failure."""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from hil.errors import FirmwareError, UsageError
from hil.files.tomlfile import suggest
from hil.prints import names
from hil.prints.excerpts import SHOWN_LINES, nearest, quote
from hil.prints.pattern import Match, Pattern, Reading, UnreadableError
from hil.prints.table import Patterns

MAX_LINES = 500_000
MAX_CHARACTERS = 32 * 2**20
# A pattern may spend this long matching, and as long again for each thousand lines.
_MATCHING_S = 2.0


@dataclass
class Series:
    """The values that were printed for one name, in order."""

    unit: str
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # indices into Transcript.lines
    resolution: float = 0.0  # the finest digit that was printed, since %g drops zeros


class Transcript:
    """A run's output. For example, `transcript["loss"].values` is every loss that was printed."""

    def __init__(self, patterns: Patterns, steps: int | None = None) -> None:
        self.lines: list[str] = []
        self.series = {name: Series(unit) for name, unit in patterns.units.items()}
        self.patterns = patterns
        self.matched = Counter[Pattern]()
        self.step: int | None = None  # the latest step, counted across epochs
        self.progress = 0  # the number of lines that have shown progress
        self.ended = False
        self.duration_s = 0.0  # on the host's clock, once it has ended
        self.closed = False  # once true, further lines are not part of the run
        self._last_step = steps
        self._earlier_epochs_steps = 0
        self._step_epoch = -math.inf
        self._characters = 0
        self._matching_s = defaultdict[Pattern, float](float)

    def __getitem__(self, name: str) -> Series:
        if name not in self.series:
            raise KeyError(f"no pattern reads {name}. {suggest(name, list(self.series))}")
        return self.series[name]

    def __contains__(self, name: str) -> bool:
        return name in self.series

    def read(self, line: str) -> None:
        """Raises FirmwareError as soon as a line shows that the run has failed."""
        self._keep(line)
        for pattern in self.patterns.fail:
            if self._matches(pattern, line):
                raise self.failure(
                    f"the firmware printed `{pattern.text}`, which prints.fail lists"
                )
        if self.closed:
            return
        readings, matching = self._readings(line)
        if self._is_past_the_end(readings):
            self.closed = True
            return
        self.matched.update(matching)
        self._store(readings)
        self.progress += any(each.name not in names.MEMORY for each in readings)
        self._check_finite(line, readings, matching)
        if self.patterns.until in matching:
            self._end_at_until()
        elif self.patterns.until is None and self._has_reached_last_step():
            self.ended = True

    def failure(self, what: str, cause: str = "prints") -> FirmwareError:
        return FirmwareError(f"{what}.\n{self.last_lines()}", cause=cause)

    def last_lines(self) -> str:
        return quote("Its last lines:", self.lines[-SHOWN_LINES:])

    def quoted(self, indices: list[int]) -> str:
        return quote("Among the lines that it comes from:", [self.lines[i] for i in indices])

    def nearest(self, text: str) -> str:
        return quote("The nearest lines:", nearest(text, self.lines))

    def misses(self) -> list[str]:
        """Returns a message for each pattern that has not matched."""
        unmatched = [pattern.text for pattern in self.patterns.reading if not self.matched[pattern]]
        return [f"No line of the run matched `{text}`. {self.nearest(text)}" for text in unmatched]

    def would_end(self, line: str) -> bool:
        return bool(self.patterns.until and self._matches(self.patterns.until, line))

    def _keep(self, line: str) -> None:
        self._characters += len(line)
        if len(self.lines) >= MAX_LINES or self._characters > MAX_CHARACTERS:
            raise self.failure(
                f"the run has not ended within the limit of {MAX_LINES:,} lines or "
                f"{MAX_CHARACTERS >> 20} MiB. Print less often, or check prints.until"
            )
        self.lines.append(line)

    def _readings(self, line: str) -> tuple[list[Reading], list[Pattern]]:
        """Returns a line's readings and the patterns that matched. If two patterns claim one
        number, as `loss {loss}` and `val loss {val_loss}` would, the longer match wins."""
        found = [(match, p) for p in self.patterns.reading for match in self._matches(p, line)]
        claims: dict[tuple[int, int], Reading] = {}
        matching = []
        for match, pattern in sorted(found, key=lambda each: -each[0].length):
            if all(claims.get(r.span, r).name == r.name for r in match.readings):
                claims |= {reading.span: reading for reading in match.readings}
                matching.append(pattern)
        return [claims[span] for span in sorted(claims)], matching

    def _matches(self, pattern: Pattern, line: str) -> list[Match]:
        started_s = time.thread_time()
        try:
            found = pattern.matches(line)
        except TimeoutError:
            raise _too_slow(pattern, line) from None
        except UnreadableError as error:
            message = f"the pattern `{pattern.text}` matched, but {error}."
            raise UsageError(f"{message}\n{quote('The line:', [line])}", cause="pattern") from None
        self._matching_s[pattern] += time.thread_time() - started_s
        if self._matching_s[pattern] > _MATCHING_S * (1 + len(self.lines) / 1000):
            raise _too_slow(pattern, line)
        return found

    def _is_past_the_end(self, readings: list[Reading]) -> bool:
        """Detects the step after the last, so that endless firmware is always read equally far."""
        if not self.ended:
            return False
        if names.STEP not in self:
            return any(each.name == names.LOSS for each in readings)
        last = self[names.STEP].values[-1]
        return any(each.name == names.STEP and each.value != last for each in readings)

    def _store(self, readings: list[Reading]) -> None:
        counters = (names.EPOCH, names.STEP)
        for each in sorted(readings, key=lambda r: (*counters, r.name).index(r.name)):
            series = self.series[each.name]
            if each.name == names.STEP:
                self._count(each.value)
            elif each.name == names.LOSS and names.STEP not in self:
                self.step = len(series.values) + 1
            elif each.name == names.UPTIME and series.values and each.value < series.values[-1]:
                raise self.failure("the uptime went back, so the board has restarted", "reboot")
            counted = names.STEP in self or names.LOSS in self
            series.steps.append((self.step or 0) if counted else len(series.values) + 1)
            series.values.append(each.value)
            series.lines.append(len(self.lines) - 1)
            series.resolution = min(each.resolution, series.resolution or math.inf)

    def _count(self, step: float) -> None:
        if not abs(step) < 2**53:
            raise self.failure(f"the step is {step}, which is not a count")
        epochs = self[names.EPOCH].values if names.EPOCH in self else []
        epoch, earlier = epochs[-1] if epochs else -math.inf, self[names.STEP].values
        if earlier and step < earlier[-1]:
            if not epoch > self._step_epoch:
                raise self.failure(
                    f"the step went back from {earlier[-1]:.0f} to {step:.0f}, as if the firmware "
                    "had restarted. If it counts afresh in each epoch, read the {epoch} too",
                    "reboot",
                )
            self._earlier_epochs_steps = (self.step or 0) + (step == 0)
        self.step, self._step_epoch = self._earlier_epochs_steps + int(step), epoch

    def _check_finite(self, line: str, readings: list[Reading], matching: list[Pattern]) -> None:
        """Fails the run at once on NaN or infinity, since training never recovers from it."""
        for each in readings:
            if each.name in names.SPECIAL and not math.isfinite(each.value):
                what = f"the {each.name} is {each.value} at step {self.step or 0:,}"
                raise self.failure(what, "not-finite")
        if any(not math.isfinite(each.value) for each in readings):
            return
        for pattern in self.patterns.reading:
            try:
                missed = pattern not in matching and pattern.misses_not_finite(line)
            except TimeoutError:
                raise _too_slow(pattern, line) from None
            if missed:
                what = f"a line has no finite number where `{pattern.text}` reads one"
                raise self.failure(what, "not-finite")

    def _has_reached_last_step(self) -> bool:
        return self._last_step is None or (self.step or 0) >= self._last_step

    def _end_at_until(self) -> None:
        self.ended = self.closed = True
        if not self._has_reached_last_step():
            raise self.failure(f"the run ended early, {self.place()}", "ended-early")

    def place(self) -> str:
        """Returns a phrase for how far the run has come."""
        if self.step is None:
            return "before any step was read"
        if self._last_step is None:
            return f"at step {self.step:,}"
        from_zero = names.STEP in self and self[names.STEP].values[0] == 0
        hint = " (prints.steps is the last step that it prints, and it counts from 0)"
        return f"at step {self.step:,} of {self._last_step:,}{hint * from_zero}"


def _too_slow(pattern: Pattern, line: str) -> UsageError:
    return UsageError(
        f"the pattern `{pattern.text}` takes too long to match. Take out a repeat within a repeat, "
        f"such as (a+)+, or some of its `...` or `.*`.\n{quote('The line:', [line])}",
        cause="pattern",
    )
