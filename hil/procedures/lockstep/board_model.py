"""A board's model as float64 arrays, and the batches that it trains on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.board import Board
from hil.errors import FirmwareError, UsageError
from hil.oracle import draws
from hil.oracle.expectations import Batch, Model
from hil.oracle.reference import Tensors
from hil.protocol.client import CHUNK_BYTES
from hil.protocol.dataset import Examples
from hil.protocol.settings import Settings
from hil.protocol.tensors import GRADIENTS, STATE, WEIGHTS, list_tensors, read_tensor, write_tensor

_TRAINING_BYTES = 1024  # of the requests and replies that train some steps and fetch their losses
_NOISE = 0.3  # of a tensor's scale
_SCALE_OF_ZEROS = 0.3


class BoardModel:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.line_bytes = 0  # roughly how many bytes the serial line has carried for this check
        board.start()
        self._tensors = list_tensors(board.client)
        if {tensor.dtype for tensor in self._tensors if tensor.array == WEIGHTS} != {"float32"}:
            raise UsageError(
                "a `reference` needs the firmware's weights, as float32. Declare them with "
                "hil_weights() in its `layout`."
            )
        self.initial = self.read()
        self.read_bytes = self.line_bytes + _TRAINING_BYTES  # what one more stretch costs
        board.train(1)
        self.batch_size = self._examples_drawn()
        self.data: Any = board.data
        if not self.batch_size and isinstance(self.data, Examples):
            # The firmware chooses its own examples, so it is given one example many times over.
            copies = np.repeat(self.data.train[-1:], len(self.data.train), axis=0)
            self.data = Examples(copies, self.data.heldout)

    def names(self, array: int) -> list[str]:
        return [tensor.name for tensor in self._tensors if tensor.array == array]

    def read(self) -> Model:
        has_update = self.board.learner.update is not None
        return Model(self._read(WEIGHTS), self._read(STATE) if has_update else {})

    def gradients(self) -> Tensors:
        return self._read(GRADIENTS)

    def _read(self, array: int) -> Tensors:
        tensors = [tensor for tensor in self._tensors if tensor.array == array]
        self.line_bytes += sum(max(tensor.size_bytes, CHUNK_BYTES) for tensor in tensors)
        return {t.name: read_tensor(self.board.client, t).astype(np.float64) for t in tensors}

    def restore(self, job: Settings, step: int, model: Model) -> None:
        """Puts the board at a step of the job's schedule, with these weights and this state."""
        self.board.configure(job, data=self.data, step=step)
        for tensor in self._tensors:
            values = {WEIGHTS: model.weights, STATE: model.state}.get(tensor.array, {})
            if tensor.name in values:
                write_tensor(self.board.client, tensor, values[tensor.name])
        self.line_bytes += self.read_bytes

    def train(self, steps: int) -> tuple[float, ...] | None:
        """Returns the losses, or None if the board stopped because a value was not finite."""
        self.line_bytes += _TRAINING_BYTES
        try:
            losses = self.board.train(steps).losses
        except FirmwareError as error:
            if error.cause != "not-finite":
                raise
            return None
        self.batch_size = self._examples_drawn()
        return losses

    def _examples_drawn(self) -> int:
        return self.board.client.request("steps", first=2**32 - 1).integer("examples")

    def batch(self, step: int) -> Batch:
        """Returns the examples that hil_next_example() draws in a step."""
        if not isinstance(self.data, Examples):
            return None
        return drawn_batch(self.data.train, self.batch_size or 1, self.board.job.seed, step)


def drawn_batch(train: NDArray[Any], size: int, seed: int, step: int) -> NDArray[Any]:
    indices = draws.draw(draws.key(seed, draws.Stream.BATCHES, step), np.arange(size))
    return train[indices % len(train)]


def heldout_sample(heldout: NDArray[Any], count: int) -> NDArray[Any]:
    """Returns the examples that hil_heldout_example() gives."""
    return heldout[np.arange(count) * len(heldout) // count]


def noisy_weights(weights: Tensors, seed: int) -> Tensors:
    """Returns weights of the same scale, of which none is zero and no two are alike."""
    random, moved = np.random.default_rng(seed), {}
    for name, x in weights.items():
        scale = float(np.sqrt(np.mean(x * x))) or _SCALE_OF_ZEROS
        noisy = x + random.normal(0, _NOISE * scale, x.shape)
        moved[name] = noisy.astype(np.float32).astype(np.float64)
    return moved
