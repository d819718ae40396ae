"""Whether the counters of nn/meter.h agree with each other. `hil profile` is built on them."""

from collections.abc import Iterator, Mapping

_TOTALS = ("serial", "busier")


def check_counters(counters: Mapping[str, int], *, us: int, workers: int) -> Iterator[str]:
    """Judges the counters of work that took `us` on the `virtual` board, whose tick is 1 ns."""
    accounts = [name.removesuffix("_ticks") for name in counters if name.endswith("_ticks")]
    layers = [name for name in accounts if name not in _TOTALS]

    def total(field: str, names: list[str]) -> int:
        return sum(counters[f"{name}_{field}"] for name in names)

    for name in accounts:
        ticks, path = total("ticks", [name]), total("path", [name])
        if path + total("concurrent", [name]) != ticks or total("cautious_path", [name]) != path:
            yield f"the counters' path through {name} is not its ticks less those that overlapped"
        if total("wait", [name]) or (ticks > 0) != (total("elapsed", [name]) > 0):
            yield f"the counters give {name} waits for a bus that is not there, or no elapsed time"
    longest, busier = total("path", [*layers, "serial"]), total("path", ["busier"])
    if not total("path", layers) <= busier < longest:
        yield f"the counters give the busier worker {busier:,} of a path of {longest:,} ticks"
    if longest > 1000 * (us + counters["phases"]):
        yield f"the counters have a path of {longest:,} ns, in work that took {us:,} µs"
    handovers, sections = total("handovers", [*layers, "serial"]), counters["phases"]
    if (handovers > 0) != (workers > 1) or handovers > sections:
        yield f"the counters give {workers} workers {handovers} hand-overs in {sections} sections"
