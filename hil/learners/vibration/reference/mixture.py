"""A pool of states: diagonal Gaussians over levels, found in one pass."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hil.learners.vibration.bands import Bands, Floats
from hil.learners.vibration.learned import MAX_STATES
from hil.learners.vibration.reference.distance import Distance, Tolerance

_MAX_NORMAL = 16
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


class Match(NamedTuple):
    state: int
    settled: int  # the likeliest state that is not brief, under which an alarm is filed
    score: float
    feature: int  # the furthest
    change_db: float


class Mixture:
    """The normal states, or else the suspect ones, which take the places that are left `beside`
    those."""

    def __init__(self, bands: Bands, window_s: float, beside: "Mixture | None" = None) -> None:
        self._beside = beside
        self.states: dict[int, Gaussian] = {}  # keyed by the firmware's index
        self._distances = Tolerance(bands).distances
        bins = np.maximum(1, bands.widths * bands.segment / bands.fft)
        self._prior = _ONE_BIN_DB2 / (bands.segments * bins)
        self.settled_windows = max(2, _SETTLED_S / window_s)
        self.seen = self.forgotten = 0

    def forget_all(self) -> None:
        self.states, self.seen, self.forgotten = {}, 0, 0

    def adopt(self, other: "Mixture") -> None:
        self.states |= other.states
        self.seen, self.forgotten = self.seen + other.seen, self.forgotten + other.forgotten
        other.forget_all()
        while len(self.states) > _MAX_NORMAL:
            self._make_room()

    def settled(self) -> list[int]:
        return [s for s, state in self.states.items() if state.windows >= self.settled_windows]

    def judge(self, levels: Floats, averaged: float) -> Match:
        """Returns the likeliest state. The score is a multiple of its alarm level."""
        ranked = self._ranked([*self.states], levels, averaged)
        (_, score, feature), index = ranked[0]
        state, lasting = self.states[index], self.settled()
        settled = next((s for _, s in ranked if s in lasting), index)
        change_db = float((levels - state.mean).flat[feature])
        return Match(index, settled, score / state.alarm_level, feature, change_db)

    def variance(self, index: int, averaged: float, limit: float = np.inf) -> Floats:
        flicker_part = 1 / averaged + 1 / self.states[index].windows
        return _FLOOR_DB2 + self._spread(index, limit, flicker_part)

    def alike(self, a: int, b: int) -> bool:
        return a in self.states and self._between([(a, b)])[0] <= _JUMP

    def jumped(self, index: int, levels: Floats, recent: Floats, averaged: float) -> bool:
        variance = _FLOOR_DB2 + self._spread(index, 0, 1 + 1 / averaged)
        return self._distances(levels, recent, variance)[0].score > _JUMP

    def learn(
        self, levels: Floats, recent: Floats, averaged: float, before: Floats, last: int | None
    ) -> int:
        self.seen += 1
        index = self._ranked([*self.states], levels, 1)[0][1] if self.states else None
        if index is None or not self._belongs(index, levels):
            return self._start(levels)
        score = min(self._ranked([index], recent, averaged)[0][0].score, _OUTLIER)
        step = levels - (before if index == last else self.states[index].mean)
        self.states[index].absorb(Gaussian.of(levels, step**2 / 2, score))
        pairs = [(index, other) for other in sorted(self.states) if other != index]
        twins = [pair for pair, far in zip(pairs, self._between(pairs), strict=True) if far < _SAME]
        return self._merge(*twins[0]) if twins else index

    def _is_full(self) -> bool:
        room = MAX_STATES - len(self._beside.states) if self._beside else _MAX_NORMAL
        return len(self.states) >= room

    def _belongs(self, index: int, levels: Floats) -> bool:
        crowded = self._is_full() and self._state_to_forget() is None
        variance = self.variance(index, 1, np.inf if crowded else _SHARP_DB2)
        return self._distances(levels, self.states[index].mean, variance)[0].score <= _JOIN

    def _spread(self, index: int, slow_limit: float, flicker_part: float) -> Floats:
        state = self.states[index]
        own = state.trust
        fast = np.minimum(state.flicker, state.variance)
        flicker = own * fast + (1 - own) * self._prior
        spread: Floats = (
            np.minimum(own * (state.variance - fast), slow_limit) + flicker_part * flicker
        )
        return spread

    def _ranked(
        self, indices: list[int], levels: Floats, averaged: float
    ) -> list[tuple[Distance, int]]:
        """Returns the distance from each of these states, with the likeliest first."""
        means = np.array([self.states[s].mean for s in indices])
        variances = np.array([self.variance(s, averaged) for s in indices])
        trusts = np.array([self.states[s].trust for s in indices])
        return sorted(zip(self._distances(levels, means, variances, trusts), indices, strict=True))

    def _between(self, pairs: list[tuple[int, int]]) -> list[float]:
        if not pairs:
            return []
        spreads = {
            s: self._spread(s, _SHARP_DB2, 1 + 1 / self.states[s].windows)
            for s in set().union(*pairs)
        }
        variances = _FLOOR_DB2 + np.array([spreads[a] + spreads[b] for a, b in pairs]) / 2
        one, other = (np.array([self.states[pair[i]].mean for pair in pairs]) for i in (0, 1))
        return [each.score for each in self._distances(one, other, variances)]

    def _merge(self, a: int, b: int) -> int:
        if self.states[b].windows > self.states[a].windows:
            a, b = b, a
        self.states[a].absorb(self.states.pop(b))
        return a

    def _start(self, levels: Floats) -> int:
        if self._is_full():
            self._make_room()
        index = min(set(range(MAX_STATES)).difference(self.states, (self._beside or self).states))
        self.states[index] = Gaussian.of(levels, 0 * levels, _FIRST_SCORE)
        return index

    def _state_to_forget(self) -> int | None:
        windows, rarest = min((state.windows, index) for index, state in self.states.items())
        forgettable = self.forgotten + windows <= _FORGETTABLE_SHARE * self.seen
        return rarest if windows < 2 * self.settled_windows and forgettable else None

    def _make_room(self) -> None:
        if (rarest := self._state_to_forget()) is not None:
            self.forgotten += self.states.pop(rarest).windows
            return
        pairs = [*combinations(sorted(self.states), 2)]
        sizes = [sum(1 / self.states[s].windows for s in pair) for pair in pairs]
        self._merge(*pairs[np.argmin(np.square(self._between(pairs)) / sizes)])
