"""Trains a board on recordings of one machine, and has it judge other recordings."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hil.errors import FirmwareError, UsageError
from hil.files.samples import Recording
from hil.learners.vibration.bands import Floats
from hil.learners.vibration.learned import RAISED, SENSOR_FAULTS, Learned, Window
from hil.learners.vibration.settings import AXES, Vibration
from hil.procedures.replay import Replay, Samples, Uplink
from hil.protocol.client import Client
from hil.protocol.state import State
from hil.radio.messages import decode

_ENOUGH_WINDOWS = 30
_MANY_WINDOWS = 0.1  # as a share of a recording


@dataclass(frozen=True)
class Alarm:
    time_s: float
    score: float
    axis: str
    from_hz: float
    to_hz: float
    change_db: float
    state: int


@dataclass
class Outcome:
    """What the learner made of one recording."""

    name: str
    seconds: float
    scores: "array[float]" = field(default_factory=lambda: array("f"))
    alarms: list[Alarm] = field(default_factory=list)
    faulty_windows: Counter[tuple[str, str]] = field(default_factory=Counter)  # by fault and axis
    uplinks: list[Uplink] = field(default_factory=list)
    alarm_db: Floats | None = None  # [axes, bands], as the first alarm was raised
    normal_db: Floats | None = None  # of the state that it was raised against

    @property
    def first_alarm_s(self) -> float | None:
        return self.alarms[0].time_s if self.alarms else None

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [decode(uplink.message) for uplink in self.uplinks]

    @property
    def sensor_reports(self) -> list[str]:
        """Returns the sensor faults that lasted long enough to be sent by radio."""
        return [each["sensor"] for each in self.messages if each.get("sensor", "ok") != "ok"]

    @property
    def judged(self) -> int:
        return len(self.scores) - self.faulty_windows.total()

    @property
    def anomalous(self) -> int:
        return sum(score > 1 for score in self.scores)

    @property
    def normal_share(self) -> float:
        return (self.judged - self.anomalous) / len(self.scores)

    def doubt(self) -> str | None:
        """Returns a warning if there was no alarm, although many windows were not normal."""
        if self.alarms or 1 - self.normal_share <= _MANY_WINDOWS:
            return None
        return (
            f"{self.name} raised no alarm, but of its {len(self.scores):,} windows "
            f"{self.anomalous:,} are anomalous and {self.faulty_windows.total():,} are unusable. "
            "Look at its scores and its sensor before you call it healthy."
        )

    def sensor_faults(self) -> str:
        return "; ".join(
            f"sensor {fault} on {axis} in {windows:,} of {len(self.scores):,} windows"
            for (fault, axis), windows in self.faulty_windows.most_common()
        )

    def describe(self) -> str:
        if not self.judged:
            return self.sensor_faults()
        verdict = "no alarm"
        if self.anomalous > _MANY_WINDOWS * self.judged:
            verdict += f", but {self.anomalous:,} of {self.judged:,} windows are anomalous"
        for alarm in self.alarms[:1]:
            verdict = (
                f"alarm at {alarm.time_s:,g} s, score {alarm.score:.1f}: {alarm.axis} is "
                f"{abs(alarm.change_db):.0f} dB {'up' if alarm.change_db > 0 else 'down'} at "
                f"{alarm.from_hz:,.0f} to {alarm.to_hz:,.0f} Hz"
            )
        return "; ".join(filter(None, [verdict, self.sensor_faults()]))


class Monitor:
    """`progress` is called for each piece of a recording, with its name and its frames."""

    def __init__(
        self,
        client: Client,
        settings: Vibration,
        progress: Callable[[str, int], None] = lambda _name, _frames: None,
    ) -> None:
        self.settings = settings.changed(learn_s=0)
        self.replay = Replay(client, self.settings.settings())
        self.training: list[Outcome] = []
        self.unlearned_percent = 0.0  # of the training data, which is in no state
        self._progress = progress
        self._bands = settings.bands
        self._learned: State | None = None

    def learn(self, recording: Recording) -> Outcome:
        self.training.append(self._play(recording))
        return self.training[-1]

    def accept(self, recording: Recording) -> Outcome:
        """Plays the recording and then gives the order `normal`, as a user would in the field."""
        outcome = self.watch(recording)
        self.replay.order("normal")
        self._learned = None
        return outcome

    def watch(self, recording: Recording) -> Outcome:
        """Judges the recording, starting from the state that learning left."""
        if self._learned is None:
            self._end_learning()
        else:
            self.replay.restore(self._learned)
        return self._play(recording)

    def learned(self) -> Learned:
        """Ends learning, and returns what was learned."""
        return Learned.parse(self._learned or self._end_learning(), self.settings)

    def learning_warnings(self) -> list[str]:
        """Ends learning, and says what was left out of it."""
        self.learned()
        warnings = [
            f"{each.name}: {each.sensor_faults()}, which were not learned."
            for each in self.training
            if each.faulty_windows
        ]
        if self.unlearned_percent:
            warnings.append(
                f"{self.unlearned_percent:g}% of the training data is in no state, because the "
                "rarest states make room for others. If those were more than starts and stops, "
                "record them for longer."
            )
        if (windows := sum(each.judged for each in self.training)) < _ENOUGH_WINDOWS:
            warnings.append(
                f"it learned from only {windows} windows, so its scores are rough. "
                f"Give it {_ENOUGH_WINDOWS} or more of each normal state."
            )
        return warnings

    def learned_now(self) -> Learned:
        return Learned.parse(self.replay.save(), self.settings)

    def _end_learning(self) -> State:
        if not any(each.judged for each in self.training):
            faults = "; ".join(f"{each.name}: {each.sensor_faults()}" for each in self.training)
            raise UsageError(
                f"there was nothing to learn from ({faults}). Leave out a dead axis with "
                "--columns, or record again with a healthy sensor and a wider range."
            )
        self.replay.order("watch")
        self._learned = self.replay.save()
        self.unlearned_percent = round(self.replay.phase()[1].get("unlearned_percent", 0), 2)
        return self._learned

    def _play(self, recording: Recording) -> Outcome:
        outcome = Outcome(recording.name, recording.frames / self.settings.rate)
        for window in map(Window.parse, self.replay.play(self._pieces(recording))):
            outcome.scores.append(window.score)
            if window.sensor_fault:
                outcome.faulty_windows[
                    SENSOR_FAULTS[window.sensor_fault], AXES[window.sensor_axis]
                ] += 1
            if window.events & RAISED:
                outcome.alarms.append(self._alarm(window))
                if outcome.alarm_db is None:
                    now = self.learned_now()
                    means_db = {state.number: state.mean_db for state in now.states}
                    outcome.alarm_db = now.recent_db
                    outcome.normal_db = means_db.get(window.state + 1)
        outcome.uplinks = self.replay.uplinks
        return outcome

    def _pieces(self, recording: Recording) -> Iterator[Samples]:
        unbroken = longest = 0
        for piece in recording.pieces():
            unbroken = len(piece.values) + (0 if piece.gap else unbroken)
            longest = max(longest, unbroken)
            yield piece
            self._progress(recording.name, len(piece.values))
        refuse_if_short(recording.name, longest, self.settings)

    def _alarm(self, window: Window) -> Alarm:
        axis, band = divmod(window.feature, len(self._bands))
        if axis >= self.settings.channels:
            raise FirmwareError(f"an alarm names axis {axis + 1}", cause="protocol")
        from_hz, to_hz = self._bands.span_hz(band)
        return Alarm(
            window.end_s, round(window.score, 3), AXES[axis], round(from_hz, 2), round(to_hz, 2),
            round(window.change_db, 1), window.state + 1,
        )  # fmt: skip


def refuse_if_short(name: str, frames: int, settings: Vibration) -> None:
    if frames < settings.window_frames:
        raise UsageError(
            f"{name} is too short: it has {frames:,} samples in a row, and a window of "
            f"{settings.window:g} s needs {settings.window_frames:,}. "
            "Give a longer recording, or a shorter --window."
        )
