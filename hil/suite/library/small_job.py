"""A job for the checks that any learner with a model can take."""

from collections.abc import Mapping
from dataclasses import dataclass

import pytest

from hil.board import Board
from hil.learner import StreamLearner
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset
from hil.protocol.frames import Value
from hil.protocol.replies import Reply
from hil.protocol.settings import MAX_STEPS
from hil.results.job_mark import TEST_JOB_MARK
from hil.runner.outcomes import NotApplicable

_WEEK_S = 604_800


@dataclass(frozen=True)
class SmallJob:
    settings: Mapping[str, Value]  # the learner's own
    data: Dataset | None = None  # None for a sensor learner, whose job is endless

    @property
    def is_endless(self) -> bool:
        return self.data is None

    @property
    def keys(self) -> dict[str, Value]:
        """The keys of `configure`. None of the library's own has its default."""
        return {**self.settings, "seed": 2**32 - 1, "steps": MAX_STEPS, "workers": 1}

    @property
    def options(self) -> dict[str, Value]:
        """What `job` says of how it was stored."""
        mode, eval_every = ("endless", 0) if self.is_endless else ("trial", 70_001)
        return {
            "mode": mode, "checkpoint_every": _WEEK_S, "eval_every": eval_every,
            "eval_windows": TEST_JOB_MARK,
        }  # fmt: skip

    @property
    def store_command(self) -> str:
        if self.is_endless:
            return f"deploy time_s=2000000000 checkpoint_s={_WEEK_S} eval_windows={TEST_JOB_MARK}"
        return " ".join(["store", *(f"{key}={value!s}" for key, value in self.options.items())])

    def configure(self, client: Client, **changes: Value) -> Reply:
        if self.data:
            client.upload(self.data)
        return client.request("configure", **self.keys | changes)


@pytest.fixture
def small_job(board: Board) -> SmallJob:
    """A learner that trains has a fixture of its own, in a file that replaces the tests' file."""
    learner = board.learner
    if not isinstance(learner, StreamLearner):
        raise NotApplicable
    keys = learner.live_settings(learner.example_settings, lambda _: None).settings()
    return SmallJob({key: value for key, value in keys.items() if key != "seed"})
