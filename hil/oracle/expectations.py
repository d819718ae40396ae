"""What a learner's own reference expects of a board, and how far rounding can move each value."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.oracle.comparison import LOSS, Array, Expected
from hil.oracle.reference import Reference, Tensors

Batch = NDArray[Any] | None
Key = tuple[str, str]  # a quantity and a tensor's name
Noise = Callable[[tuple[int, ...]], Array]  # draws relative errors of about the size of rounding

_FLOAT32_EPSILON = 2.0**-24
_STORE_ROUNDING = 4 * _FLOAT32_EPSILON  # of a stored value, after a few operations
# A float32 sum of a thousand terms is off by about as much as if each term moved by this share.
_PERTURBATION = 32 * _FLOAT32_EPSILON
_PERTURBED_PAIRS, _PERTURBED_RUNS = 8, 2
_MARGIN = 4  # the board may be this many times as far off as the perturbed reference is
# A value that is small because its terms cancel keeps their rounding error. So a tensor's size
# counts as at least these shares of the step's largest gradient, and of the peak in the run.
_SHARE_OF_OTHERS, _SHARE_OF_PEAK, _SHARE_OF_PEAK_LOSS = 0.01, 0.002, 0.02
_DIVERGED = 1e12


class DivergedError(Exception):
    """The reference itself has left the range in which float32 can be compared with it."""


@dataclass(frozen=True)
class Model:
    weights: Tensors
    state: Tensors  # the optimizer's

    def by_key(self) -> dict[Key, Array]:
        parts = {"momentum": self.state, "change": self.weights}
        return {(quantity, name): x for quantity, part in parts.items() for name, x in part.items()}


class StepExpectations(ABC):
    """Values under the quantities `momentum` and `change` are the tensors after the update, and
    their size is that of one step's change."""

    def __init__(self) -> None:
        self._peaks: dict[Key, float] = defaultdict(float)
        self._peak_gradient = 0.0  # of any tensor

    @abstractmethod
    def _differentiate(
        self, weights: Tensors, batch: Batch, step: int, noise: Noise | None
    ) -> dict[Key, Array]:
        """Returns the loss, the gradients, and whatever else the two passes compute."""

    @abstractmethod
    def _update(self, before: Model, gradients: Tensors, step: int) -> Model | None:
        """Returns the model after the optimizer's step, or None if that is not known."""

    def of_step(
        self, before: Model, batch: Batch, step: int, gradients: Tensors
    ) -> Iterator[dict[Key, Expected]]:
        """Yields the exact values, and then ever wider allowances, for a caller that still finds a
        difference. Each element is allowed a multiple of the distance that it moves when the step
        is perturbed as float32 rounding would.

        The optimizer is given the board's own `gradients`, so that a wrong gradient is not blamed
        on it."""
        exact = self._step(before, batch, step, gradients)
        expected = self._sized(exact, before)
        yield expected
        moved = {key: np.zeros_like(x) for key, x in exact.items()}
        for seed in range(_PERTURBED_PAIRS):
            # Each perturbation is tried in both directions, so that one of them crosses a kink.
            for noise in (_noise(seed), _noise(seed, sign=-1)):
                for key, x in self._step(before, batch, step, gradients, noise).items():
                    moved[key] = np.maximum(moved[key], np.abs(x - exact[key]))
            yield {key: _allowing(each, moved[key]) for key, each in expected.items()}

    def _step(
        self,
        before: Model,
        batch: Batch,
        step: int,
        board_gradients: Tensors,
        noise: Noise | None = None,
    ) -> dict[Key, Array]:
        """The gradient is taken at the perturbed weights, and the update is applied to `before`."""
        weights = before.weights
        if _largest(weights.values()) > _DIVERGED:
            raise DivergedError
        if noise:
            weights = {name: x * (1 + noise(x.shape)) for name, x in weights.items()}
        values = self._differentiate(weights, batch, step, noise)
        gradients = {name: x for (quantity, name), x in values.items() if quantity == "gradient"}
        self._peak_gradient = max(self._peak_gradient, _largest(gradients.values()))
        if noise:  # Adam magnifies the rounding noise of a gradient whose terms cancel.
            scale = _FLOAT32_EPSILON / _PERTURBATION * self._peak_gradient
            gradients = {n: x + (x != 0) * scale * noise(x.shape) for n, x in gradients.items()}
            values |= {("gradient", name): x for name, x in gradients.items()}
        after = self._update(before, gradients | board_gradients, step)
        return values | {
            k: x for k, x in (after.by_key() if after else {}).items() if k not in values
        }

    def _sized(self, values: dict[Key, Array], before: Model) -> dict[Key, Expected]:
        expected, old = {}, before.by_key()
        gradients = _largest(x for (quantity, _), x in values.items() if quantity == "gradient")
        for key, x in values.items():
            size = self._size(key, _largest([x - old.get(key, 0)]))
            if key[0] == "gradient":
                size = max(size, _SHARE_OF_OTHERS * gradients, _SHARE_OF_PEAK * self._peak_gradient)
            expected[key] = Expected(x, size, _store_rounding(old[key], x) if key in old else 0)
        return expected

    def _size(self, key: Key, largest: float) -> float:
        self._peaks[key] = max(self._peaks[key], largest)
        share = _SHARE_OF_PEAK_LOSS if key[0] == "activation" else _SHARE_OF_PEAK
        return max(largest, share * self._peaks[key])


class Expectations(StepExpectations):
    """Those of a reference that a project wrote, which can also train by itself."""

    def __init__(self, reference: Reference) -> None:
        super().__init__()
        self.reference = reference

    def _differentiate(
        self, weights: Tensors, batch: Batch, step: int, noise: Noise | None
    ) -> dict[Key, Array]:
        loss, gradients = self.reference.gradients(weights, batch)
        values: dict[Key, Array] = {("activation", LOSS): np.array([loss])}
        return values | {("gradient", name): x for name, x in gradients.items()}

    def _update(self, before: Model, gradients: Tensors, step: int) -> Model | None:
        if not self.reference.optimizer:
            return None
        return Model(*self.reference.update(before.weights, before.state, gradients, step))

    def of_steps(
        self, before: Model, batches: Sequence[Batch], first: int, *, perturb: bool = False
    ) -> dict[Key, Expected]:
        """Returns what to expect when the reference trains by itself, with one loss for each
        step."""
        exact, sizes = self._run(before, batches, first)
        expected, old = {}, before.by_key()
        for key, values in exact.items():
            rounding = _store_rounding(old[key], values) * len(batches) ** 0.5 if key in old else 0
            expected[key] = Expected(values, self._size(key, sizes[key]), rounding)
        if not perturb:
            return expected
        noises = map(_noise, range(_PERTURBED_RUNS))
        others = [self._run(before, batches, first, noise)[0] for noise in noises]
        return {
            key: _allowing(each, _largest(other[key] - exact[key] for other in others))
            for key, each in expected.items()
        }

    def of_loss(self, loss: float) -> Expected:
        return Expected(loss, self._size(("activation", LOSS), abs(loss)))

    def _run(
        self,
        model: Model,
        batches: Sequence[Batch],
        first: int,
        noise: Noise | None = None,
    ) -> tuple[dict[Key, Array], dict[Key, float]]:
        """Returns the losses and the last model, and the size of each in a typical step."""
        losses, changes = [], defaultdict(list)
        for step, batch in enumerate(batches, first):
            values = self._step(model, batch, step, {}, noise)
            losses.append(values["activation", LOSS].item())
            for key, old in model.by_key().items():
                changes[key].append(_largest([values[key] - old]))
            model = Model(
                {name: _stored(values["change", name]) for name in model.weights},
                {name: _stored(values["momentum", name]) for name in model.state},
            )
        series = {("activation", LOSS): [abs(loss) for loss in losses], **changes}
        sizes = {key: float(np.median(each)) for key, each in series.items()}
        return {("activation", LOSS): np.array(losses), **model.by_key()}, sizes


def _allowing(expected: Expected, movement: Array | float) -> Expected:
    return replace(expected, rounding=expected.rounding + _MARGIN * movement)


def _noise(seed: int, sign: int = 1) -> Noise:
    random = np.random.default_rng(seed)
    return lambda shape: sign * random.normal(0, _PERTURBATION, shape)


def _stored(x: Array) -> Array:
    """Rounds as the board does, where an update below a weight's last bit is lost."""
    with np.errstate(over="ignore"):
        return x.astype(np.float32).astype(np.float64)


def _store_rounding(before: Array, after: Array) -> Array:
    return np.asarray(_STORE_ROUNDING * np.maximum(np.abs(before), np.abs(after)))


def _largest(arrays: Iterable[Array]) -> float:
    return max((float(np.abs(x).max(initial=0)) for x in arrays), default=0.0)
