"""A board that runs a generated model, seen in PyTorch's names and shapes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.board import Board
from hil.errors import FirmwareError
from hil.model.int8.log import LOG_TENSOR, log_capacity
from hil.model.program import Program
from hil.oracle.comparison import Array
from hil.oracle.expectations import Key, Model
from hil.oracle.reference import Tensors
from hil.protocol.client import CHUNK_BYTES, Client
from hil.protocol.state_dict import Entry
from hil.protocol.tensors import (
    GRADIENTS,
    STATE,
    WEIGHTS,
    Tensor,
    list_tensors,
    read_tensor,
    write_tensor,
)
from hil.pytorch.int8 import Roundings, StoredModel
from hil.pytorch.optimizers import MOMENTS
from hil.pytorch.reference import moment_name, probe_means, probe_name
from hil.pytorch.settings import TrainingSettings

_Tensors = dict[str, tuple[Tensor, Entry]]


class BoardModule:
    def __init__(self, board: Board, job: TrainingSettings, program: Program) -> None:
        """Starts the job, from the module's own weights."""
        self._board, self._job, self._program = board, job, program
        size = log_capacity(program, job.batch, training=True)
        self._logging = {"rounding_log_bytes": size} if size else {}
        board.start(job, **self._logging)
        listed, entries = list_tensors(board.client), board.data.layout.entries

        def named(array: int) -> _Tensors:
            found = [(t, entries[t.name]) for t in listed if t.array == array and t.name in entries]
            return {entry.names[0]: (tensor, entry) for tensor, entry in found}

        self._weights, self._gradients = named(WEIGHTS), named(GRADIENTS)
        self._log = next((each for each in listed if each.name == LOG_TENSOR), None)
        moments = MOMENTS[program.options.optimizer][: program.options.moments]
        kept = [
            (moment_name(name, moment), entry)
            for name, (_, entry) in self._gradients.items()
            for moment in moments
        ]
        state = [tensor for tensor in listed if tensor.array == STATE]
        if len(state) != len(kept):
            raise FirmwareError(
                f"the optimizer declares {len(state)} tensors of state, and PyTorch's keeps "
                f"{len(kept)}.",
                cause="layout",
            )
        self._state = {name: (t, entry) for (name, entry), t in zip(kept, state, strict=True)}

    @property
    def step_bytes(self) -> int:
        """About how much crosses the serial line to compare one step in mid-run."""
        parts = (self._weights, self._state) * 2 + (self._gradients,)
        sizes = [max(t.size_bytes, CHUNK_BYTES) for part in parts for t, _ in part.values()]
        return sum(sizes) + sum(self._logging.values())

    @property
    def initial(self) -> StoredModel:
        """The model that the job starts from. `board.start` has checked the hash of its weights."""
        raw = self._board.data.init.raw
        stored = {
            name: t.decode(raw[t.offset : t.offset + t.size_bytes])
            for name, (t, _) in self._weights.items()
        }
        return self._model(
            stored, {name: np.zeros(e.shape) for name, (_, e) in self._state.items()}
        )

    def read(self) -> StoredModel:
        stored = {
            name: read_tensor(self._board.client, t) for name, (t, _) in self._weights.items()
        }
        return self._model(stored, self._read(self._state))

    def storable(self, model: Model) -> StoredModel:
        """Rounds the weights to what the board can hold."""
        stored = {name: e.to_board(model.weights[name]) for name, (_, e) in self._weights.items()}
        return self._model(stored, model.state)

    def _model(self, stored: dict[str, NDArray[Any]], state: Tensors) -> StoredModel:
        entries = {name: entry for name, (_, entry) in self._weights.items()}
        return StoredModel(
            {name: _widened(entry, stored[name]) for name, entry in entries.items()},
            state,
            {name: e.unpacked(stored[name]) for name, e in entries.items() if e.is_quantized},
        )

    def roundings(self, model: StoredModel, evaluated: int | None = None) -> Roundings:
        """Returns how the board rounded in its last step, or in evaluating so many examples."""
        if self._log is None:
            return Roundings(model.quantized)
        size = log_capacity(self._program, evaluated, training=False) if evaluated else None
        used = replace(self._log, shape=(min(size, *self._log.shape),)) if size else self._log
        return Roundings(model.quantized, read_tensor(self._board.client, used))

    def gradients(self) -> Tensors:
        return self._read(self._gradients)

    def _read(self, tensors: _Tensors) -> Tensors:
        client = self._board.client
        return {name: _widened(e, read_tensor(client, t)) for name, (t, e) in tensors.items()}

    def restore(self, step: int, model: StoredModel) -> None:
        """Puts the board at a step of the job's schedule, with these weights and this state."""
        self._board.configure(self._job, data=None, step=step, **self._logging)
        for name, (tensor, entry) in self._weights.items():
            kept = model.quantized.get(name)
            values = kept.to_bytes() if kept else entry.to_board(model.weights[name])
            write_tensor(self._board.client, tensor, values)
        for name, (tensor, entry) in self._state.items():
            write_tensor(self._board.client, tensor, entry.moments_to_board(model.state[name]))

    def probes(self) -> dict[Key, Array]:
        """Returns the probe of each layer's output in the last step."""
        rows = self._board.client.probe("activation") if self._program.probes else []
        return {
            ("activation", probe_name(name)): probe_means(*sums)
            for (name, _), sums in zip(self._program.probes, rows, strict=False)
            if sums[3] > 0 and not sums[2] < 0
        }


def _widened(entry: Entry, values: NDArray[Any]) -> Array:
    return entry.from_board(values).astype(np.float64)


def heldout_outputs(
    client: Client, program: Program, count: int, only: int | None = None
) -> NDArray[np.float32]:
    """Returns the board's outputs for the held-out examples of an evaluation on `count` of them, or
    `only` for the one with that index."""
    size_bytes = 4 * int(np.prod(program.output_shape))
    indices = range(count) if only is None else [only]
    requests = [
        {"index": index, "count": count, "offset": offset}
        for index in indices
        for offset in range(0, size_bytes, CHUNK_BYTES)
    ]
    raw = b"".join(reply.data() for reply in client.request_each("outputs", requests))
    if len(raw) != len(indices) * size_bytes:
        raise FirmwareError(
            f"the board sent {len(raw):,} bytes of outputs, not {len(indices) * size_bytes:,}.",
            cause="protocol",
        )
    return program.output_from_board(np.frombuffer(raw, "<f4").reshape(len(indices), -1))
