"""The commands with which a host teaches a board's model, and asks it for predictions."""

import collections
import math
import struct
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import BenchError, FirmwareError
from hil.protocol.client import CHUNK_BYTES, Client
from hil.protocol.error_codes import describe_failure
from hil.protocol.frames import Value
from hil.protocol.replies import Reply
from hil.protocol.signature import Rows, Signature
from hil.protocol.state_dict import StateDictLayout
from hil.results.progress import Progress

_HELDOUT_GROUP = 1 << 31
_STALL_S = 300  # a step, with an evaluation of both held-out sets, must end within this


@dataclass(frozen=True)
class Lesson:
    """What `hil_lesson` holds. None takes the firmware's default."""

    steps: int | None = None
    lr: float | None = None
    patience: int | None = None
    max_drop: float | None = None


@dataclass(frozen=True)
class Teaching:
    """The reply to `teaching`. The fields from `state` on are those of the latest lesson."""

    readable: bool
    examples: int
    heldout_examples: int
    new_examples: int
    capacity: int
    lessons: int
    revision: int
    state: str  # none, running, kept, rejected or failed
    error: str
    step: int
    steps: int
    train_loss: float
    best_step: int = 0
    saved_bytes: int = 0
    us: int = 0
    deployed_score: float = math.nan  # the deployed model's, on the job's held-out examples
    job_score: float = math.nan  # the lesson's, on the same examples
    taught_score: float = math.nan  # the best, on the taught held-out examples

    def failure(self) -> FirmwareError | None:
        """Returns why the latest lesson was not kept."""
        kept = "The board keeps the weights from before it"
        drop = "If the new examples are wrong, drop them with `hil teach --forget new`"
        if self.state == "failed":
            why, advice = describe_failure(self.error), f" {drop}." * (self.error == "not-finite")
            return FirmwareError(
                f"the lesson stopped after step {self.step}: {why}. {kept}.{advice}",
                cause=self.error,
            )
        if self.state != "rejected":
            return None
        scores = []
        if not math.isnan(self.job_score):
            scores.append(
                f"it scores {self.job_score:.1f} on the job's held-out examples, where the "
                f"deployed model scores {self.deployed_score:.1f}"
            )
        if not math.isnan(self.taught_score):
            scores.append(f"it had to reach {self.taught_score:.1f} on the taught held-out ones")
        return FirmwareError(
            f"the lesson was rejected: {', and '.join(scores)}. {kept}. {drop}. Otherwise "
            "lower the learning rate, or raise --max-drop.",
            cause="rejected",
        )


@dataclass(frozen=True)
class Receipt:
    number: int
    dropped_number: int  # the example that a full store dropped for it, or 0
    dropped_class: int


@dataclass(frozen=True, order=True)
class StoredExample:
    number: int  # from 1, in the order in which they were added
    class_number: int
    heldout: bool


class Teacher:
    """The teaching commands of firmware whose learner has `predict`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.signature = client.request("teaching").into(Signature)

    @cached_property
    def model(self) -> StateDictLayout | None:
        """What the firmware says of its model, if that was generated from PyTorch."""
        return StateDictLayout.of_firmware(self._client)

    def checked(self, examples: Any) -> Rows:
        """Takes one part of an Examples, and refuses it unless the board's model takes it all."""
        if not len(examples):
            return np.empty(0, self.signature.dtype)
        if self.model and examples.dtype.names == ("x", "y"):
            return self.signature.model_rows(examples, self.model)
        return self.signature.rows(examples)

    def progress(self) -> Teaching:
        return self._client.request("teaching").into(Teaching)

    def _send(self, verb: str, content: bytes, **keys: Value) -> Reply:
        """Each piece waits for its reply, since the last one must not run twice."""
        keys["bytes"] = len(content)
        return [
            self._client.at_step_end(
                verb, {**keys, "offset": at, "data": content[at:][:CHUNK_BYTES]}
            )
            for at in range(0, len(content), CHUNK_BYTES)
        ][-1]

    def predict(self, one_input: bytes) -> NDArray[np.float32]:
        raw = page = self._send("predict", one_input).data(item_bytes=4)
        while page and len(raw) < 4 * self.signature.outputs:
            page = self._client.at_step_end("prediction", {"first": len(raw) // 4}).data(
                item_bytes=4
            )
            raw += page
        return np.frombuffer(raw, "<f4")

    def predict_all(
        self, inputs: NDArray[Any], progress: Progress = lambda _done, _total: None
    ) -> NDArray[np.float32]:
        outputs = np.empty((len(inputs), self.signature.outputs), np.float32)
        for index, row in enumerate(inputs):
            outputs[index] = self.predict(row.tobytes())
            progress(index + 1, len(inputs))
        return outputs

    def add(self, example: bytes, *, heldout: bool = False) -> Receipt:
        return self._send("teach", example, heldout=int(heldout)).into(Receipt)

    def start_lesson(self, lesson: Lesson) -> None:
        keys = {name: value for name, value in asdict(lesson).items() if value is not None}
        self._client.at_step_end("lesson", keys)

    def wait(self, watch: Callable[[Teaching], None] = lambda _: None) -> Teaching:
        """Waits until no lesson is running, for as long as it makes progress."""
        exchange = self._client.exchange
        stopwatch, reached = exchange.stopwatch(), (0, 0)
        while (now := self.progress()).state == "running":
            watch(now)
            if (now.step, now.saved_bytes) != reached:
                stopwatch, reached = exchange.stopwatch(), (now.step, now.saved_bytes)
            if stopwatch.read_s() > (limit_s := self._client.hang_limit_s() or _STALL_S):
                raise exchange.overdue(f"step {now.step + 1} of the lesson", limit_s)
            self._client.await_done()
        return now

    def forget(self, what: int | str) -> None:
        """Forgets a class, the "new" examples, the "lessons", or "all" that was taught."""
        self._client.at_step_end("forget", {"class" if isinstance(what, int) else "what": what})

    def stored(self) -> list[StoredExample]:
        """Lists the examples in the store, oldest first."""
        found: list[StoredExample] = []
        while page := self._client.request("examples", first=len(found)).data(item_bytes=8):
            found += (
                StoredExample(number, group % _HELDOUT_GROUP, group >= _HELDOUT_GROUP)
                for number, group in struct.iter_unpack("<II", page)
            )
        return sorted(found)

    def class_counts(self) -> dict[int, int]:
        """Returns the number of training examples of each class that has any."""
        counts = collections.Counter(e.class_number for e in self.stored() if not e.heldout)
        return dict(sorted(counts.items()))

    def read(self, examples: list[StoredExample]) -> Rows:
        offsets = range(0, self.signature.example_bytes, CHUNK_BYTES)
        requests = ({"number": e.number, "offset": at} for e in examples for at in offsets)
        raw = b"".join(reply.data() for reply in self._client.request_each("example", requests))
        return np.frombuffer(raw, self.signature.dtype)

    def require_revision(self, revision: int) -> None:
        if self.progress().revision != revision:
            raise BenchError(
                "the board was taught while it was being read. Export again.", cause="stalled"
            )
