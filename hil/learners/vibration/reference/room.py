"""Tells a change in the room around a machine at rest from a change in the machine."""

import numpy as np

from hil.learners.vibration.bands import Floats
from hil.learners.vibration.reference.distance import NARROW_LIMIT
from hil.learners.vibration.reference.mixture import Mixture

_LEAST_SHARE = 0.05
_GAP_DB, _FAINT_DB, _BAND_DB = 15, 20, 10


def room_scores(mixture: Mixture, levels: Floats, averaged: float) -> dict[int, float]:
    """Returns a score against each state at rest, which is under 1 if the change from that state is
    faint beside the running machine."""
    states = mixture.states
    total_db = {s: 10 * np.log10(np.sum(10 ** (state.mean / 10))) for s, state in states.items()}
    windows = sum(state.windows for state in states.values())

    def is_rare(over_db: float, to_db: float) -> bool:
        between = sum(states[s].windows for s in states if over_db < total_db[s] <= to_db)
        return between < _LEAST_SHARE * windows

    running = min((s for s in states if is_rare(total_db[s], np.inf)), key=total_db.__getitem__)
    faint_db = total_db[running] - _FAINT_DB
    limit_db = min((total_db[s] for s in mixture.settled()), default=0) + _GAP_DB
    at_rest = [s for s in mixture.settled() if total_db[s] <= limit_db]
    top_db = max((total_db[s] for s in at_rest), default=np.inf)
    if top_db > faint_db or not is_rare(top_db, top_db + _GAP_DB):
        return {}
    scores = {}
    for index in at_rest:
        rest = states[index].mean
        change = np.abs(10 ** (levels / 10) - 10 ** (rest / 10)).sum() / 10 ** (faint_db / 10)
        over = levels - np.maximum(rest + _BAND_DB, states[running].mean - _BAND_DB)
        peak = np.max(over / np.sqrt(mixture.variance(index, averaged)))
        scores[index] = float(max(change**0.5, peak / NARROW_LIMIT))
    return scores
