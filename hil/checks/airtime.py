"""Whether a board's transmissions keep to the allowances of docs/field.md."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

_AIRTIME_S, _AIRTIME_S_A_DAY = 9, 20
_DOWNLINKS, _S_PER_DOWNLINK = 6, 5 * 3600
_TICK_S = 600  # of the board's count of downlinks
_DUTY_CYCLE = 0.01


def check_allowances(
    air: Sequence[tuple[float, float, bool]], *, duty_cycle: bool
) -> Iterator[str]:
    """`air` has each transmission's time, its airtime, and whether a downlink answered it."""
    for first, (start_s, _, _) in enumerate(air):
        airtime_s, downlinks = 0.0, 0
        for time_s, its_airtime_s, answered in air[first:]:
            airtime_s, downlinks, span_s = (
                airtime_s + its_airtime_s,
                downlinks + answered,
                time_s - start_s,
            )
            if airtime_s > _AIRTIME_S + _AIRTIME_S_A_DAY * span_s / 86_400 + 0.01:
                yield f"it used {airtime_s:.1f} s of airtime in {span_s:,.0f} s"
            if downlinks > _DOWNLINKS + (span_s + _TICK_S) / _S_PER_DOWNLINK:
                yield f"it asked for {downlinks} downlinks in {span_s:,.0f} s"
    for (time_s, airtime_s, _), (next_s, _, _) in pairwise(air if duty_cycle else ()):
        if airtime_s > _DUTY_CYCLE * (next_s - time_s + 1):
            yield f"it transmitted {next_s - time_s:.0f} s after {airtime_s:.2f} s on air, over 1%"
