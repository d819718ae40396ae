"""What to train: the model's size and the optimizer's settings."""

from dataclasses import dataclass

DEFAULT_WIDTH = 160
_DEFAULT_LR = 0.05


def default_lr(width: int) -> float:
    """0.05, scaled down past the default width: at width 376 the unscaled rate diverges."""
    return round(_DEFAULT_LR * min(1.0, DEFAULT_WIDTH / width), 5)


@dataclass(frozen=True)
class Job:
    width: int = DEFAULT_WIDTH
    context: int = 32
    batch: int = 8
    steps: int = 1000
    lr: float = _DEFAULT_LR
    seed: int = 1
    compact: bool = False

    @property
    def ffn(self) -> int:
        return 4 * self.width

    def params(self, vocab: int) -> int:
        d, f = self.width, self.ffn
        return (vocab + self.context + 7) * d + 4 * d * d + 2 * d * f + f

    def sequence_mac(self, vocab: int) -> int:
        """Nominal multiply-adds to train on one sequence: three times the dense forward pass."""
        t, d = self.context, self.width
        return 3 * (t * (4 * d * d + 2 * d * self.ffn + vocab * d) + 2 * t * t * d)

    def step_mac(self, vocab: int) -> int:
        return self.batch * self.sequence_mac(vocab)
