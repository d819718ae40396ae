"""The normal states: diagonal Gaussians over levels, found in one pass."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hil.learners.vibration.bands import Bands, Floats
from hil.learners.vibration.reference.distance import Distance, Tolerance

_MAX_STATES = 16
_FLOOR_DB2, _SHARP_DB2, _ONE_BIN_DB2, _PRIOR_WINDOWS = 1, 4, 22, 4
_SETTLED_S, _FORGETTABLE_SHARE = 5, 0.1
_SAME, _JOIN, _JUMP, _FIRST_SCORE, _OUTLIER = 0.7, 1.3, 1.5, 0.5, 2
_LEVEL_DEVIATIONS = 3


@dataclass
class Gaussian:
    mean: Floats
    variance: Floats
    flicker: Floats
    scores: Floats  # the mean of its windows' scores, and of their squares
    windows: int = 1

    @classmethod
    def of(cls, levels: Floats, flicker: Floats, score: float) -> "Gaussian":
        return cls(levels, 0 * levels, flicker, np.array([score, score**2]))

    def absorb(self, other: "Gaussian") -> None:
        self.windows += other.windows
        share, apart = other.windows / self.windows, other.mean - self.mean
        self.mean = self.mean + share * apart
        self.variance += share * (other.variance + (1 - share) * apart**2 - self.variance)
        self.flicker += share * (other.flicker - self.flicker)
        self.scores += share * (other.scores - self.scores)

    @property
    def trust(self) -> float:
        return self.windows / (self.windows + _PRIOR_WINDOWS)

    @property
    def alarm_level(self) -> float:
        mean, square = self.scores
        return float(max(1, mean + _LEVEL_DEVIATIONS * max(0, square - mean**2) ** 0.5))


class Mixture:
    def __init__(self, bands: Bands, window_s: float) -> None:
        self.states: dict[int, Gaussian] = {}  # keyed by the firmware's index
        self._distance = Tolerance(bands).distance
        bins = np.maximum(1, bands.widths * bands.segment / bands.fft)
        self._prior = _ONE_BIN_DB2 / (bands.segments * bins)
        self.settled_windows = max(2, _SETTLED_S / window_s)
        self._seen = self._forgotten = 0

    def settled(self) -> list[int]:
        return [s for s, state in self.states.items() if state.windows >= self.settled_windows]

    def judge(self, levels: Floats, averaged: float) -> tuple[int, float, int]:
        """Returns the likeliest state, the score over its alarm level, and the furthest feature."""
        found, index = min((self._from(s, levels, averaged), s) for s in self.states)
        return index, found.score / self.states[index].alarm_level, found.feature

    def variance(self, index: int, averaged: float, limit: float = np.inf) -> Floats:
        flicker_part = 1 / averaged + 1 / self.states[index].windows
        return _FLOOR_DB2 + self._spread(index, limit, flicker_part)

    def alike(self, a: int, b: int) -> bool:
        return a in self.states and self._between(a, b) <= _JUMP

    def jumped(self, index: int, levels: Floats, recent: Floats, averaged: float) -> bool:
        variance = _FLOOR_DB2 + self._spread(index, 0, 1 + 1 / averaged)
        return self._distance(levels, recent, variance).score > _JUMP

    def learn(
        self, levels: Floats, recent: Floats, averaged: float, before: Floats, last: int | None
    ) -> int:
        self._seen += 1
        best = min(((self._from(s, levels, 1), s) for s in self.states), default=None)
        if best is None or not self._belongs(best[1], levels):
            return self._start(levels)
        index = best[1]
        score = min(self._from(index, recent, averaged).score, _OUTLIER)
        step = levels - (before if index == last else self.states[index].mean)
        self.states[index].absorb(Gaussian.of(levels, step**2 / 2, score))
        twins = (s for s in sorted(self.states) if s != index and self._between(index, s) < _SAME)
        twin = next(twins, None)
        return index if twin is None else self._merge(index, twin)

    def _belongs(self, index: int, levels: Floats) -> bool:
        crowded = len(self.states) == _MAX_STATES and self._state_to_forget() is None
        variance = self.variance(index, 1, np.inf if crowded else _SHARP_DB2)
        return self._distance(levels, self.states[index].mean, variance).score <= _JOIN

    def _spread(self, index: int, slow_limit: float, flicker_part: float) -> Floats:
        state = self.states[index]
        own = state.trust
        fast = np.minimum(state.flicker, state.variance)
        flicker = own * fast + (1 - own) * self._prior
        spread: Floats = (
            np.minimum(own * (state.variance - fast), slow_limit) + flicker_part * flicker
        )
        return spread

    def _from(self, index: int, levels: Floats, averaged: float) -> Distance:
        state = self.states[index]
        return self._distance(levels, state.mean, self.variance(index, averaged), state.trust)

    def _between(self, a: int, b: int) -> float:
        one, other = (self._spread(s, _SHARP_DB2, 1 + 1 / self.states[s].windows) for s in (a, b))
        variance = _FLOOR_DB2 + (one + other) / 2
        return self._distance(self.states[a].mean, self.states[b].mean, variance).score

    def _merge(self, a: int, b: int) -> int:
        if self.states[b].windows > self.states[a].windows:
            a, b = b, a
        self.states[a].absorb(self.states.pop(b))
        return a

    def _start(self, levels: Floats) -> int:
        if len(self.states) == _MAX_STATES:
            self._make_room()
        index = min(set(range(_MAX_STATES)) - set(self.states))
        self.states[index] = Gaussian.of(levels, 0 * levels, _FIRST_SCORE)
        return index

    def _state_to_forget(self) -> int | None:
        windows, rarest = min((state.windows, index) for index, state in self.states.items())
        forgettable = self._forgotten + windows <= _FORGETTABLE_SHARE * self._seen
        return rarest if windows < 2 * self.settled_windows and forgettable else None

    def _make_room(self) -> None:
        if (rarest := self._state_to_forget()) is not None:
            self._forgotten += self.states.pop(rarest).windows
            return

        def loss(pair: tuple[int, int]) -> float:
            return self._between(*pair) ** 2 / sum(1 / self.states[s].windows for s in pair)

        self._merge(*min(combinations(sorted(self.states), 2), key=loss))
