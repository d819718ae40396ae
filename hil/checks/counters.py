"""Whether the counters of nn/meter.h agree with each other. `hil profile` is built on them."""

from collections.abc import Iterator, Mapping

_TOTALS = ("serial", "busier")
_OF_ANY_BOARD = ("ticks", "path", "cautious_path", "concurrent", "elapsed", "handovers")
_OF_XTENSA = (
    "loads", "stores", "stalls", "int8_mac", "int8_cycles", "int8_slack", "read", "written",
    "flash", "wait",
)  # fmt: skip


def check_counters(counters: Mapping[str, int], *, us: int, workers: int) -> Iterator[str]:
    """Judges the counters of work that took `us` on the `virtual` board, whose tick is 1 ns."""
    accounts = [name.removesuffix("_ticks") for name in counters if name.endswith("_ticks")]
    layers = [name for name in accounts if name not in _TOTALS]

    def total(field: str, names: list[str]) -> int:
        return sum(counters[f"{name}_{field}"] for name in names)

    due = {
        f"{name}_{field}" for name in (*layers, *_TOTALS) for field in _OF_ANY_BOARD + _OF_XTENSA
    }
    if odd := sorted((counters.keys() - {"spills"}) ^ {*due, "phases"}):
        yield f"the counters lack, or should not have, {', '.join(odd[:5])}"
        return
    for name in accounts:
        ticks, path = total("ticks", [name]), total("path", [name])
        if path + total("concurrent", [name]) != ticks or total("cautious_path", [name]) != path:
            yield f"the counters' path through {name} is not its ticks less those that overlapped"
        if any(total(field, [name]) for field in _OF_XTENSA):
            yield f"the counters give {name} costs that this board cannot count"
        elapsed, concurrent = total("elapsed", [name]), total("concurrent", [name])
        overlapped = total("handovers", [name]) > 0
        if (ticks > 0) != (elapsed > 0) or (elapsed < ticks and not overlapped):
            yield f"the counters give {name} {ticks:,} ticks, in an elapsed time of {elapsed:,}"
        if concurrent > path or (concurrent > 0 and not overlapped):
            yield f"the counters give {name} {concurrent:,} ticks on both cores, of {path:,}"
    longest, busier = total("path", [*layers, "serial"]), total("path", ["busier"])
    if not total("path", layers) == busier < longest:
        yield f"the counters give the busier worker {busier:,} of a path of {longest:,} ticks"
    if longest > 1000 * (us + counters["phases"]):
        yield f"the counters have a path of {longest:,} ns, in work that took {us:,} µs"
    if workers == 1 and (elapsed := total("elapsed", [*layers, "serial"])) > 2000 * us:
        yield f"the counters have an elapsed time of {elapsed:,} ns, in work that took {us:,} µs"
    if workers > 1 and not total("concurrent", layers):
        yield "the counters give no time in which both workers compute"
    handovers, sections = total("handovers", [*layers, "serial"]), counters["phases"]
    if (handovers > 0) != (workers > 1) or handovers > sections:
        yield f"the counters give {workers} workers {handovers} hand-overs in {sections} sections"
