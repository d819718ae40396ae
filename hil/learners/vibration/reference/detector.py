"""Gives the verdict on each window of a signal that has no gaps, and obeys orders."""

import numpy as np

from hil.learners.vibration.bands import Floats
from hil.learners.vibration.learned import CLEARED, MAX_STATES, RAISED, SENSOR_CHANGED, Window
from hil.learners.vibration.reference.alarm import CALM_SCORE, Alarm
from hil.learners.vibration.reference.mixture import Match, Mixture
from hil.learners.vibration.reference.room import room_scores
from hil.learners.vibration.reference.sensor_check import Finding, SensorCheck
from hil.learners.vibration.reference.spectrum import Spectrum
from hil.learners.vibration.settings import Vibration

_AVERAGE_S, _LEAST_AVERAGED = 16, 4
_TREND_S, _RELEARN_S = 3600, 600
_FAULTY_S, _RECOVERY = 10, 1 / 6
_NO_MATCH = Match(state=MAX_STATES, settled=MAX_STATES, score=0, feature=0, change_db=0)


class Detector:
    def __init__(self, settings: Vibration) -> None:
        self._settings = settings
        self._spectrum = Spectrum(settings.bands)
        self._sensor_check = SensorCheck(flat_is_off=settings.flat == "off")
        self.normal = Mixture(settings.bands, settings.window_s)
        self.suspects = Mixture(settings.bands, settings.window_s, beside=self.normal)
        self.alarm = Alarm(settings, self.normal)
        self._recent = self._before = np.zeros((settings.channels, len(settings.bands)))
        self._state = 0  # of the last window that could be used
        self._learner: int | None = None  # the state that learned that window, if one did
        self.watching, self.learned, self.due = False, 0, settings.learn_s / settings.window_s
        self.averaged = self.score = self.trend = self.faulty_s = 0.0
        self.reported_fault = Finding()

    def watch(self) -> None:
        self.watching, self.averaged, self._learner = True, 0, None
        self.alarm.begin_episode(self._state)

    def accept(self) -> None:
        """Obeys the order "this is normal too"."""
        if self.watching:
            self.normal.adopt(self.suspects)
            self.alarm.clear()
            self.watching, self.learned, self.due = False, 0, _RELEARN_S / self._settings.window_s
            self.averaged, self.score, self.trend, self._learner = 0, 0, 0, None

    def window(self, samples: Floats) -> Window:
        """Returns the record of one window, without its time."""
        finding, match, events = self._sensor_check.judge(samples), _NO_MATCH, 0
        if not finding.fault or finding.slight:
            levels = self._spectrum.levels(samples)
            self._average(levels)
            match = self._judge() if self.watching else match
            finding = Finding() if match.score <= 1 else finding
        if finding.fault:
            match, self.averaged = _NO_MATCH, 0
            self.alarm.doubt()
        else:
            if self.watching:
                events, self._state = self._count(levels, match), match.state
            else:
                self._learn(levels)
            match, self._before = match._replace(state=self._state), levels
        events |= self._note_sensor(finding)
        state, _, score, feature, change_db = match
        return Window(0, feature, score, change_db, state, finding.fault, finding.axis, events)

    def _average(self, levels: Floats) -> None:
        if self.averaged and self.normal.jumped(self._state, levels, self._recent, self.averaged):
            self.averaged = 0
        most = max(_LEAST_AVERAGED, _AVERAGE_S / self._settings.window_s)
        self.averaged = min(self.averaged + 1, most)
        self._recent = self._recent + (levels - self._recent) / self.averaged

    def _teach(self, pool: Mixture, levels: Floats) -> int:
        self._learner = pool.learn(levels, self._recent, self.averaged, self._before, self._learner)
        return self._learner

    def _learn(self, levels: Floats) -> None:
        self._state, self.learned = self._teach(self.normal, levels), self.learned + 1
        if self.due and self.learned >= int(self.due + 0.5):
            self.watch()

    def _judge(self) -> Match:
        match = self.normal.judge(self._recent, self.averaged)
        if match.score > CALM_SCORE:
            for rest, faint in sorted(
                room_scores(self.normal, self._recent, self.averaged).items()
            ):
                if faint <= min(1, match.score):
                    match = match._replace(state=rest, settled=rest, score=faint)
        return match._replace(score=match.score / self._settings.margin)

    def _count(self, levels: Floats, match: Match) -> int:
        self.score, alarm = match.score, self.alarm
        self.trend += (self.score - self.trend) * self._settings.window_s / _TREND_S
        if match.score > 1:
            self._teach(self.suspects, levels)
            return RAISED * alarm.count_anomalous(match, self.averaged)
        self._learner, was_raised = None, bool(alarm.reported)
        alarm.count_normal(match)
        if not (alarm.reported or alarm.evidence):
            self.suspects.forget_all()
        return CLEARED * (was_raised and not alarm.reported)

    def _note_sensor(self, finding: Finding) -> int:
        window_s = self._settings.window_s
        enough_s = max(_FAULTY_S, 2 * window_s)
        change_s = window_s if finding.fault else -_RECOVERY * window_s
        self.faulty_s = min(max(0, self.faulty_s + change_s), enough_s)
        is_worse = self.faulty_s == enough_s and finding.fault > self.reported_fault.fault
        if not (is_worse or (self.reported_fault.fault and not self.faulty_s)):
            return 0
        self.reported_fault = finding
        return SENSOR_CHANGED
