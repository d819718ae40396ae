"""The settings that every model has. A project's own settings reach only its Python."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from hil.errors import UsageError
from hil.protocol.settings import Scalar, Settings, setting, specs_of
from hil.protocol.timeouts import Cost

_ADAMW_DECAY = 0.01  # PyTorch's default


@dataclass(frozen=True)
class TrainingSettings(Settings):
    batch: int = setting(16, "The batch size.", min=1, max=4096)
    lr: float = setting(1e-3, "The learning rate at the first step.", min=0, max=1000)
    optimizer: Literal["adam", "adamw", "sgd"] = setting("adam", "The optimizer.")
    momentum: float = setting(0.0, "The momentum of sgd.", min=0, max=1)
    weight_decay: float | None = setting(
        None, f"The weight decay (0, or with adamw {_ADAMW_DECAY}).", min=0, max=1000
    )
    schedule: Literal["linear", "cosine", "constant"] = setting(
        "linear", "How the learning rate falls to zero."
    )
    loss: Literal["cross_entropy", "binary_cross_entropy", "mse"] = setting(
        "cross_entropy", "The loss. Both cross-entropies take logits."
    )
    label_smoothing: float = setting(0.0, "The label smoothing of cross_entropy.", min=0, max=1)
    precision: Literal["float32", "int8"] = setting(
        "float32", "The type of the matmuls in linear and convolution layers."
    )

    def resolved(self) -> Self:
        """Fills in the default that depends on the optimizer, and refuses a conflict."""
        if self.label_smoothing and self.loss != "cross_entropy":
            raise UsageError(
                f"label_smoothing is {self.label_smoothing}, but {self.loss} has none. Set it to 0."
            )
        if self.weight_decay is not None:
            return self
        return self.changed(weight_decay=_ADAMW_DECAY * (self.optimizer == "adamw"))

    def settings(self) -> dict[str, Scalar]:
        return {name: value for name, value in super().settings().items() if name in _SENT}

    def own_settings(self) -> dict[str, Scalar]:
        """Returns those that the firmware does not know."""
        return {name: value for name, value in super().settings().items() if name not in _SENT}

    def matches(self, stored: Any) -> bool:
        """A stored job has none of the project's own settings. Its fingerprint stands for them."""
        own = [spec.attribute for spec in specs_of(type(self)) if spec.name not in _SENT]
        return super().matches(stored.changed(**{name: getattr(self, name) for name in own}))

    @property
    def shrink_hint(self) -> str:
        return (
            f"{super().shrink_hint} If your own firmware takes internal RAM, raise reserve_kib "
            "under [firmware] in hil.toml."
        )

    def cost(self) -> Cost:
        return Cost(batch=max(self.batch, Cost.batch))


_SENT = frozenset(("steps", "seed", *(spec.name for spec in specs_of(TrainingSettings))))
