"""SGD with momentum on a cosine schedule, and how its results are rounded for storing."""

import math
from dataclasses import dataclass

import numpy as np

from hil.reference import data, draws, network
from hil.reference.tensors import TENSORS, Array, Shape, Tensors

MOMENTUM = 0.9


@dataclass(frozen=True)
class Recipe:
    seed: int
    batch: int
    steps: int
    lr: float
    compact: bool

    def rate(self, step: int) -> float:
        return self.lr * (1 + math.cos(math.pi * step / self.steps)) / 2

    def store(self, x: Array, tensor: str, step: int, turn: int) -> Array:
        """x as the board keeps it. `turn` counts this tensor's stores within the step."""
        with np.errstate(over="ignore"):
            single = x.astype(np.float32)
        if not self.compact:
            return single.astype(np.float64)
        key = draws.key(self.seed, draws.Stream.ROUNDING, step)
        k = draws.draw(key, 16 * turn + TENSORS.index(tensor))
        noise = (k + np.arange(x.size, dtype=np.uint32) * draws.GOLDEN) >> 16
        bits = (single.view(np.uint32) + noise.reshape(x.shape)) >> 16 << 16
        return bits.astype(np.uint32).view(np.float32).astype(np.float64)


def loss_and_shares(
    weights: Tensors, windows: data.Windows, *, compact: bool
) -> tuple[float, list[Tensors]]:
    """The batch's loss, and its gradient in the parts that enter the momentum one at a time."""
    parts = np.split(windows, len(windows)) if compact else [windows]
    total = 0.0
    shares: list[Tensors] = []
    for part in parts:
        loss, gradient = network.loss_and_gradient(weights, part)
        total += loss
        shares.append({name: g / len(parts) for name, g in gradient.items()})
    return total / len(parts), shares


def next_momentum(m: Array, shares: list[Array], tensor: str, recipe: Recipe, step: int) -> Array:
    m = MOMENTUM * m
    for turn, share in enumerate(shares):
        m = recipe.store(m + share, tensor, step, turn)
    return m


def next_weights(w: Array, descent: Array, tensor: str, recipe: Recipe, step: int) -> Array:
    """`descent` is the rate times the new momentum."""
    return recipe.store(w - descent, tensor, step, recipe.batch)


def train_step(
    weights: Tensors, momentum: Tensors, tokens: bytes, shape: Shape, recipe: Recipe, step: int
) -> float:
    """Runs one step in place, and returns its loss."""
    windows = data.batch(tokens, shape.context, recipe.batch, recipe.seed, step)
    loss, shares = loss_and_shares(weights, windows, compact=recipe.compact)
    for name in TENSORS:
        m = next_momentum(momentum[name], [share[name] for share in shares], name, recipe, step)
        momentum[name] = m
        weights[name] = next_weights(weights[name], recipe.rate(step) * m, name, recipe, step)
    return loss
