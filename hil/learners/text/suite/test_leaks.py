"""Runs give back all the memory that they take."""

import dataclasses

from hil.board import Board
from hil.learners.text.settings import Job
from hil.learners.text.suite.fixtures import side_job  # noqa: F401
from hil.learners.text.suite.small import SMALL_JOB, small_corpus
from hil.runner.limits import Limits


def use_everything(board: Board, job: Job) -> int:
    """Returns the bytes that are free afterwards, with the model freed."""
    for compact in (False, True):
        board.configure(dataclasses.replace(SMALL_JOB, compact=compact), data=small_corpus(81))
        board.train(2, probe=True)
        board.evaluate(windows=2)
        board.sample(length=2)
        board.weights_sha256()
    board.configure(SMALL_JOB, data=small_corpus(81))
    board.client.store("trial", checkpoint_every=1, eval_every=1, eval_windows=1)
    board.train(1)
    board.client.discard()
    for name in ("gradcheck", "kernels", "causality", "workers"):
        board.client.selftest(name)
    board.configure(dataclasses.replace(job, batch=1, context=8), data=small_corpus())
    board.train(1)
    board.release(small_corpus())
    memory = board.memory()
    return memory.internal_free + memory.psram_free


def test_runs_leak_nothing(board: Board, side_job: Job, limits: Limits) -> None:  # noqa: F811
    """The first round lets a driver allocate what it keeps; the second must take nothing more."""
    before = use_everything(board, side_job)
    limits.check("leak_bytes", before - use_everything(board, side_job))
