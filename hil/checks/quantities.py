"""What the suite measures. Each has a limit of the same name in fixtures/budgets.toml."""

from dataclasses import dataclass
from typing import Literal

from hil.results.model import Allowance, Nature

MemoryName = Literal[
    "internal_free_min", "internal_largest_block", "psram_free_min", "psram_largest_block",
    "stack0_free_min", "stack1_free_min", "state_bytes", "leak_bytes", "app_partition_percent",
]  # fmt: skip
TimingName = Literal["step_median_us", "step_worst_us", "step_jitter_percent"]
LossName = Literal[
    "first_loss_offset", "loss_rise", "loss_drop", "heldout_drop", "loss_drop_percent",
    "final_loss",
]  # fmt: skip
Take = Literal["last", "min", "max", "mean", "median"]


@dataclass(frozen=True)
class Quantity:
    meaning: str
    unit: str
    nature: Nature = "untracked"
    grows_with: Literal["", "work", "params"] = ""
    hint: str = ""
    better: Literal["lower", "higher"] | None = None
    take: Take | None = None  # which value is judged, if the user chose one
    learning: Literal["rises", "falls"] | None = None  # how it moves as a model learns
    allowance: Allowance | None = None
    from_tests: bool = False  # a project's tests measure it, and its firmware does not


CUSTOM = Quantity("", "count")

_SMALLER = ". Make the model or its data smaller"
_SLOW = ". The steps are slow"
_DIVERGES = ". If training diverges, lower the learning rate"

QUANTITIES: dict[str, Quantity] = {
    "internal_free_min": Quantity("the lowest free internal heap", "bytes", "exact"),
    "internal_largest_block": Quantity("the largest free internal block", "bytes", "exact"),
    "psram_free_min": Quantity("the lowest free PSRAM", "bytes", "exact", hint=_SMALLER),
    "psram_largest_block": Quantity("the largest free PSRAM block", "bytes", "exact", "", _SMALLER),
    # A stack's depth depends on when a command or an interrupt arrives, so it is not exact.
    "stack0_free_min": Quantity("the untouched stack of worker 0", "bytes"),
    "stack1_free_min": Quantity("the untouched stack of worker 1", "bytes"),
    "state_bytes": Quantity("the training state", "bytes", "exact", "params"),
    "leak_bytes": Quantity("the memory leaked across runs", "bytes"),
    "app_partition_percent": Quantity("the app's share of its partition", "percent"),
    "step_median_us": Quantity("the median step", "us", "timed", "work", _SLOW),
    "step_worst_us": Quantity("the worst step", "us", grows_with="work", hint=_SLOW),
    "step_jitter_percent": Quantity("the steps' jitter", "percent"),
    "first_loss_offset": Quantity("the first loss's distance from an untrained model's", ""),
    "loss_rise": Quantity("the loss's peak above the first loss", "", hint=_DIVERGES),
    "loss_drop": Quantity("the fall in training loss", "", hint=_DIVERGES),
    "heldout_drop": Quantity("the fall in held-out loss", "", hint=_DIVERGES),
    "loss_drop_percent": Quantity("the fall in loss, beyond its scatter,", "percent"),
    "final_loss": Quantity("the final loss", "", "varying", better="lower"),
}
