"""A PyTorch model and its data. The firmware is generated from them."""

import numpy as np
from torch import nn

from hil.learner import Examples, Learner

SAMPLES = 32
WAVES = [np.sin, lambda phase: np.sign(np.sin(phase)), lambda phase: phase / np.pi % 2 - 1]


class Waves(Learner):
    def model(self, settings):
        """Takes (examples, 1, SAMPLES), and gives a logit for each kind of wave."""
        return nn.Sequential(
            nn.Conv1d(1, settings.channels, 5),
            nn.ReLU(),
            nn.MaxPool1d(2),
            nn.Conv1d(settings.channels, settings.channels, 3),
            nn.ReLU(),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(settings.channels, len(WAVES)),
        )

    def load(self, path, settings):
        """Makes noisy sine, square and sawtooth waves. For data of your own, read `path`, which
        is `data` in hil.toml, or --data."""
        random, count = np.random.default_rng(0), 400
        y = random.integers(len(WAVES), size=count)
        pitch, start = random.uniform(0.4, 0.8, (count, 1)), random.uniform(0, 7, (count, 1))
        phases = pitch * np.arange(SAMPLES) + start
        x = np.stack([[WAVES[kind](phase)] for kind, phase in zip(y, phases, strict=True)])
        x += random.normal(0, 0.1, x.shape)
        return Examples(train=(x[:300], y[:300]), heldout=(x[300:], y[300:]))
