"""Whether the counters of nn/meter.h are right. `hil profile` is built on them."""

from collections import Counter
from collections.abc import Iterator, Mapping

# These are of nn/tally.h.
FIRST_TALLY = 60_000
TALLIES = {
    "cycles": "estimated cycles",
    "overlapped": "estimated cycles in which both cores work",
    "copied": "bytes copied between the memories",
    "copied_slowly": "bytes copied without alignment",
    "warmed": "bytes fetched into the cache in advance",
    "flushes": "flushes of the cache",
    "pauses": "pauses for the host and the watchdog",
}

_TOTALS = ("serial", "busier")
_COUNTED = (
    "ticks", "stalls", "loads", "stores", "int8_mac", "int8_cycles", "int8_slack", "wait", "read",
    "written", "flash",
)  # fmt: skip
_FIELDS = (*_COUNTED, "path", "cautious_path", "concurrent", "elapsed", "handovers")
_CACHE_LINE_BYTES = 64
_KNOWN_SECTIONS = 32  # as in ports/host/counts.c


def check_counters(counters: Mapping[str, int], *, us: int) -> Iterator[str]:
    """Judges the counters of work that took `us` on the `virtual` board, whose tick is 1 ns."""
    due = {f"{name}_{field}" for name in (*_layers(counters), *_TOTALS) for field in _FIELDS}
    if odd := sorted((counters.keys() - {"spills"}) ^ {*due, "phases"}):
        yield f"the counters lack, or should not have, {', '.join(odd[:5])}"
        return
    path = _sum(counters, [*_layers(counters), "serial"])["path"]
    if not 0 < path <= 1000 * (us + counters["phases"]):
        yield f"the counters have a path of {path:,} ns, in work that took {us:,} µs"


class KnownCosts:
    """Follows a board with `known_counts` from its boot, and so must see all that it counts."""

    def __init__(self) -> None:
        self._sections = 0

    def check(self, counters: Mapping[str, int], *, serial_parts: int) -> Iterator[str]:
        """Judges work during which the meter was started `serial_parts` times, not counting its
        restart after each parallel section."""
        layers, sections = _sum(counters, _layers(counters)), counters["phases"]
        in_turn = _times(2 * (sections - layers["handovers"]), _known_cost(0))
        due = {
            "the layers": in_turn.copy(),
            "busier": in_turn.copy(),
            "serial": _times(serial_parts + sections, _known_cost(0)),
        }
        first, self._sections = self._sections, self._sections + layers["handovers"]
        for number in range(first, first + _KNOWN_SECTIONS):
            count = len(range(number, self._sections, _KNOWN_SECTIONS))
            pair = [_known_cost(2 * (number % _KNOWN_SECTIONS) + key) for key in (1, 2)]
            due["the layers"].update(_times(count, _at_once(*pair)))
            due["busier"].update(_times(count, max(pair, key=lambda cost: cost["path"])))
        for name, costs in due.items():
            found = _sum(counters, [name]) if name in _TOTALS else layers
            if field := next((f for f in _FIELDS if found[f] != costs[f]), None):
                yield (
                    f"from known costs, the meter gives {name} {field}={found[field]:,}, and not "
                    f"{costs[field]:,}, so `hil profile` would be wrong"
                )


def _layers(counters: Mapping[str, int]) -> list[str]:
    accounts = (name.removesuffix("_ticks") for name in counters if name.endswith("_ticks"))
    return [name for name in accounts if name not in _TOTALS]


def _sum(counters: Mapping[str, int], accounts: list[str]) -> Counter[str]:
    return Counter({f: sum(counters.get(f"{name}_{f}", 0) for name in accounts) for f in _FIELDS})


def _times(count: int, cost: Counter[str]) -> Counter[str]:
    return Counter({field: count * value for field, value in cost.items()})


def _known_cost(key: int) -> Counter[str]:
    """Returns the cost of one worker's work, from the figures of ports/host/counts.c."""
    words = ((16 * key + number) ** 2 * 0x9E3779B9 % 2**32 for number in range(1, 12))
    figures = (word >> 5 if word >> 16 & 3 else 0 for word in words)
    cost = Counter(dict(zip(_COUNTED, figures, strict=True)))
    cost["elapsed"] = cost["ticks"] = cost["ticks"] + 2**30
    for field in ("read", "written", "flash"):
        cost[field] *= _CACHE_LINE_BYTES
    # The ticks count four for each wide load or store, which the chip does at once.
    cost["path"] = cost["ticks"] - 3 * (cost["loads"] + cost["stores"]) + cost["stalls"]
    cost["cautious_path"] = cost["path"] + cost["int8_slack"] + cost["wait"]
    return cost


def _at_once(first: Counter[str], second: Counter[str]) -> Counter[str]:
    """Returns the cost of a section that runs on both cores."""
    waits = first["wait"], second["wait"]

    def duration(cycles: list[int]) -> int:
        """A worker's waits hide behind the other's arithmetic, unless both use the bus."""
        if all(waits):
            return max(cycles) + sum(waits)
        return max(map(sum, zip(cycles, waits, strict=True)))

    paths = [cost["path"] for cost in (first, second)]
    cautious = [cost["path"] + cost["int8_slack"] for cost in (first, second)]
    both = first + second
    both["path"], both["wait"] = max(paths), duration(paths) - max(paths)
    both["cautious_path"], both["concurrent"] = duration(cautious), min(cautious)
    both["handovers"] = 1
    return both
