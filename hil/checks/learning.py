"""What a short run's losses say. A loss that is not finite makes every figure NaN, which fails."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Learning:
    first_loss_offset: float  # from ln(vocabulary), the loss of guessing
    loss_rise: float  # the highest loss, less the first
    loss_drop: float  # the first loss, less the mean of the last quarter


def learning(losses: Sequence[float], vocab: int) -> Learning:
    if not all(map(math.isfinite, losses)):
        return Learning(math.nan, math.nan, math.nan)
    first, late = losses[0], losses[-max(1, len(losses) // 4) :]
    return Learning(
        abs(first - math.log(vocab)), max(losses) - first, first - statistics.mean(late)
    )
