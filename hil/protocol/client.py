"""A typed method for each command of docs/reference/protocol.md."""

import dataclasses
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence

from hil.errors import FirmwareError
from hil.protocol import replies
from hil.protocol.dataset import MAX_BYTES, Dataset
from hil.protocol.error_codes import RefusedError
from hil.protocol.exchange import Exchange, Keys
from hil.protocol.frames import Value
from hil.protocol.link import Link
from hil.protocol.replies import Reply, Status
from hil.protocol.settings import Settings, SettingSpec
from hil.protocol.timeouts import Cost, Work, hang_allowance_s
from hil.results.progress import Progress

PROTOCOL_VERSION = 1
CHUNK_BYTES = 512
_STATUS_EVERY_S = 0.5
_SELFTEST_MAC = 50_000_000
_MAX_EVAL_EXAMPLES = 1024
_MAX_WORDS = 256


class Client:
    def __init__(self, link: Link) -> None:
        self._start(Exchange(link))

    def _start(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.workers = 2  # the most that a job which this client configures may use
        self._clock = ""
        self._cost: Cost | None = None  # the cost of the job that this client configured
        self._step_us = self._longest_step_us = 0
        self._live_clock = 0, self.exchange.stopwatch()  # its last reading, and the time since

    def request(self, verb: str, **keys: Value) -> Reply:
        """Sends any command that takes no longer than a few training steps."""
        return self._ask(verb, keys, examples=4 * self._job_cost.batch)

    @property
    def rx_bytes(self) -> int:
        return self.exchange.rx_bytes

    def request_each(self, verb: str, requests: Iterable[Keys]) -> Iterator[Reply]:
        """Sends pieces of bulk data, or asks for them, as `Exchange.ask_each` describes."""
        return self.exchange.ask_each(verb, requests, *self._bulk_timeouts_s())

    def feed(self, pieces: Sequence[Keys]) -> Reply:
        """Sends each piece as a quiet `feed`, and returns the reply to `fed`."""
        return self.exchange.ask_after("feed", pieces, "fed", *self._bulk_timeouts_s())

    def _bulk_timeouts_s(self) -> tuple[float, float]:
        """Allows for a stored job's evaluation and checkpoint, as `at_step_end` does."""
        cost = self._job_cost
        return self._timeouts_s(4 * cost.batch + _MAX_EVAL_EXAMPLES // 3, cost.checkpoint_bytes)

    def read_pieces(self, array: int, start: int, end: int) -> Iterator[Reply]:
        """Yields the replies to `weights` that cover these bytes of an array."""
        offsets = range(start, end, CHUNK_BYTES)
        return self.request_each("weights", ({"array": array, "offset": at} for at in offsets))

    def write_pieces(
        self, verb: str, content: bytes, start: int = 0, **keys: Value
    ) -> Iterator[int]:
        """Sends `content` by `chunk` or `write`, and yields how many bytes have arrived so far."""
        offsets = range(0, len(content), CHUNK_BYTES)
        pieces = (
            {**keys, "offset": start + at, "data": content[at : at + CHUNK_BYTES]} for at in offsets
        )
        for at, _ in zip(offsets, self.request_each(verb, pieces), strict=True):
            yield min(at + CHUNK_BYTES, len(content))

    @property
    def _job_cost(self) -> Cost:
        """The cost of the board's current job, from which the timeouts are computed."""
        return self._cost or Cost().at_least(self._step_us)

    def _ask(
        self, verb: str, keys: dict[str, Value], *, examples: int = 0, flash_bytes: int = 0
    ) -> Reply:
        return self.exchange.ask(verb, keys, *self._timeouts_s(examples, flash_bytes))

    def _timeouts_s(self, examples: int, flash_bytes: int) -> tuple[float, float]:
        """Returns the longest silence, and the longest time in all, for this work and the step that
        may be in progress."""
        cost = self._job_cost
        work = Work(
            mac=(examples + cost.batch) * cost.example_mac + _SELFTEST_MAC,
            flash_bytes=flash_bytes,
            unbroken_mac=cost.example_mac,
        )
        return work.silence_s(self._clock), self.hang_limit_s(examples) or work.total_s(self._clock)

    def hang_limit_s(self, examples: int = _MAX_EVAL_EXAMPLES // 3) -> float | None:
        """In a run on a virtual board, returns the limit that replaces those made for silicon."""
        if not (hang_s := self.exchange.hang_s):
            return None
        return hang_s + hang_allowance_s(self._cost or Cost(), self._longest_step_us, examples)

    def at_step_end(self, verb: str, keys: dict[str, Value], examples: int = 0) -> Reply:
        """Sends a command that a stored job may answer only after an evaluation and a
        checkpoint."""
        examples += _MAX_EVAL_EXAMPLES // 3
        return self._ask(verb, keys, examples=examples, flash_bytes=self._job_cost.checkpoint_bytes)

    def hello(self, timeout_s: float | None = None) -> replies.Identity:
        if timeout_s is None:
            reply = self._ask("hello", {})
        else:
            reply = self.exchange.ask("hello", {}, timeout_s, timeout_s)
        if (version := reply.integer("protocol")) != PROTOCOL_VERSION:
            raise FirmwareError(
                f"the firmware speaks protocol {version}, and this hil speaks {PROTOCOL_VERSION}. "
                "Use the hil that came with that firmware.",
                cause="protocol",
            )
        try:
            identity = reply.into(replies.Identity)
        except FirmwareError as error:
            raise FirmwareError(
                f"{error}. If the board's firmware is of an earlier release, `hil recover` flashes "
                "this release's and keeps the board's job.",
                cause=error.cause,
            ) from None
        self._clock = identity.clock
        self.exchange.adopt(reply.into(replies.Line))
        return identity

    def memory(self) -> replies.Memory:
        return self._ask("memory", {}).into(replies.Memory)

    def status(self) -> Status:
        status = self._ask("status", {}).into(Status)
        self._step_us = status.step_us
        self._longest_step_us = max(self._longest_step_us, status.step_us)
        return status

    def settings(self) -> list[SettingSpec]:
        """Returns the settings that the firmware declares."""
        found: list[SettingSpec] = []
        while "name" in (reply := self._ask("setting", {"index": len(found)})).keys:
            name, kind = reply.text("name"), reply.text("type")
            if kind == "word":
                words = tuple(self._words(len(found)))
                found.append(SettingSpec(name, name, str, words[0], choices=words))
                continue
            read = reply.real if kind == "real" else reply.integer
            least, most, default = (read(key) for key in ("min", "max", "default"))
            if kind == "real":
                least, most, default = (float(f"{x:.6g}") for x in (least, most, default))
            found.append(SettingSpec(name, name, type(default), default, min=least, max=most))
        return found

    def _words(self, index: int) -> Iterator[str]:
        for word in range(_MAX_WORDS):
            if "word" not in (reply := self._ask("setting", {"index": index, "word": word})).keys:
                return
            yield reply.text("word")

    def metrics(self, **keys: Value) -> dict[str, float]:
        """Returns the latest value of each of the learner's own measurements."""
        reply = self._ask("metrics", keys)
        return {name: reply.real(name) for name in reply.keys if name != "boot"}

    def extremes(self) -> dict[str, tuple[float, float]]:
        """Returns the lowest and the highest value of each. A project's copy of the library may be
        one that does not keep them."""
        try:
            lowest, highest = self.metrics(take="min"), self.metrics(take="max")
        except RefusedError:
            return {}
        return {name: (value, highest[name]) for name, value in lowest.items()}

    def upload(self, data: Dataset, progress: Progress | None = None) -> None:
        """Uploads a dataset, unless the board already has it. This frees the board's model."""
        blob, (verb, keys) = data.blob, data.announcement
        if not blob:
            self.release()
            return
        if self._ask(verb, {**keys, "sha256": data.sha256}, flash_bytes=len(blob)).flag("have"):
            return
        for done in self.write_pieces("chunk", blob):
            if progress:
                progress(done, len(blob))
        self._ask("commit", {}, flash_bytes=len(blob))

    def plan(self, job: Settings, data: Dataset | None = None) -> replies.Plan:
        """Returns the memory and flash that a job needs. With `data`, no upload is needed first."""
        keys: dict[str, Value] = {**job.settings(), **(data.plan_keys if data else {})}
        return self._ask("plan", keys).into(replies.Plan)

    def configure(self, job: Settings, **more: Value) -> replies.Model:
        """Creates a model. `more` may hold `step`, `workers`, and settings that only checks use."""
        if job.cost() != self._cost:
            self._longest_step_us = 0
        self._cost, self._step_us = job.cost(), 0
        self.exchange.shrink_hint = job.shrink_hint
        if self.workers == 1:
            more["workers"] = 1
        return self._ask("configure", {**job.settings(), **more}, examples=4).into(replies.Model)

    def release(self) -> None:
        self._ask("release", {})

    def train(self, steps: int | None = None, *, probe: bool = False, count: bool = False) -> int:
        """Start training, and return the step at which it will stop."""
        keys: dict[str, Value] = {"probe": probe, "count": count}
        self.exchange.link.events.pop("done", None)
        return self._ask("train", keys | ({"steps": steps} if steps else {})).integer("until")

    def wait(self, watch: Callable[[Status], None] | None = None) -> Status:
        """Wait until the board stops working, for as long as it makes progress."""
        stopwatch, step = self.exchange.stopwatch(), -1
        while True:
            status = self.status()
            if watch:
                watch(status)
            if not status.working:
                return status
            if status.step > step:
                stopwatch, step = self.exchange.stopwatch(), status.step
            stored = status.loaded or status.state == "loading"
            more = (_MAX_EVAL_EXAMPLES // 3, self._job_cost.checkpoint_bytes) if stored else (0, 0)
            if stopwatch.read_s() > (limit_s := self._timeouts_s(*more)[1]):
                raise self.exchange.overdue(f"step {step + 1}", limit_s)
            self.await_done()

    def expect_clock_to_run(self, time_s: int) -> None:
        """Takes each reading of a live job's clock. On a virtual board, that stands still unless
        the firmware waits, and a test that waited for a time would never end."""
        if time_s != self._live_clock[0]:
            self._live_clock = time_s, self.exchange.stopwatch()
        elif (limit_s := self.hang_limit_s(0)) and self._live_clock[1].read_s() > limit_s:
            raise self.exchange.overdue("a second of its live job", limit_s)

    def await_done(self) -> None:
        """Sleep until the `done` event, but only briefly, since an event can be lost."""
        events = self.exchange.link.events
        self.exchange.wait(lambda: "done" in events, _STATUS_EVERY_S)
        events.pop("done", None)

    def stop(self) -> None:
        self._ask("stop", {})

    def steps(self, first: int) -> list[replies.StepRecord]:
        reply = self._ask("steps", {"first": first})
        rows = struct.iter_unpack("<fI", reply.data(item_bytes=8))
        return [replies.StepRecord(n, *row) for n, row in enumerate(rows, reply.integer("first"))]

    def evaluate(self, windows: int) -> replies.Evaluation:
        return self.at_step_end("eval", {"windows": windows}, windows).into(replies.Evaluation)

    def hash(self) -> replies.WeightsHash:
        return self.at_step_end("hash", {}).into(replies.WeightsHash)

    def weights(self, offset: int) -> tuple[bytes, int]:
        """Returns a chunk of the weights, and the step that it is from."""
        reply = self.at_step_end("weights", {"offset": offset})
        return reply.data(), reply.integer("step")

    def probe(self, what: str) -> list[tuple[float, ...]]:
        """Returns the four sums that fingerprint each tensor or activation."""
        rows: list[tuple[float, ...]] = []
        while True:
            reply = self._ask("probe", {"what": what, "first": len(rows)})
            page = list(struct.iter_unpack("<4f", reply.data(item_bytes=16)))
            rows += page
            if not page or reply.integer("next") != len(rows):
                return rows

    def counters(self) -> dict[str, int]:
        counters: dict[str, int] = {}
        first = 0
        while True:
            reply = self._ask("counters", {"first": first})
            counters |= {k: reply.integer(k) for k in reply.keys if k not in ("boot", "next")}
            if reply.integer("next") <= first:
                return counters
            first = reply.integer("next")

    def selftest(self, name: str, seed: int = 1) -> replies.Selftest:
        return self._ask("selftest", {"name": name, "seed": seed}).into(replies.Selftest)

    def store(self, mode: str, *, checkpoint_every: int, eval_every: int, eval_windows: int) -> int:
        """Put the configured job in flash, and return how long that took, in µs."""
        keys: dict[str, Value] = {
            "mode": mode, "checkpoint_every": checkpoint_every, "eval_every": eval_every,
            "eval_windows": eval_windows,
        }  # fmt: skip
        flash_bytes = MAX_BYTES + self._job_cost.checkpoint_bytes
        return self._ask("store", keys, flash_bytes=flash_bytes).integer("us")

    def checkpoint(self) -> replies.Checkpoint:
        return self.at_step_end("checkpoint", {}).into(replies.Checkpoint)

    def job(self) -> replies.StoredJob:
        reply = self._ask("job", {})
        return dataclasses.replace(reply.into(replies.StoredJob), keys=reply.keys)

    def load(self, *, salvage: bool = False) -> int:
        self._cost = None
        self.status()
        flash_bytes = 2 * MAX_BYTES + 2 * self._job_cost.checkpoint_bytes
        keys: dict[str, Value] = {"salvage": True} if salvage else {}
        return self._ask("load", keys, flash_bytes=flash_bytes).integer("step")

    def rewind(self) -> int:
        return self._ask("rewind", {}, flash_bytes=self._job_cost.checkpoint_bytes).integer("step")

    def load_and_resume(self) -> Status:
        """Loads the stored job, and trains again any steps that a corrupt checkpoint lost. If the
        dataset is damaged, the job is loaded without it."""
        try:
            self.load()
        except RefusedError as error:
            if error.cause != "corrupt" or not self.status().corpus_damaged:
                raise
            self.load(salvage=True)
            return self.status()
        status = self.status()
        if status.fallback and status.state == "ready" and status.step < status.steps:
            self.train()
            return self.status()
        return status

    def history(self) -> list[replies.HistoryPoint]:
        """Returns the loss history. A running board may thin it between two pages, so a point whose
        step does not rise is dropped."""
        points: list[replies.HistoryPoint] = []
        for point in self._history_pages():
            if not points or point.step > points[-1].step:
                points.append(point)
        return points

    def _history_pages(self) -> Iterator[replies.HistoryPoint]:
        first = 0
        while True:
            reply = self._ask("history", {"first": first})
            rows = list(struct.iter_unpack("<Iff", reply.data(item_bytes=12)))
            yield from (replies.HistoryPoint(*row) for row in rows)
            first += len(rows)
            if not rows or first >= min(reply.integer("total"), 2**16):
                return

    def mark_exported(self, revision: int = 0) -> None:
        """What was taught stays guarded, unless `revision` shows that all of it was read."""
        self._ask("exported", {"revision": revision} if revision else {})

    def discard(self) -> None:
        self.at_step_end("discard", {"confirm": True})
