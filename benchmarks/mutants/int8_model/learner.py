"""A small model with each kind of int8 layer, for the mutants of quantized.toml."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from hil.learner import Examples, Learner


class Int8Model(Learner):
    def model(self, settings: Any) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(16, 18, 3, stride=2, padding=2, dilation=2, groups=2), nn.ReLU(),
            nn.Flatten(2), nn.Linear(9, 17), nn.Tanh(), nn.Flatten(), nn.Linear(306, 4),
        )  # fmt: skip

    def load(self, path: Path | None, settings: Any) -> Examples:
        random, y = np.random.default_rng(0), np.arange(80) % 4
        x = random.normal(size=(4, 3, 12, 12))[y] + random.normal(size=(80, 3, 12, 12))
        return Examples((x[:60], y[:60]), (x[60:], y[60:]))
