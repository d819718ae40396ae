"""The simple baseline that the vibration learner is compared with, fitted in batch on the host.

A window is 64 log-mel bands of each axis, and its score is its distance from the nearest of up to
64 prototypes. The alarm level is 1.2 times the 99th percentile of the training data's distances.
"""

from collections.abc import Sequence

import numpy as np

from hil.files.samples import Recording
from hil.learners.vibration.bands import Floats
from hil.learners.vibration.settings import Vibration

BANDS = PROTOTYPES = 64
SEGMENT_FRAMES = 1024
FLOOR = 0.01  # of each band's 90th percentile, which hides a quiet room


class NearestPrototype:
    def __init__(self, settings: Vibration, training: Sequence[Recording]) -> None:
        self._settings = settings
        power = np.concatenate([self._mel_power(recording) for recording in training])
        self._floor = FLOOR * np.percentile(power, 90, axis=0) + 1e-30
        levels = 10 * np.log10(power + self._floor)
        self._prototypes = levels[
            np.linspace(0, len(levels) - 1, min(len(levels), PROTOTYPES), dtype=int)
        ]
        for _ in range(10):  # k-means
            nearest = self._distances(levels).argmin(axis=1)
            self._prototypes = np.array([levels[nearest == n].mean(0) for n in np.unique(nearest)])
        distances = self._distances(levels)
        distances[distances == 0] = np.inf  # a window that is a prototype by itself
        self._level = 1.2 * np.percentile(distances.min(axis=1), 99)

    def scores(self, recording: Recording) -> Floats:
        """Returns a score for each window. Over 1 is anomalous."""
        levels = 10 * np.log10(self._mel_power(recording) + self._floor)
        scores: Floats = self._distances(levels).min(axis=1) / self._level
        return scores

    def _distances(self, levels: Floats) -> Floats:
        return np.array([np.linalg.norm(levels - each, axis=1) for each in self._prototypes]).T

    def _mel_power(self, recording: Recording) -> Floats:
        frames, rate_hz = self._settings.window_frames, self._settings.rate
        segment = min(frames, SEGMENT_FRAMES)
        mels = np.log1p(np.fft.rfftfreq(segment, 1 / rate_hz) / 700)
        edges = np.linspace(0, mels[-1], BANDS + 2)
        filters = np.array([np.interp(mels, edges[b : b + 3], [0, 1, 0]) for b in range(BANDS)])
        values = np.concatenate([piece.values * piece.unit for piece in recording.pieces()])
        windows = []
        for start in range(0, len(values) - frames + 1, frames):
            segments = np.lib.stride_tricks.sliding_window_view(
                values[start : start + frames], segment, axis=0
            )[:: segment // 2]
            tapered = (segments - segments.mean(2, keepdims=True)) * np.hanning(segment)
            windows.append(((np.abs(np.fft.rfft(tapered)) ** 2).mean(0) @ filters.T).ravel())
        return np.array(windows)
