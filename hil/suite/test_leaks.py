"""Runs give back all the memory that they take."""

import dataclasses

from hil.board import Board
from hil.job import Job
from hil.runner.limits import Limits
from hil.suite.small import SMALL_JOB, small_corpus


def free_bytes(board: Board) -> int:
    board.release()
    memory = board.memory()
    return memory.internal_free + memory.psram_free


def use_everything(board: Board, job: Job) -> None:
    for compact in (False, True):
        board.configure(dataclasses.replace(SMALL_JOB, compact=compact), corpus=small_corpus())
        board.train(2, probe=True)
        board.evaluate(windows=2)
        board.sample(length=2)
        board.weights_sha256()
    board.client.selftest("workers")
    board.configure(dataclasses.replace(job, batch=1))
    board.train(1)


def test_runs_leak_nothing(board: Board, side_job: Job, limits: Limits) -> None:
    """The first round lets a driver allocate what it keeps; the second must take nothing more."""
    use_everything(board, side_job)
    before = free_bytes(board)
    use_everything(board, side_job)
    limits.check("leak_bytes", before - free_bytes(board))
