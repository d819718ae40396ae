"""A classifier of digits that were drawn in the air, and its data."""

import json

import numpy as np
from torch import nn

from hil.errors import UsageError
from hil.learner import Examples, Learner

POINTS = 16
# Each digit as a path over a telephone's keypad.
PATHS = ["2478632", "128", "123679", "135687", "14639", "314687", "248654", "138", "3197", "61239"]


class Handwriting(Learner):
    def model(self, settings):
        hidden = settings.hidden
        return nn.Sequential(nn.Linear(2 * POINTS, hidden), nn.ReLU(), nn.Linear(hidden, 10))

    def load(self, path, settings):
        """Learns from the first half of each digit's strokes, and is tested on the second."""
        strokes = list(read(path) if path else synthetic())
        x = np.array([resample(points) for _, points in strokes])
        y = np.array([digit for digit, _ in strokes])
        early = np.array([sum(y[: n + 1] == d) <= sum(y == d) // 2 for n, d in enumerate(y)], bool)
        return Examples(train=(x[early], y[early]), heldout=(x[~early], y[~early]))


def read(path):
    """A file that the Magic Wand recorder saved, or a folder of them."""
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        try:
            for stroke in json.loads(file.read_bytes())["strokes"]:
                if points := [(point["x"], point["y"]) for point in stroke["strokePoints"]]:
                    yield int(stroke["label"]), np.array(points, float)
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{file} is not the recorder's JSON of digits: {error!r}") from None


def synthetic():
    random = np.random.default_rng(0)
    for digit, keys in list(enumerate(PATHS)) * 40:
        corners = np.array([((int(key) - 1) % 3, -((int(key) - 1) // 3)) for key in keys])
        slant = np.eye(2) + random.normal(0, 0.15, (2, 2))
        yield digit, (corners + random.normal(0, 0.2, corners.shape)) @ slant


def resample(points):
    """Evenly spaced along the stroke, centred, and of unit size."""
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    spots = np.linspace(0, along[-1], POINTS)
    even = np.stack([np.interp(spots, along, axis) for axis in points.T], axis=1)
    even -= even.mean(axis=0)
    return (even / (even.std() or 1)).ravel()
