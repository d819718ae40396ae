"""Says what a model needs of each memory, before any board is touched."""

from collections.abc import Iterator
from typing import Any

from hil.bench.guard import flash_needed_bytes
from hil.build.app import Module
from hil.build.pack import store_bytes
from hil.build.user import FirmwareTable
from hil.errors import UsageError
from hil.model.plan import INTERNAL_BYTES, Memory, Plan, Use

_CHECKPOINTED = (Use.WEIGHTS, Use.OPTIMIZER)
_CHECKPOINT_HEADER_BYTES = 4096
_PSRAM_RESERVE_BYTES = 32 << 10  # for the heap's own records


def plan_facts(plan: Plan, data_bytes: int, table: FirmwareTable) -> dict[str, Any]:
    """Returns the key `memory` of `hil build --json`."""
    state_bytes = sum(row.bytes for row in plan.rows if row.use in _CHECKPOINTED)
    fits_internal = plan.internal_bytes + data_bytes + (table.reserve_kib << 10) <= INTERNAL_BYTES
    return {
        "internal_bytes": plan.internal_bytes,
        "psram_bytes": plan.psram_bytes,
        "data_bytes": data_bytes,
        "data_in": "psram" if table.psram_mb else "internal" if fits_internal else "flash",
        "flash_bytes": flash_needed_bytes(data_bytes, _CHECKPOINT_HEADER_BYTES + state_bytes),
        "fits_without_psram": plan.psram_bytes == 0,
        "examples_per_pass": plan.examples_per_pass,
        "layers": [vars(row) for row in plan.rows],
    }


def refuse_unless_it_fits(facts: dict[str, Any], module: Module) -> None:
    """The compiler has refused a model that is too large by itself. This adds its data."""
    psram = facts["psram_bytes"] + facts["data_bytes"] + _PSRAM_RESERVE_BYTES
    for place, key, needed, there in (
        ("PSRAM", "psram_mb", psram * bool(module.psram_mb), module.psram_mb << 20),
        ("flash", "flash_mb", facts["flash_bytes"], store_bytes(module)),
    ):
        if needed > there:
            raise UsageError(
                f"the model does not fit: with its data it needs {_kib(needed)} of {place}, and "
                f"the module has {_kib(there)} for it. Use fewer examples or a smaller model, or "
                f"raise {key} under [firmware] if your module has more.",
                cause="model",
            )


def describe(plan: Plan, facts: dict[str, Any], module: Module, batch: int) -> Iterator[str]:
    cells: dict[str, dict[Use, list[str]]] = {}
    for row in plan.rows:
        parts = cells.setdefault(row.layer, {use: [] for use in Use})[row.use]
        if row.memory == Memory.PSRAM:
            parts.append(f"{row.bytes:,}*")
        else:
            parts.insert(0, f"{row.bytes:,} ")
    table = [["layer", *(f"{use} " for use in Use)]]
    table += [[name, *("+ ".join(uses[use]) for use in Use)] for name, uses in cells.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    marks = " A * marks PSRAM." * bool(plan.psram_bytes)
    yield f"The memory plan, in bytes.{marks} The layers' activations share memory."
    for name, *sizes in table:
        aligned = (size.rjust(width) for size, width in zip(sizes, widths[1:], strict=True))
        yield "  ".join(["", name.ljust(widths[0]), *aligned]).rstrip()
    psram = f"{_kib(plan.psram_bytes)} of" if plan.psram_bytes else "no"
    yield (
        f"It takes {_kib(plan.internal_bytes)} of internal RAM and {psram} PSRAM, and passes "
        f"{plan.examples_per_pass} of a batch's {batch} examples at once."
    )
    place = {"psram": "PSRAM", "internal": "internal RAM", "flash": "flash"}[facts["data_in"]]
    yield (
        f"The data takes {_kib(facts['data_bytes'])} of {place}, and a stored run "
        f"{_kib(facts['flash_bytes'])} of flash."
    )
    if plan.psram_bytes:
        yield f"It fits a module with {module.psram_mb} MB of PSRAM, but not one without PSRAM."
    else:
        yield "It fits a module with or without PSRAM."


def _kib(size_bytes: int) -> str:
    return f"{-(-size_bytes // 1024):,} KiB"
