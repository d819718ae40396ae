"""Counting a learner's steps on the xtensa board, and timing its first step on silicon."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from hil.board import Board
from hil.checks.eta import eval_every
from hil.checks.instruction_budgets import Ceilings
from hil.checks.profile import CountedStep, Overheads, Profile
from hil.checks.projection import Counts
from hil.errors import FirmwareError, UsageError
from hil.procedures.replay import Replay
from hil.procedures.signals import example_signal
from hil.protocol.error_codes import RefusedError
from hil.protocol.frames import Value
from hil.protocol.state import read_state, write_state
from hil.results.progress import Log

OpenBoard = Callable[[], AbstractContextManager[Board]]

_MAX_SECONDS_TO_MID_RUN = 600  # of the chip's time, which a virtual board does in some seconds


@dataclass
class Profiler:
    """Counts a learner that trains in steps. A built-in learner's package may have a `profile`
    module with a subclass of the same name."""

    learner: Any
    given: Mapping[str, Any]  # the options on the command line
    job: Any
    data: Any
    mid_run: int | None  # the steps to train before the second step that is counted
    log: Log

    def __post_init__(self) -> None:
        if self.mid_run and not self.learner.trains:
            raise UsageError(f"{self.learner.name} has no run of steps. Leave out --mid-run.")
        if self.mid_run and self.mid_run >= self.job.steps:
            raise UsageError(
                f"--mid-run {self.mid_run}: give fewer than the run's {self.job.steps:,} steps."
            )

    def ceilings(self) -> Ceilings | None:
        """Returns the job's instruction budgets, if it has any."""
        return None

    def step_mac(self) -> int:
        return 0

    def count(self, board: Board, quick_board: OpenBoard) -> Profile:
        """`quick_board` opens a virtual board, which trains to mid-run faster than `board` can."""
        self.log("counting the first step")
        params = self.learner.count_params(self.data, board.start().params)
        first = self.count_step(board, 1)
        later = self._count_mid_run(board, quick_board, first)
        self.log("counting an evaluation and a checkpoint")
        return Profile(
            self.job.steps, first, None, later, self._count_overheads(board), {"params": params},
        )  # fmt: skip

    def time(self, board: Board) -> Counts:
        """Times the first step on silicon: twice, since the first also fetches code from flash."""
        for _ in range(2):
            board.start()
            (us,) = board.train(1, count=True).step_us
        if _has_meter(board):
            return self._named(Counts.from_counters(board.client.counters()))
        return Counts.from_clock(us)

    def count_step(self, board: Board, number: int) -> CountedStep:
        if not _has_meter(board):
            clock = _CycleClock(board)
            (us,) = board.train(1, count=True).step_us
            return CountedStep(number, 0, clock.counts(us))
        board.train(1, count=True)
        counters = board.client.counters()
        counts = self._named(Counts.from_counters(counters))
        return CountedStep(number, self.step_mac(), counts, bool(counters.get("spills")))

    def _named(self, counts: Counts) -> Counts:
        """A layer that is called like one of the other rows is told apart by a suffix."""
        names = self.learner.layer_names(self.data) if self.learner.trains else {}
        taken = {*counts.layers, "total"} - names.keys()
        names = {account: name + " (layer)" * (name in taken) for account, name in names.items()}
        layers = {names.get(account, account): cost for account, cost in counts.layers.items()}
        return Counts(layers, counts.phases)

    def steps_to_mid_run(self, first: CountedStep) -> int:
        step_s = max(first.counts.project().total_s, 0.001)
        return int(min(self.job.steps // 2, _MAX_SECONDS_TO_MID_RUN / step_s))

    def _count_mid_run(
        self, board: Board, quick_board: OpenBoard, first: CountedStep
    ) -> CountedStep | None:
        steps = self.steps_to_mid_run(first) if self.mid_run is None else self.mid_run
        if not steps:
            return None
        with quick_board() as quick:
            self.log(f"training {steps:,} steps on a virtual board, to count one from mid-run")
            quick.start()
            try:
                quick.train(steps)
            except FirmwareError as failure:
                if failure.cause != "not-finite":
                    raise
                self.log("this job diverges before mid-run, so only its first step is counted.")
                return None
            state, weights_sha256 = read_state(quick.client), quick.weights_sha256()
        self.log(f"counting step {steps + 1:,}")
        board.configure(step=steps)
        write_state(board.client, state)
        if board.weights_sha256() != weights_sha256:
            raise FirmwareError(
                "the weights from mid-run changed as they were written to the board. If --build is "
                "of other source than ./firmware, give --mid-run 0.",
                cause="protocol",
            )
        return self.count_step(board, steps + 1)

    def _count_overheads(self, board: Board) -> Overheads | None:
        client, job = board.client, self.job
        board.release()
        spec = self.learner.job_spec(client, job, self.data)
        start_us = client.request("configure", **job.settings()).integer("us")
        wanted = min(spec.eval_examples, spec.heldout or spec.eval_examples)
        keys: dict[str, Value] = {"windows": min(wanted, spec.batch or wanted), "count": True}
        clock = None if _has_meter(board) else _CycleClock(board)
        reply = client.at_step_end("eval", keys, wanted)
        us = reply.integer("us")
        evaluation = clock.counts(us) if clock else Counts.from_counters(client.counters())
        scale = wanted / max(1, reply.integer("windows")) if spec.heldout else 1
        try:
            start_us += client.store("trial", checkpoint_every=0, eval_every=0, eval_windows=1)
        except RefusedError as error:
            if error.cause != "no-flash":
                raise
            return None
        checkpoint_us = client.checkpoint().us
        checkpoint_bytes = client.plan(job).checkpoint_bytes
        client.discard()
        every = eval_every(spec, job.steps)
        return Overheads(start_us, checkpoint_us, checkpoint_bytes, evaluation, scale, every)


class StreamProfiler(Profiler):
    """Counts a sensor learner over its example signal. A step ends with each score."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {**self.learner.example_settings, **self.given}
        self.job = self.learner.live_settings(given, lambda _: None)

    def count(self, board: Board, quick_board: OpenBoard) -> Profile:
        clock = _CycleClock(board)
        self.log("counting the example signal")
        steps, us, signal_s = self._play(board)
        signal_s /= steps
        plan = board.client.plan(self.job)
        step = CountedStep(1, 0, clock.counts(us).mean_of(steps))
        percent = 100 * step.counts.project().total_s / signal_s
        note = f"That is {percent:.3g}% of the {signal_s:.4g} s of signal that a step covers."
        facts = {"params": plan.params, "signal_s_per_step": signal_s, "busy_percent": percent}
        return Profile(0, step, facts=facts, notes=(note,))

    def time(self, board: Board) -> Counts:
        steps, us, _ = self._play(board)
        return Counts.from_clock(us / steps)

    def _play(self, board: Board) -> tuple[int, float, float]:
        """Returns the number of steps, their microseconds of work, and the seconds of signal."""
        replay = Replay(board.client, self.job.settings())
        signal = example_signal(self.learner, self.job, self.data, replay.plan, self.log)
        played = replay.play_all([signal])
        if not (steps := len(played.scores)):
            raise UsageError(
                "the learner gave no score for its example signal, so there is no step to count. "
                "Make the signal longer, or call hil_emit()."
            )
        return steps, played.work_us, replay.plan.seconds(signal)


def _has_meter(board: Board) -> bool:
    """Returns whether the firmware counts its own layers, and so has the command `counters`."""
    try:
        board.client.request("counters", first=0)
    except RefusedError as error:
        return error.cause != "unknown-command"
    return True


class _CycleClock:
    """Counts a learner that has no meter, on the xtensa board, from now on."""

    def __init__(self, board: Board) -> None:
        self._client = board.client
        self._start = self._client.request("stalls")

    def counts(self, us: float) -> Counts:
        """Returns the cost of the work since, which took `us` on the board's clock."""
        now = self._client.request("stalls")
        fills, writebacks = (
            (now.integer(key) - self._start.integer(key)) % 2**32
            for key in ("psram_fills", "psram_writebacks")
        )
        return Counts.from_clock(us, fills, writebacks)
