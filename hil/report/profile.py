"""What `hil profile` found, as JSON and for the terminal."""

import dataclasses
from collections.abc import Iterator, Mapping

from rich import box
from rich.markup import escape
from rich.table import Table

from hil.checks.profile import Comparison, CountedStep, Profile
from hil.checks.projection import ASSUMPTIONS, CPU_HZ, Cost, project

_SHORT_STEP_S = 0.005  # below which a time is shown to the microsecond


def fields(profile: Profile) -> dict[str, object]:
    """The keys at the top are of the slower of the counted steps."""
    step, plain = profile.slower, profile.plain
    run, cautious = profile.run_time(), profile.run_time(cautious=True)
    return {
        **profile.facts,
        "mac": step.mac or None,
        **_step_fields(step),
        "plain_instructions_per_mac": plain and plain.figures()["instructions_per_mac"],
        "plain_projected_step_s": plain and plain.figures()["projected_step_s"],
        "first_step": _step_fields(profile.first),
        "mid_run": profile.mid_run and _step_fields(profile.mid_run),
        "steps": profile.steps or None,
        "projected_run_s": run and run.total_s,
        "cautious_run_s": cautious and cautious.total_s,
        "run": run and dataclasses.asdict(run),
        "assumptions": ASSUMPTIONS,
        "phases": step.counts.phases,
        "spills": step.spills,
        "layers": {
            name: _layer_fields(cost, plain.counts.layers[name] if plain else None)
            for name, cost in step.counts.layers.items()
            if step.counts.total.ticks  # a learner with no meter has no layers
        },
    }


def _step_fields(step: CountedStep) -> dict[str, float]:
    return {"step": step.number, **step.figures()}


def _layer_fields(cost: Cost, plain: Cost | None) -> dict[str, float | None]:
    counters = dataclasses.asdict(cost)
    del counters["elapsed_ticks"]  # which means something only on silicon
    return {
        "instructions": counters.pop("ticks"),
        "s3_instructions": cost.s3_instructions,
        "plain_instructions": plain.ticks if plain else None,
        **counters,
        "projected_s": project(cost).total_s,
    }


def comparison_fields(layers: Mapping[str, Comparison]) -> dict[str, object]:
    rows = {name: dataclasses.asdict(row) | {"ratio": row.ratio} for name, row in layers.items()}
    total = rows.pop("total")
    return {"step_s": total["measured_cycles"] / CPU_HZ, **total, "layers": rows}


def _table(caption: str, *headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), caption=caption)
    table.add_column("layer", no_wrap=True)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def layer_table(profile: Profile) -> Table:
    step = profile.slower
    which = f"Step {step.number:,}" if profile.steps else "The mean step"
    table = _table(
        f"{which}. Counts and PSRAM bytes are in thousands, over both workers.",
        "ms", "share", "instr.", "stalls", *["plain"] * bool(profile.plain), "read", "written",
    )  # fmt: skip
    counts, plain = step.counts, (profile.plain or step).counts
    plain_costs = {**plain.layers, "total": plain.total}
    decimals = 3 if counts.project().total_s < _SHORT_STEP_S else 1
    for name, cost in {**counts.layers, "total": counts.total}.items():
        if not (time_s := project(cost).total_s):
            continue
        numbers = (
            cost.s3_instructions, cost.stalls, *[plain_costs[name].ticks] * bool(profile.plain),
            cost.psram_read_bytes, cost.psram_write_bytes,
        )  # fmt: skip
        share = f"{time_s / counts.project().total_s:.1%}"
        milliseconds = f"{time_s * 1000:,.{decimals}f}"
        table.add_row(escape(name), milliseconds, share, *(f"{n // 1000:,}" for n in numbers))
    return table


def comparison_table(layers: Mapping[str, Comparison]) -> Table:
    table = _table("Step 1, in thousands of cycles.", "projected", "measured", "ratio")
    for name, row in layers.items():
        cycles = (f"{n // 1000:,}" for n in (row.projected_cycles, row.measured_cycles))
        table.add_row(escape(name), *cycles, f"{row.ratio:.2f}" if row.projected_cycles else "")
    return table


def summary(profile: Profile) -> Iterator[str]:
    ours = profile.slower.figures()
    if profile.plain:
        yield (
            f"Instructions per MAC: {ours['s3_instructions_per_mac']:.3f} on the S3 "
            f"({ours['cycles_per_mac']:.3f} cycles), "
            f"{profile.plain.figures()['instructions_per_mac']:.3f} with the plain kernels"
        )
    if "int8_cycles_per_mac" in ours:
        yield f"The int8 matmuls take {ours['int8_cycles_per_mac']:.3f} cycles a MAC."
    if profile.slower.spills:
        yield "Some activations spill to PSRAM."
    for step in filter(None, (profile.first, profile.mid_run)):
        time = step.counts.project()
        which = f"step {step.number:,}" if profile.steps else "mean step"
        form = ".6f" if time.total_s < _SHORT_STEP_S else ".4f"
        yield (
            f"Projected {which}: {time.total_s:{form}} s = {time.cpu_s:{form}} of cycles + "
            f"{time.psram_s:{form}} of external memory; cautiously {time.cautious_s:{form}} s"
        )
    yield from profile.notes
    run, cautious = profile.run_time(), profile.run_time(cautious=True)
    if run and cautious:
        yield f"Projected run: {run.total_s:,.1f} s; cautiously {cautious.total_s:,.1f} s"
        yield f"  {run.start_s:9,.1f} s to seed and store the job"
        yield f"  {run.steps_s:9,.1f} s for {profile.steps:,} step(s)"
        yield f"  {run.evaluations_s:9,.1f} s for {run.evaluations:,} evaluation(s)"
        yield f"  {run.checkpoints_s:9,.1f} s for {run.checkpoints:,} checkpoint(s)"
    elif profile.steps:
        yield "Its checkpoints do not fit in the flash, so `hil train` cannot run it."
    yield "That is a projection, not measured on silicon. It assumes:"
    yield from (f"  {assumption}" for assumption in ASSUMPTIONS)
