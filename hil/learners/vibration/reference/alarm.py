"""Decides from the scores when an alarm is raised, raised again and cleared."""

from hil.learners.vibration.reference.mixture import Match, Mixture
from hil.learners.vibration.settings import Vibration

CALM_SCORE = 0.8

_STEADY, _UNSTEADY, _LEAST_EVIDENCE = 5, 3, 13
_STRONG_SCORE, _WORSE = 3, 2
_EPISODE_WEIGHT, _RECURRING_HOLDS, _LEAST_RECURRING_WINDOWS = 8, 1.5, 6
_CALM_S, _CALM_ELSEWHERE = 300, 1 / 288


class Alarm:
    def __init__(self, settings: Vibration, normal: Mixture) -> None:
        self._normal, self._window_s = normal, settings.window_s
        self._enough = max(_LEAST_EVIDENCE, _STEADY * settings.hold_s / settings.window_s)
        self._enough_recurring_s = max(
            _RECURRING_HOLDS * settings.hold_s, _LEAST_RECURRING_WINDOWS * settings.window_s
        )
        self.reported: dict[int, float] = {}  # the score of the standing alarm against each state
        self.evidence, self._least_score = 0, 0.0
        self.calm_s = self.recurring_s = 0.0
        self.begin_episode(0)

    def begin_episode(self, origin: int) -> None:
        """An episode is the anomalous time that follows a normal window in the state `origin`."""
        self._origin, self.episode_s, self._held_steady = origin, 0.0, False

    def clear(self) -> None:
        self.reported, self.evidence, self.calm_s, self.recurring_s = {}, 0, 0, 0

    def doubt(self) -> None:
        self.evidence = max(0, self.evidence - _STEADY)

    def count_anomalous(self, match: Match, averaged: float) -> bool:
        """Returns whether this window raises the alarm."""
        self._least_score = min(self._least_score, match.score) if self.evidence else match.score
        self.evidence += _STEADY if averaged > 1 else _UNSTEADY
        self.episode_s += self._window_s
        self.calm_s = max(0, self.calm_s - self._window_s)
        is_settled = min(averaged, self.episode_s / self._window_s) > self._normal.settled_windows
        self._held_steady |= is_settled and match.score > _STRONG_SCORE
        recurs = not self.reported and self.recurring_s + self.episode_s >= self._enough_recurring_s
        if self.evidence < self._enough and not recurs:
            return False
        self.evidence, self.calm_s, self.recurring_s = 0, 0, 0
        is_worse = averaged > 1 and self._least_score > _WORSE * self.reported.get(match.settled, 0)
        if self.reported and not is_worse:
            return False
        self.reported[match.settled] = match.score
        return True

    def count_normal(self, match: Match) -> None:
        self.doubt()
        returned = self.episode_s and self._normal.alike(self._origin, match.state)
        episode_s = self.episode_s if returned or self._held_steady else 0
        self.begin_episode(match.state)
        if not self.reported:
            fading_s = self._window_s / _EPISODE_WEIGHT
            self.recurring_s = max(0, self.recurring_s + episode_s - fading_s)
            return
        self.calm_s = max(0, self.calm_s - _EPISODE_WEIGHT * episode_s)
        if match.score < CALM_SCORE:
            self.calm_s += self._window_s * (match.settled in self.reported or _CALM_ELSEWHERE)
        if self.calm_s >= _CALM_S:
            self.clear()
