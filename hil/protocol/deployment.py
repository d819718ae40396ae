"""Stores given weights as a finished job, which the board loads at boot and can be taught."""

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, Examples, Init, InitialWeights, NoData
from hil.protocol.replies import Identity
from hil.protocol.settings import Settings
from hil.protocol.signature import Signature
from hil.protocol.state import read_array, write_init
from hil.results.progress import Progress

HELDOUT_EXAMPLES = 128  # the most that a lesson is judged on
_MAX_REHEARSAL_BYTES = 2 << 20
_REHEARSAL_BYTES_WITHOUT_PSRAM = 48 << 10
_SHARE_OF_STORE = 6  # so that most of the partition is left for what is taught


def rehearsal_data(
    data: Dataset, signature: Signature, identity: Identity, count: int | None = None
) -> Dataset:
    """Returns the part of a dataset that a deployed board keeps, so that lessons do not forget it.
    It has `count` examples, or as many as fit, and a third of them are held out."""
    if count is None:
        memory_bytes = (
            _MAX_REHEARSAL_BYTES if identity.psram_bytes else _REHEARSAL_BYTES_WITHOUT_PSRAM
        )
        count = (
            min(memory_bytes, identity.store_bytes // _SHARE_OF_STORE) // signature.example_bytes
        )
    if count == 0 or not isinstance(data, Examples):
        return NoData()
    heldout = _balanced(data.heldout, signature, min(max(1, count // 3), HELDOUT_EXAMPLES))
    train = _balanced(data.train, signature, max(1, count - len(heldout)))
    return Examples(train, heldout, data.name)


def _balanced(examples: NDArray[np.void], signature: Signature, count: int) -> NDArray[np.void]:
    """Takes a random example of each class in turn."""
    shuffled = np.random.default_rng(0).permutation(len(examples))
    classes = signature.classes_of(signature.rows(examples))[shuffled]
    turns = np.empty(len(examples), np.int64)
    for each in np.unique(classes):
        turns[classes == each] = np.arange(np.count_nonzero(classes == each))
    return examples[np.sort(shuffled[np.argsort(turns, kind="stable")[:count]])]


def require_teachable(identity: Identity) -> None:
    if not identity.outputs:
        raise UsageError(
            f"the board's firmware, {identity.learner}, cannot predict or be taught. Give its "
            "hil_learner `predict` and `signature`, as docs/teaching.md shows."
        )


def current_weights(client: Client) -> Init:
    return Init("the board's model", read_array(client, 0))


def store_finished(
    client: Client,
    job: Settings,
    data: Dataset,
    weights: InitialWeights | None,
    *,
    mode: str = "detached",
    eval_every: int = 0,
    progress: Progress | None = None,
) -> None:
    """With no `weights`, the model is stored untrained."""
    client.upload(data, progress)
    client.configure(job, step=job.steps, no_dataset=not data.blob)
    write_init(client, weights or current_weights(client), progress)
    client.store(mode, checkpoint_every=0, eval_every=eval_every, eval_windows=HELDOUT_EXAMPLES)
    client.mark_exported()  # The host has these weights, so nothing needs a guard yet.
