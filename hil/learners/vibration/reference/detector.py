"""Computes scores and the first alarm, for a healthy sensor and recordings with no gaps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hil.files.samples import Recording
from hil.learners.vibration.bands import Floats
from hil.learners.vibration.reference.mixture import Mixture
from hil.learners.vibration.reference.room import room_scores
from hil.learners.vibration.reference.spectrum import Spectrum
from hil.learners.vibration.settings import Vibration

_AVERAGE_S, _LEAST_AVERAGED = 16, 4
_STEADY, _UNSTEADY, _LEAST_EVIDENCE = 5, 3, 13
_CALM_SCORE, _STRONG_SCORE = 0.8, 3
_EPISODE_WEIGHT, _RECURRING_HOLDS, _LEAST_RECURRING_WINDOWS = 8, 1.5, 6


@dataclass(frozen=True)
class Prediction:
    scores: Floats
    first_alarm_s: float | None


class Detector:
    def __init__(self, settings: Vibration) -> None:
        self._settings = settings
        self._spectrum = Spectrum(settings.bands)
        self.mixture = Mixture(settings.bands, settings.window_s)
        self._recent = self._before = np.zeros((settings.channels, len(settings.bands)))
        self._averaged = 0.0
        self._index: int | None = None

    def learn(self, recording: Recording) -> None:
        for levels in self._windows(recording):
            self._index = self.mixture.learn(
                levels, self._recent, self._averaged, self._before, self._index
            )
            self._before = levels

    def watch(self, recording: Recording) -> Prediction:
        settings, origin, self._index = self._settings, self._index, None
        enough = max(_LEAST_EVIDENCE, _STEADY * settings.hold_s / settings.window_s)
        enough_recurring = max(
            _LEAST_RECURRING_WINDOWS, _RECURRING_HOLDS * settings.hold_s / settings.window_s
        )
        scores, evidence, episode, recurring, alarm_s = [], 0, 0, 0.0, None
        held_steady = False
        for number, _ in enumerate(self._windows(recording), 1):
            self._index, score = self._judge()
            scores.append(score / settings.margin)
            if scores[-1] > 1:
                evidence += _STEADY if self._averaged > 1 else _UNSTEADY
                episode += 1
                is_settled = min(self._averaged, episode) > self.mixture.settled_windows
                held_steady |= is_settled and scores[-1] > _STRONG_SCORE
                if alarm_s is None and (
                    evidence >= enough or recurring + episode >= enough_recurring
                ):
                    alarm_s = round(number * settings.window_s, 2)
            else:
                returned = origin is not None and self.mixture.alike(origin, self._index)
                counted = episode if returned or held_steady else 0
                recurring = max(0, recurring + counted - 1 / _EPISODE_WEIGHT)
                evidence, episode, origin = max(0, evidence - _STEADY), 0, self._index
                held_steady = False
        return Prediction(np.array(scores), alarm_s)

    def _judge(self) -> tuple[int, float]:
        index, score, _feature = self.mixture.judge(self._recent, self._averaged)
        if score > _CALM_SCORE:
            for rest, faint in room_scores(self.mixture, self._recent, self._averaged).items():
                if faint <= min(1, score):
                    index, score = rest, faint
        return index, score

    def _windows(self, recording: Recording) -> Iterator[Floats]:
        """Yields each window's levels, after adding them to the running average."""
        frames, held = self._settings.window_frames, np.empty((0, self._settings.channels))
        for piece in recording.pieces():
            held = np.concatenate([held, piece.values * piece.unit])
            while len(held) >= frames:
                levels, held = self._spectrum.levels(held[:frames]), held[frames:]
                self._average(levels)
                yield levels

    def _average(self, levels: Floats) -> None:
        index, most = self._index, max(_LEAST_AVERAGED, _AVERAGE_S / self._settings.window_s)
        if index is None or self.mixture.jumped(index, levels, self._recent, self._averaged):
            self._averaged = 0
        self._averaged = min(self._averaged + 1, most)
        self._recent = self._recent + (levels - self._recent) / self._averaged
