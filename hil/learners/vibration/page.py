"""A replay's page: scores over time, what changed, and the learned states' spectra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hil.learners.vibration.bands import Floats
from hil.learners.vibration.learned import Learned
from hil.learners.vibration.monitor import Outcome
from hil.learners.vibration.settings import AXES, Vibration
from hil.report import charts
from hil.report.page import template

_POINTS = 600


@dataclass(frozen=True)
class ReplayResult:
    """All that one `hil replay vibration` found."""

    board: str
    kind: str
    settings: Vibration
    channel_names: tuple[str, ...]
    state_bytes: int
    learned: Learned
    unlearned_percent: float
    training: Sequence[Outcome]
    accepted: Sequence[Outcome]
    watched: Sequence[Outcome]
    warnings: Sequence[str]


def page_html(review: ReplayResult) -> str:
    states = review.learned.states
    spectra = [
        _spectra(review, {f"state-{n}": state.mean_db[axis] for n, state in enumerate(states)})
        for axis in range(review.settings.channels)
    ]
    judged = [*review.accepted, *review.watched]
    return template("hil.learners.vibration", "vibration.html").render(
        review=review,
        axes=AXES,
        spectra=spectra,
        judged=[(each, _scores(each, review.settings), _change(each, review)) for each in judged],
        duration=duration,
    )


def duration(seconds: float) -> str:
    size, unit = charts.time_unit(seconds)
    return f"{seconds / size:,.0f} {unit}"


def _scores(outcome: Outcome, settings: Vibration) -> charts.LineChart:
    """Plots medians, since only a lasting change raises an alarm. A sensor fault leaves a gap."""
    scores = np.frombuffer(outcome.scores, np.float32)
    groups = np.array_split(scores, min(len(scores), _POINTS))
    medians = np.array([np.median(g[g > 0]) if g.any() else np.nan for g in groups])
    size, unit = charts.time_unit(outcome.seconds)
    times = np.cumsum([0, *map(len, groups)]) * settings.window_s / size
    top = max(2, 1.25 * np.percentile(np.nan_to_num(medians), 95))
    series = {"reference": [1.0] * len(times), "own": [np.nan, *medians.tolist()]}
    return charts.by_value(series, times.tolist(), unit, "", (0, top))


def _change(outcome: Outcome, review: ReplayResult) -> charts.LineChart | None:
    if outcome.alarm_db is None or outcome.normal_db is None:
        return None
    axis = AXES.index(outcome.alarms[0].axis)
    return _spectra(review, {"own": outcome.normal_db[axis], "change": outcome.alarm_db[axis]})


def _spectra(review: ReplayResult, levels_db: Mapping[str, Floats]) -> charts.LineChart:
    """Plots the spectra per hertz, since wider bands would otherwise seem louder."""
    bands = review.settings.bands
    width_db = 10 * np.log10(bands.widths * bands.rate_hz / bands.fft)
    series = {name: (levels - width_db).tolist() for name, levels in levels_db.items()}
    top = max(map(max, series.values()))
    span = (max(top - 100, min(map(min, series.values()))), top)
    return charts.by_value(series, bands.centres_hz.tolist(), "Hz", "dB", span)
