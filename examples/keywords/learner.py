"""The keyword model, and the same features as main/main.c computes on the board."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

from hil.learner import Clip, Examples, Learner, read_clips, split_clips

WORDS = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]  # each class's LABEL in files' names
RATE_HZ, WINDOW, HOP, BANDS, CEPSTRA, FRAMES = 8000, 256, 160, 32, 16, 48
CORNERS_HZ = np.geomspace(700 + 60, 700 + 3900, BANDS + 2) - 700  # evenly spaced in mels
BINS_HZ = np.fft.rfftfreq(WINDOW, 1 / RATE_HZ)
FILTERS = np.array([np.interp(BINS_HZ, CORNERS_HZ, peak) for peak in np.eye(BANDS + 2)[1:-1]])
WEIGHTS = np.sqrt(np.arange(CEPSTRA).clip(0.045, 6)) / 24  # so that each cepstrum counts alike
COSINES = WEIGHTS * np.cos(np.pi / BANDS * np.outer(np.arange(BANDS) + 0.5, np.arange(CEPSTRA)))


def features(samples):
    """Returns the cepstra of the word around the loudest frame, as (CEPSTRA, FRAMES)."""
    counts = np.pad(np.round(32768 * samples), (WINDOW - HOP, WINDOW + HOP))
    frames = sliding_window_view(counts, WINDOW)[::HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2 @ FILTERS.T
    loudness = np.log1p(power[:, 3:].sum(axis=1))
    room = min((max(run) for run in sliding_window_view(loudness, 3) if all(run)), default=0)
    room = max(room if sum((loudness > 0) & (loudness < room + 0.8)) >= 14 else 0, 9.5)
    peak = loudness.argmax()
    loud = np.flatnonzero(loudness >= np.clip(room + 0.8, loudness[peak] - 7, loudness[peak]))
    loud = loud[(loud >= peak - 20) & (loud < peak - 20 + FRAMES)]
    levels = np.log1p(power[loud[0] : loud[-1] + 1])
    word = np.maximum(13 + levels - levels.max(), 0) @ COSINES
    word -= word.mean(axis=0) / 2
    word *= 4 / np.sqrt(1 + np.sum(word**2, axis=1, keepdims=True))
    return np.pad(word.T, ((0, 0), (0, FRAMES - len(word))))


def synthetic_word(word, take):
    """A buzz through two resonances, which glide as a voice's do. Each word has its own glides."""
    random = np.random.default_rng([word, take])
    along = np.linspace(0, 1, random.integers(3000, 4000))[:, None]
    harmonics_hz = random.uniform(110, 130) * np.arange(1, 30)
    gain = 0.02
    for path in np.random.default_rng(word).uniform([[250], [1000]], [[900], [3200]], (2, 3)):
        resonance_hz = np.interp(along, [0, 0.5, 1], path * random.uniform(0.97, 1.03))
        gain = gain + np.exp(-(((harmonics_hz - resonance_hz) / 120) ** 2))
    waves = np.sin(2 * np.pi * harmonics_hz * along * len(along) / RATE_HZ)
    return 0.03 * (gain * waves * np.sin(np.pi * along)).sum(axis=1)


class Keywords(Learner):
    def model(self, settings):
        layers = []
        for inputs, outputs, size, stride in (CEPSTRA, 32, 5, 2), (32, 48, 3, 2), (48, 48, 3, 1):
            layers += [nn.Conv1d(inputs, outputs, size, stride, size // 2), nn.ReLU()]
        head = nn.Linear(48, len(WORDS))
        return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), head)

    def clips(self, path, settings):
        """Reads recordings. With no path it makes four words, and three sounds that are not."""
        if path:
            return read_clips(path, RATE_HZ, WORDS)
        takes = [(word, take) for take in range(6) for word in range(4)]
        return [
            *(Clip(f"word {w}, take {t}", synthetic_word(w, t), w, t > 2) for w, t in takes),
            Clip("a word that is not taught", synthetic_word(4, 0), heldout=True),
            Clip("a hiss", np.random.default_rng(0).normal(0, 0.05, 4000), heldout=True),
            Clip("silence", np.zeros(4000), heldout=True),
        ]

    def load(self, path, settings):
        clips = [clip for clip in self.clips(path, settings) if path or clip.label is not None]
        train, heldout = (
            (np.stack([features(c.samples) for c in part]), np.array([c.label for c in part]))
            for part in split_clips(clips)
        )
        return Examples(train, heldout)
