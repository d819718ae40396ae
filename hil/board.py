"""A board as a test sees it: the `board` fixture."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from hil.bench.session import Session
from hil.errors import FirmwareError, UsageError
from hil.learner import BaseLearner, Learner
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, Examples
from hil.protocol.deployment import (
    current_weights,
    rehearsal_data,
    require_teachable,
    store_finished,
)
from hil.protocol.error_codes import RefusedError, training_failure
from hil.protocol.frames import Value
from hil.protocol.replies import Identity, Memory, Model, StepRecord
from hil.protocol.settings import Settings
from hil.protocol.state import write_init
from hil.protocol.teaching import Lesson, Teacher, Teaching
from hil.results.job_mark import TEST_JOB_MARK

_STEPS_PER_PAGE = 64  # the most that one `steps` reply holds


@dataclass(frozen=True)
class Training:
    losses: tuple[float, ...]
    step_us: tuple[int, ...]


class Board:
    """Methods that need a model configure the run's own job, if the test has not configured one."""

    def __init__(
        self,
        session: Session,
        job: Settings,
        data: Dataset,
        log: Callable[[str], None],
        learner: BaseLearner | None = None,
    ) -> None:
        self.learner: Any = learner or Learner()
        self.job: Any = job  # an instance of the learner's own Settings
        self.data: Any = data  # the learner's dataset
        self.session = session
        self._log = log
        self._configured = False
        self._configured_job = job
        self._deployed = False  # whether `deploy` has left a job in flash
        self._before_reboot: Memory | None = None

    @property
    def name(self) -> str:
        return self.session.name

    @property
    def identity(self) -> Identity:
        return self.session.identity

    @property
    def client(self) -> Client:
        return self.session.client

    def configure(
        self, job: Settings | None = None, *, data: Dataset | None = None, **more: Value
    ) -> Model:
        """Seed a new model. `more` holds further keys of the `configure` command."""
        self.release(data)
        self._configured_job = job or self.job
        model = self.client.configure(self._configured_job, **more)
        self._configured = True
        return model

    def start(self, job: Settings | None = None, **more: Value) -> Model:
        """Begins a job, by default the run's own: seeded, or with the weights of --init."""
        model = self.configure(job, data=None, **more)
        if init := self.learner.init(self.data):
            write_init(self.client, init, lambda n, of: self._log(f"wrote {n:,} of {of:,} bytes"))
        return model

    def release(self, data: Dataset | None = None) -> None:
        """Free the model, leaving the board with the run's data, or with `data`."""
        if self._deployed:
            self.client.discard()
        self._configured = self._deployed = False
        try:
            self.client.upload(data or self.data)
        except RefusedError as error:
            if error.cause != "busy":
                raise
            self.stop()  # a test left it training
            self.client.upload(data or self.data)

    def stop(self) -> None:
        """End training, if there is any."""
        self.client.stop()
        self.client.wait()

    def forget_model(self) -> None:
        """The next method that needs a model will seed a new one."""
        self._configured = False

    def forget_run(self) -> None:
        """The board was restarted to run every test again."""
        self._configured, self._before_reboot = False, None

    def _need_model(self) -> None:
        if not self._configured:
            self.start()

    def train(
        self, steps: int | None = None, *, probe: bool = False, count: bool = False
    ) -> Training:
        """Train for `steps`, or to the end of the schedule, and return every step's figures."""
        self._need_model()
        status = self.client.status()
        step = status.step
        if steps is not None and not 0 <= steps <= status.steps - step:
            raise ValueError(
                f"cannot train {steps} steps from step {step} of a {status.steps}-step schedule. "
                "Configure a job with more steps."
            )
        until = status.steps if steps is None else step + steps
        records: list[StepRecord] = []
        while step < until:
            count_now = min(_STEPS_PER_PAGE, until - step)
            self.client.train(count_now, probe=probe, count=count)
            records += self._finish(step, step + count_now, range(status.step, until))
            step += count_now
        return Training(tuple(r.loss for r in records), tuple(r.us for r in records))

    def _finish(self, start: int, end: int, whole: range) -> list[StepRecord]:
        self.client.await_done()  # most runs are over by then, which saves a request
        status = self.client.wait(
            lambda now: self._log(f"trained {now.step - whole.start} of {len(whole)} steps")
        )
        if status.state == "failed":
            raise training_failure(status)
        records = self.client.steps(start + 1)
        if status.step != end or [r.step for r in records] != list(range(start + 1, end + 1)):
            raise FirmwareError(
                f"asked to train from step {start} to {end}, the board stopped at {status.step} "
                f"and reported {len(records)} steps",
                cause="protocol",
            )
        return records

    def evaluate(self, windows: int = 128) -> float:
        """The mean loss over at most `windows` held-out examples."""
        self._need_model()
        return self.client.evaluate(windows).loss

    def sample(
        self, prompt: str = "", length: int = 64, temperature: float = 0.8, seed: int = 1
    ) -> str:
        if not hasattr(self.learner, "sample"):
            raise UsageError(f"{self.learner.name} generates no text, so it has no board.sample().")
        self._need_model()
        return str(self.learner.sample(self.client, prompt, length, temperature, seed))

    def measurements(self) -> dict[str, float]:
        """Returns the latest value of each figure that the firmware has given to hil_report()."""
        self._need_model()
        return self.client.metrics()

    def predict(self, inputs: Any) -> NDArray[Any]:
        """Returns the model's outputs for an array of inputs, or for the held-out examples of an
        Examples."""
        teacher = self._teacher()
        if isinstance(inputs, Examples):
            inputs = teacher.signature.rows(inputs.heldout)["x"]
        outputs = teacher.predict_all(teacher.signature.input_rows(inputs))
        shaped: NDArray[Any] = self.learner.outputs_from_board(outputs, self.data)
        return shaped

    def deploy(self, rehearse: int | None = None) -> Teacher:
        """Stores the model as `hil deploy --rehearse N` would, until another model is started."""
        require_teachable(self.identity)
        teacher, job, weights = Teacher(self.client), self.job, self.learner.init(self.data)
        if self._configured:
            job, weights = self._configured_job, current_weights(self.client)
        kept = rehearsal_data(self.data, teacher.signature, self.identity, rehearse)
        store_finished(self.client, job, kept, weights, mode="trial", eval_every=TEST_JOB_MARK)
        self._configured = self._deployed = True
        self._configured_job = job
        return teacher

    def teach(self, examples: Any, steps: int | None = None, **lesson: Any) -> Teaching:
        """Adds examples and gives a lesson, after deploying the model if need be. Give a pair
        (x, y), rows as `load` returns them, or an Examples. `lesson` holds fields of Lesson."""
        teacher = self._teacher()
        rows = teacher.signature.rows(
            examples.train if isinstance(examples, Examples) else examples
        )
        if not self._deployed:
            self.deploy()
        for row in rows:
            teacher.add(row.tobytes())
        if steps != 0:
            teacher.start_lesson(Lesson(steps, **lesson))
        ended = teacher.wait()
        if steps != 0 and ended.state == "failed" and (failure := ended.failure()):
            raise failure
        return ended

    def _teacher(self) -> Teacher:
        require_teachable(self.identity)
        self._need_model()
        return Teacher(self.client)

    def weights_sha256(self) -> str:
        self._need_model()
        return self.client.hash().sha256

    def memory(self) -> Memory:
        """Returns the memory figures. Low-water marks and `intact` cover the run, across
        reboots."""
        now, before = self.client.memory(), self._before_reboot
        if before is None:
            return now
        lows = [field.name for field in dataclasses.fields(now) if field.name.endswith("_min")]
        merged = {name: min(getattr(now, name), getattr(before, name)) for name in lows}
        return dataclasses.replace(now, **merged, intact=now.intact and before.intact)

    def note_memory(self) -> None:
        """Keeps the low-water marks, which a restart is about to clear."""
        self._before_reboot = self.memory()

    def reboot(self) -> None:
        """Restart the firmware. Any other reboot fails the test."""
        self.note_memory()
        self._configured &= self._deployed  # A deployed model is loaded at boot.
        self.session.reboot()

    @contextlib.contextmanager
    def outside_heap_budgets(self) -> Iterator[None]:
        """Excludes work that fills the heaps on purpose from the budgets, by rebooting after it."""
        before = self.memory()
        yield
        after, this_boot = self.memory(), self.client.memory()
        marks = {name: getattr(before, name) for name in ("internal_free_min", "psram_free_min")}
        if any(getattr(this_boot, name) < mark for name, mark in marks.items()):
            self.reboot()
        self._before_reboot = dataclasses.replace(after, **marks)
