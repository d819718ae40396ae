"""A board that runs a generated model, seen in PyTorch's names and shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.board import Board
from hil.errors import FirmwareError
from hil.model.program import Program
from hil.oracle.comparison import Array
from hil.oracle.expectations import Key, Model
from hil.oracle.reference import Tensors
from hil.protocol.client import CHUNK_BYTES, Client
from hil.protocol.settings import Settings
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
from hil.pytorch.reference import MOMENTS, moment_name, probe_means, probe_name

_Tensors = dict[str, tuple[Tensor, Entry]]


class BoardModule:
    def __init__(self, board: Board, job: Settings, program: Program) -> None:
        """Starts the job, from the module's own weights."""
        self._board, self._job, self._program = board, job, program
        board.start(job)
        listed, entries = list_tensors(board.client), board.data.layout.entries

        def named(array: int) -> _Tensors:
            found = [(t, entries[t.name]) for t in listed if t.array == array and t.name in entries]
            return {entry.names[0]: (tensor, entry) for tensor, entry in found}

        self._weights, self._gradients = named(WEIGHTS), named(GRADIENTS)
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
        return sum(max(t.size_bytes, CHUNK_BYTES) for part in parts for t, _ in part.values())

    @property
    def initial(self) -> Model:
        """The model that the job starts from. `board.start` has checked the hash of its weights."""
        raw = self._board.data.init.raw
        weights = {
            name: _widened(entry, t.decode(raw[t.offset : t.offset + t.size_bytes]))
            for name, (t, entry) in self._weights.items()
        }
        return Model(weights, {name: np.zeros(e.shape) for name, (_, e) in self._state.items()})

    def read(self) -> Model:
        return Model(self._read(self._weights), self._read(self._state))

    def gradients(self) -> Tensors:
        return self._read(self._gradients)

    def _read(self, tensors: _Tensors) -> Tensors:
        client = self._board.client
        return {name: _widened(e, read_tensor(client, t)) for name, (t, e) in tensors.items()}

    def restore(self, step: int, model: Model) -> None:
        """Puts the board at a step of the job's schedule, with these weights and this state."""
        self._board.configure(self._job, data=None, step=step)
        for tensors, values in ((self._weights, model.weights), (self._state, model.state)):
            for name, (tensor, entry) in tensors.items():
                write_tensor(self._board.client, tensor, entry.to_board(values[name]))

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


def heldout_outputs(client: Client, program: Program, count: int) -> NDArray[np.float32]:
    """Returns the board's outputs for the held-out examples of an evaluation on `count` of them."""
    size_bytes = 4 * int(np.prod(program.output_shape))
    requests = [
        {"index": index, "count": count, "offset": offset}
        for index in range(count)
        for offset in range(0, size_bytes, CHUNK_BYTES)
    ]
    raw = b"".join(reply.data() for reply in client.request_each("outputs", requests))
    if len(raw) != count * size_bytes:
        raise FirmwareError(
            f"the board sent {len(raw):,} bytes of outputs, not {count * size_bytes:,}.",
            cause="protocol",
        )
    return program.output_from_board(np.frombuffer(raw, "<f4"))
