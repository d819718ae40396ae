"""Moves a model's state between the host and a board, as arrays of bytes."""

from hil.errors import FirmwareError
from hil.protocol.client import Client
from hil.protocol.dataset import Init, InitialWeights
from hil.results.progress import Progress

State = tuple[bytes, ...]

ARRAYS = 4


def read_array(client: Client, array: int) -> bytes:
    first = client.request("weights", array=array, offset=0)
    raw = first.data()
    if "total" in first.keys:
        rest = client.read_pieces(array, len(raw), first.integer("total"))
        return raw + b"".join(reply.data() for reply in rest)
    while raw and (piece := client.request("weights", array=array, offset=len(raw)).data()):
        raw += piece
    return raw


def read_state(client: Client) -> State:
    return tuple(read_array(client, array) for array in range(ARRAYS))


def write_state(client: Client, state: State, progress: Progress | None = None) -> None:
    """Writes each array. One that `state` omits or leaves empty stays as it is on the board."""
    done, total = 0, sum(map(len, state))
    for array, content in enumerate(state):
        for written in client.write_pieces("write", content, array=array):
            if progress:
                progress(done + written, total)
        done += len(content)


def write_init(client: Client, weights: InitialWeights, progress: Progress | None = None) -> Init:
    """Overwrites the weights of a newly configured model, and verifies their hash."""
    init = weights.laid_out(client)
    write_state(client, (init.raw,), progress)
    if client.hash().sha256 != init.sha256:
        raise FirmwareError(
            f"the board does not hold the weights of {init.name} that were written to it. Look at "
            "the firmware's `write`.",
            cause="protocol",
        )
    return init
