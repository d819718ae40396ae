"""A job's model in its recipe's arithmetic, float or int8. Both take weights as real numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hil.learners.text.reference import data, network, tensors
from hil.learners.text.reference.data import Windows
from hil.learners.text.reference.dropout import Dropout
from hil.learners.text.reference.int8 import batches, storage
from hil.learners.text.reference.int8.follower import Int8Follower
from hil.learners.text.reference.int8.layers import cross_entropy
from hil.learners.text.reference.int8.network import Pass
from hil.learners.text.reference.int8.recipes import INT8_RECIPES
from hil.learners.text.reference.tensors import Array, Shape, Start, Tensors
from hil.learners.text.settings import Job


@dataclass(frozen=True)
class Model(ABC):
    job: Job
    shape: Shape

    @property
    @abstractmethod
    def array_bytes(self) -> tuple[int, int]:
        """The stored sizes of the weights and of the optimizer's state."""

    @abstractmethod
    def starting_weights(self, tokens: bytes, start: Start = "fresh") -> Tensors: ...

    @abstractmethod
    def pack(self, weights: Tensors) -> bytes:
        """Returns the bytes that the board stores. In int8, weights out of range are clipped."""

    @abstractmethod
    def unpack(self, raw: bytes) -> Tensors:
        """Raises ValueError for a wrong length."""

    @abstractmethod
    def loss(self, weights: Tensors, windows: Windows) -> float: ...

    @abstractmethod
    def step_loss(self, weights: Tensors, tokens: bytes, step: int) -> float:
        """Returns the loss on that step's batch, with that step's dropout."""

    def next_logits(self, weights: Tensors, tokens: bytes) -> Array:
        return self.next_logits_of_each(weights, [tokens])[0]

    def next_logits_of_each(self, weights: Tensors, texts: Sequence[bytes]) -> list[Array]:
        """Takes one pass for them all. No token sees the padding, which comes after it."""
        seen = [text[-self.shape.context :] for text in texts]
        longest = max(map(len, seen))
        inputs = np.array([list(text.ljust(longest, b"\0")) for text in seen], np.uint8)
        logits = self._logits(weights, inputs).reshape(*inputs.shape, -1)
        return [rows[len(text) - 1] for rows, text in zip(logits, seen, strict=True)]

    @abstractmethod
    def _logits(self, weights: Tensors, inputs: Windows) -> Array: ...


class FloatModel(Model):
    @property
    def array_bytes(self) -> tuple[int, int]:
        return (self.shape.params * (2 if self.job.compact else 4),) * 2

    def starting_weights(self, tokens: bytes, start: Start = "fresh") -> Tensors:
        return tensors.starting_weights(self.shape, self.job.seed, start, compact=self.job.compact)

    def pack(self, weights: Tensors) -> bytes:
        return tensors.pack(weights, self.shape, compact=self.job.compact)

    def unpack(self, raw: bytes) -> Tensors:
        return tensors.unpack(raw, self.shape, compact=self.job.compact)

    def loss(self, weights: Tensors, windows: Windows) -> float:
        return network.loss(weights, self.shape, windows)

    def step_loss(self, weights: Tensors, tokens: bytes, step: int) -> float:
        job = self.job
        windows = data.batch(tokens, job.context, job.batch, job.seed, step)
        return network.loss(weights, self.shape, windows, Dropout(job.dropout, job.seed, step))

    def _logits(self, weights: Tensors, inputs: Windows) -> Array:
        return network.forward(weights, self.shape, inputs).logits


class Int8Model(Model):
    @property
    def array_bytes(self) -> tuple[int, int]:
        recipe, sizes = INT8_RECIPES[self.job.recipe], self.shape.tensors
        with_moments = [name for name in sizes if recipe.role(name).optimizer == "adam"]
        return 2 * self.shape.params, 4 * sum(math.prod(sizes[name]) for name in with_moments)

    def starting_weights(self, tokens: bytes, start: Start = "fresh") -> Tensors:
        return Int8Follower(self.job, self.shape, tokens, start).weights

    def pack(self, weights: Tensors) -> bytes:
        return storage.pack(weights, self.shape)

    def unpack(self, raw: bytes) -> Tensors:
        return storage.unpack(raw, self.shape)

    def loss(self, weights: Tensors, windows: Windows) -> float:
        return cross_entropy(self._pass(weights, windows[:, :-1]).logits, windows[:, 1:].ravel())[0]

    def step_loss(self, weights: Tensors, tokens: bytes, step: int) -> float:
        job, integers = self.job, storage.integers_of(weights, self.shape)
        windows = batches.batch(tokens, job.context, job.batch, job.seed, step)
        run = Pass(integers, self.shape, windows[:, :-1], Dropout(job.dropout, job.seed, step))
        return cross_entropy(run.logits, windows[:, 1:].ravel())[0]

    def _logits(self, weights: Tensors, inputs: Windows) -> Array:
        return self._pass(weights, inputs).logits.values

    def _pass(self, weights: Tensors, inputs: Windows) -> Pass:
        return Pass(storage.integers_of(weights, self.shape), self.shape, inputs)


def model_of(job: Job, vocab: int) -> Model:
    return (Int8Model if job.in_int8 else FloatModel)(job, Shape.of(job, vocab))
