"""The run that a board holds: its text and its weights. Training goes on meanwhile."""

import hashlib
from dataclasses import dataclass

from hil.bench.slot import Tell
from hil.corpus import decode, encode
from hil.errors import BenchError, FirmwareError, UnavailableError, UsageError
from hil.longrun.follow import FALLBACK
from hil.protocol.client import CHUNK_BYTES, Client, Progress
from hil.protocol.refusals import training_failure
from hil.protocol.replies import Status, StoredJob
from hil.sampling import sample_tokens


@dataclass(frozen=True)
class Snapshot:
    raw: bytes
    sha256: str
    step: int
    heldout_loss: float


def holds_no_run(client: Client, status: Status) -> bool:
    """A trial that an unfinished `hil smoke` or `hil run` left behind is no run."""
    return status.job == "none" or (status.job != "unknown" and client.job().mode == "trial")


def load_run(client: Client, tell: Tell) -> StoredJob:
    status = client.status()
    if holds_no_run(client, status):
        raise UsageError("the board holds no run. Start one with `hil train`.", cause="no-job")
    if status.job == "unknown":
        raise UnavailableError(
            "the board's run is stored in a newer format than its firmware knows. It has been left "
            "untouched: flash the firmware that wrote it.",
            cause="unknown-version",
        )
    status = client.load_and_carry_on()
    if status.error == "not-finite" and status.loaded:
        tell(f"the run diverged; this is its last checkpoint, at step {status.step:,}")
    elif status.state == "failed":
        raise training_failure(status)
    if status.fallback:
        tell(f"{FALLBACK}, at step {status.resumed_step:,}")
    return client.job()


def sample_text(
    client: Client, stored: StoredJob, prompt: str, length: int, temperature: float, seed: int
) -> str:
    """With no prompt, the text follows the first symbol, which is nearly always the newline."""
    symbols = client.symbols(stored.vocab)
    start = encode(prompt, symbols) if prompt else bytes(1)
    return decode(sample_tokens(client, start, length, temperature, seed), symbols)


def snapshot(client: Client, stored: StoredJob, progress: Progress) -> Snapshot:
    """The weights of one step. The board pauses training while they are being asked for."""
    size = stored.job.params(stored.vocab) * (2 if stored.compact else 4)
    pieces, steps = [], set()
    for offset in range(0, size, CHUNK_BYTES):
        piece, step = client.weights(offset)
        pieces.append(piece)
        steps.add(step)
        if len(steps) > 1:
            break
        progress(offset + len(piece), size)
    hashed = client.hash()
    steps |= {hashed.step, client.weights(0)[1]}  # asking again holds the pause for the evaluation
    if len(steps) > 1:
        raise BenchError(
            "the transfer stalled, and training moved on. Export again.", cause="stalled"
        )
    loss = client.evaluate(stored.eval_windows).loss
    raw = b"".join(pieces)
    if hashlib.sha256(raw).hexdigest() != hashed.sha256:
        raise FirmwareError(
            "the weights that the board sent do not have the hash that it gives for them. "
            "Nothing was saved, and the run is still on the board.",
            cause="protocol",
        )
    return Snapshot(raw, hashed.sha256, hashed.step, loss)
