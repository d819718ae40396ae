"""Gives the same samples to the board and to the reference, and compares all that follows."""

from typing import Any

import numpy as np
import pytest

from hil.files.samples import Recording
from hil.learners.vibration.learned import (
    CLEARED,
    MAX_STATES,
    RAISED,
    SENSOR_CHANGED,
    SENSOR_FAULTS,
    Window,
)
from hil.learners.vibration.reference.detector import Detector
from hil.learners.vibration.settings import AXES, Vibration
from hil.procedures.replay import Replay
from hil.protocol.client import Client
from hil.protocol.state import read_array
from hil.radio import decode

# Each tolerance is over ten times float32's error.
LEVEL_TOLERANCE_DB = 0.01
_SCORE_TOLERANCE = 0.002
# The place of each among the floats of the firmware's `detector_status`.
STATUS_FLOATS = 22
PLACES = {
    "learned": 1, "windows_to_learn": 2, "averaged": 3, "evidence": 6, "calm_or_recurring_s": 9,
    "faulty_s": 12, "seen": 18, "forgotten": 19, "suspects_seen": 20, "suspects_forgotten": 21,
}  # fmt: skip
_RADIO_STEPS = {"score": 0.01, "from_hz": 0.25, "to_hz": 0.25, "change_db": 1}


class Lockstep:
    def __init__(self, client: Client, settings: Vibration) -> None:
        self._client, self._settings, self._bands = client, settings, settings.bands
        self._replay, self.reference = Replay(client, settings.settings()), Detector(settings)

    def play(self, recording: Recording) -> list[Window]:
        """Compares each window's record, each message, and then the counts. Returns the records."""
        pieces, frames = list(recording.pieces()), self._settings.window_frames
        played = self._replay.play_all(pieces)
        values = np.concatenate([piece.values * piece.unit for piece in pieces])
        found, messages = [Window.parse(each) for each in played.records], []
        assert len(found) == len(values) // frames, (
            f"{recording.name} has {len(values) // frames} windows, and got {len(found)} verdicts"
        )
        for number, ours in enumerate(found):
            theirs = self.reference.window(values[number * frames :][:frames])
            assert _agree(ours, theirs), (
                f"the score or verdict of window {number + 1} of {recording.name} is {ours}, and "
                f"the reference's {theirs._replace(end_s=ours.end_s)}"
            )
            messages += self._messages(ours)
        sent = [decode(each.message) for each in played.alarms]
        assert len(sent) == len(messages), f"for {recording.name} it sent {sent}, not {messages}"
        for message, due in zip(sent, messages, strict=True):
            for name, value in due.items():
                close = pytest.approx(value, abs=0.501 * _RADIO_STEPS.get(name, 0))
                assert message[name] == close, f"it sent {message}, which should be {due}"
        self._expect_counts(f"after {recording.name}", played.measurements)
        return found

    def order(self, order: str) -> None:
        self._replay.order(order)
        relearns = order == "normal" and self.reference.watching
        {"watch": self.reference.watch, "normal": self.reference.accept}[order]()
        more = {"learned": 0, "windows_to_learn": self.reference.due} if relearns else {}
        self._expect_counts(f"after the order `{order}`", self._replay.phase()[1], **more)

    def expect_states(self) -> None:
        """Compares the normal states, and the suspect ones that the order `normal` would adopt."""
        weights = np.frombuffer(read_array(self._client, 0), "<f4").astype(float)
        shape = (3, MAX_STATES, self._settings.channels, len(self._bands))
        assert len(weights) == np.prod(shape) + 5 * MAX_STATES, f"it has {len(weights):,} weights"
        moments = weights[: np.prod(shape)].reshape(shape)
        summaries = weights[np.prod(shape) :].reshape(MAX_STATES, -1)
        for pool, mixture in enumerate((self.reference.normal, self.reference.suspects)):
            which = ("the states", "the suspect states")[pool]
            took = {s + 1: int(n) for s, (n, of, *_) in enumerate(summaries) if n and of == pool}
            due = {s + 1: state.windows for s, state in mixture.states.items()}
            assert took == due, f"{which} took {took} windows, the reference's {due}"
            for s, state in mixture.states.items():
                mean, *variances = moments[:, s]
                deviations = np.sqrt(variances) - np.sqrt([state.variance, state.flicker])
                error_db = np.abs([mean - state.mean, *deviations]).max(axis=0)
                axis, band = np.unravel_index(error_db.argmax(), error_db.shape)
                assert error_db.max() <= LEVEL_TOLERANCE_DB, (
                    f"of {which}, the spectrum of number {s + 1} is {error_db.max():.3g} dB from "
                    f"the reference's, on axis {axis + 1} at {self._bands.centres_hz[band]:.0f} Hz"
                )
                assert np.allclose(summaries[s, 2:4], state.scores, 0, _SCORE_TOLERANCE), (
                    f"of {which}, number {s + 1} has another alarm level than the reference's"
                )

    def _messages(self, window: Window) -> list[dict[str, Any]]:
        axis, band = divmod(window.feature, len(self._bands))
        from_hz, to_hz = self._bands.span_hz(band)
        alarm = {
            "axis": AXES[axis], "state": window.state + 1, "score": min(window.score, 655.35),
            "from_hz": from_hz, "to_hz": to_hz, "change_db": window.change_db,
        }  # fmt: skip
        sensor = {"sensor": SENSOR_FAULTS[window.sensor_fault], "axis": AXES[window.sensor_axis]}
        kinds: tuple[tuple[int, str, dict[str, Any]], ...] = (
            (RAISED, "alarm", alarm),
            (CLEARED, "cleared", {}),
            (SENSOR_CHANGED, "sensor", sensor),
        )
        return [{"type": f"vibration-{k}", **more} for bit, k, more in kinds if window.events & bit]

    def _expect_counts(self, when: str, metrics: dict[str, float], **more: float) -> None:
        it, normal = self.reference, self.reference.normal
        due = {
            "averaged": it.averaged, "evidence": it.alarm.evidence, "faulty_s": it.faulty_s,
            "calm_or_recurring_s": it.alarm.calm_s + it.alarm.recurring_s,
            "suspects_seen": it.suspects.seen, "suspects_forgotten": it.suspects.forgotten,
            "states": len(normal.settled()), "learned_s": normal.seen * self._settings.window_s,
            "unlearned_percent": 100 * normal.forgotten / max(1, normal.seen), "score": it.score,
            "hourly_score": it.trend, **more,
        }  # fmt: skip
        status = np.frombuffer(read_array(self._client, 1), "<f4")[-STATUS_FLOATS:]
        found = metrics | {name: float(status[place]) for name, place in PLACES.items()}
        for name, value in due.items():
            assert found[name] == pytest.approx(value, rel=_SCORE_TOLERANCE, abs=1e-5), (
                f"{when}, {name} is {found[name]:g}, and the reference's {value:g}"
            )


def _agree(ours: Window, theirs: Window) -> bool:
    """The furthest feature is compared only in an anomalous window, where one stands out."""
    has_feature = theirs.score > 1 or not theirs.score
    same_feature = ours.feature == theirs.feature
    same_feature &= abs(ours.change_db - theirs.change_db) <= LEVEL_TOLERANCE_DB
    return (
        abs(ours.score - theirs.score) <= _SCORE_TOLERANCE * max(1, theirs.score)
        and (same_feature or not has_feature)
        and ours[4:] == theirs[4:]  # the state, the sensor's fault and axis, and the events
    )
