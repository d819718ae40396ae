"""A typed method for each of the app's commands, which docs/reference/protocol.md lists."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hil.checks.projection import Counts
from hil.errors import FirmwareError, UsageError
from hil.learners.llama.model import Array
from hil.learners.llama.vocabulary import unknown_characters
from hil.protocol.client import CHUNK_BYTES, Client
from hil.protocol.error_codes import RefusedError
from hil.protocol.frames import Value
from hil.protocol.replies import Reply
from hil.protocol.timeouts import Work

MAX_PROMPT_BYTES = 4096
# The timeouts allow for one token of the largest model, or for checking and loading it.
_WORK = Work(mac=150_000_000, unbroken_mac=10_000_000)
_IMAGE_PROBLEMS = {
    "absent": "the board holds no model",
    "newer": "the board's model is in a newer format than its firmware knows",
    "damaged": "the model in the board's flash is damaged",
    "unmapped": "the firmware cannot map its `store` partition",
}


class NoModelError(UsageError):
    def __init__(self, state: str) -> None:
        self.trouble = _IMAGE_PROBLEMS.get(state, state)
        super().__init__(f"{self.trouble}. Give --model FILE.", cause="no-model")


@dataclass(frozen=True)
class Held:
    """Describes the board's model, and how many of its bytes are in each memory."""

    sha256: str
    architecture: str
    precision: str
    vocab: int
    context: int
    internal_bytes: int
    psram_bytes: int
    flash_bytes: int


@dataclass(frozen=True)
class Continuation:
    """The text generated after a prompt. `us` includes only the prompt's last token."""

    tokens: tuple[int, ...] = ()
    text: bytes = b""
    state: str = "more"  # or why it stopped: "length", "end" or "context"
    prompt_us: int = 0
    us: int = 0

    @property
    def tokens_per_s(self) -> float:
        return 1e6 * len(self.tokens) / max(self.us, 1)

    def followed_by(self, more: "Continuation") -> "Continuation":
        tokens, text = self.tokens + more.tokens, self.text + more.text
        return Continuation(tokens, text, more.state, more.prompt_us, more.us)


class Generator:
    def __init__(self, client: Client, clock: str) -> None:
        self.client, self._clock = client, clock
        self._tokens_left: float = math.inf
        self._replies_left: int | None = None  # until the next token is due

    def held(self) -> Held:
        return self._held("model", {})

    def reload(self, *, memory: str = "internal", workers: int = 2, plain: bool = False) -> Held:
        """Loads the model again. `memory` is the fastest memory that its weights may use."""
        return self._held("reload", {"memory": memory, "workers": workers, "plain": plain})

    def start(
        self,
        prompt: str,
        length: int,
        temperature: float,
        seed: int = 1,
        *,
        endless: bool = False,
        count: bool = False,
    ) -> int:
        """Returns the prompt's length in tokens. An `endless` text ignores the end token."""
        keys: dict[str, Value] = {
            "length": length, "temperature": float(temperature), "seed": seed,
            "endless": endless, "count": count,
        }  # fmt: skip
        self._tokens_left, self._replies_left = length, None
        reply = self._send_prompt(prompt, keys)
        if reply.text("prompt") == "too-long":
            raise prompt_too_long(reply.integer("tokens"), self.held().context)
        if reply.text("prompt") != "taken":
            # The vocabulary is only on the board, which does not say what it lacked.
            raise unknown_characters(
                c
                for c in sorted(set(prompt))
                if self._send_prompt(c, keys).text("prompt") != "taken"
            )
        return reply.integer("tokens")

    def advance(self, most: int | None = None) -> Continuation:
        """Generates for about a tenth of a second, which may yield no token yet."""
        reply = self._ask("next", {"most": most} if most else {})
        if reply.text("state") == "not-finite":
            raise FirmwareError(
                "the model's logits overflowed, or are NaN. Its weights may be from a run that "
                "diverged.",
                cause="not-finite",
            )
        more = Continuation(
            _tokens(reply.data("tokens", item_bytes=2)), reply.data("text"), reply.text("state"),
            reply.integer("prompt_us"), reply.integer("us"),
        )  # fmt: skip
        self._check_progress(more)
        return more

    def finish(self, watch: Callable[[bytes], None] = lambda _: None) -> Continuation:
        whole = Continuation()
        while whole.state == "more":
            whole = whole.followed_by(more := self.advance())
            watch(more.text)
        return whole

    def finish_with_logits(self) -> tuple[Continuation, Array]:
        """Finishes the text, and returns for each new token the logits that it was sampled from."""
        whole, rows = Continuation(), []
        while whole.state == "more":
            whole = whole.followed_by(more := self.advance(most=1))
            if more.tokens:
                rows.append(self.logits())
        return whole, np.array(rows)

    def logits(self) -> Array:
        """Returns the logits that the newest token was sampled from."""
        return np.frombuffer(self._pages("logits", 4), "<f4")

    def tokens(self) -> tuple[int, ...]:
        """Returns the model's input tokens. Right after `start`, those are the prompt's."""
        return _tokens(self._pages("tokens", 2))

    def counts(self) -> Counts:
        """Returns the counters of a text started with `count`. They cover the same work as `us`."""
        return Counts.from_counters(self.client.counters())

    def _check_progress(self, more: Continuation) -> None:
        """Raises if the text would never end. Each `next` feeds the model at least one token."""
        self._tokens_left -= len(more.tokens)
        if more.tokens or more.state != "more":
            self._replies_left = None
        elif self._replies_left is None:
            self._replies_left = self._ask("tokens", {"first": 0}).integer("total")
        else:
            self._replies_left -= 1
        if self._tokens_left < 0:
            raise FirmwareError("the board gave more tokens than were asked for.", cause="protocol")
        if self._replies_left == 0:
            raise FirmwareError(
                "hang: the board has had time for its whole text, and gives no new token.",
                cause="hang",
            )

    def _send_prompt(self, prompt: str, keys: dict[str, Value]) -> Reply:
        data = prompt.encode()
        for offset in range(0, len(data), CHUNK_BYTES):
            self._ask("prompt", {"offset": offset, "data": data[offset : offset + CHUNK_BYTES]})
        return self._ask("generate", {"prompt_bytes": len(data), **keys})

    def _held(self, verb: str, keys: dict[str, Value]) -> Held:
        try:
            reply = self._ask(verb, keys)
        except RefusedError as error:
            if error.cause != "no-memory":
                raise
            needed, free = (error.reply.integer(key) for key in ("needed", "free"))
            place = "PSRAM" if error.reply.text("heap") == "psram" else "internal RAM"
            raise FirmwareError(
                f"the model does not fit: it needs {needed:,} more bytes of {place} in one piece, "
                f"and {free:,} are free in all. Give a smaller --context.",
                cause="no-memory",
            ) from None
        if reply.text("image") != "sound":
            raise NoModelError(reply.text("image"))
        return reply.into(Held)

    def _pages(self, verb: str, item_bytes: int) -> bytes:
        data = b""
        while True:
            reply = self._ask(verb, {"first": len(data) // item_bytes})
            data += (page := reply.data(item_bytes=item_bytes))
            if not page or len(data) >= item_bytes * reply.integer("total"):
                return data

    def _ask(self, verb: str, keys: dict[str, Value]) -> Reply:
        timeouts = _WORK.silence_s(self._clock), _WORK.total_s(self._clock)
        return self.client.exchange.ask(verb, keys, *timeouts)


def prompt_too_long(tokens: int, context: int) -> UsageError:
    return UsageError(
        f"the prompt is {tokens:,} tokens, and the model's context holds {context:,}. Shorten it."
    )


def _tokens(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 2}H", data)
