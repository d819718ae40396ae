"""A stored job carries on after a reset as if nothing had happened."""

import dataclasses

import pytest

from hil.board import Board
from hil.suite.small import SMALL_JOB, small_corpus


def test_a_checkpoint_continues_bit_for_bit(board: Board) -> None:
    job, corpus = dataclasses.replace(SMALL_JOB, compact=board.job.compact), small_corpus()
    board.configure(job, corpus=corpus)
    board.train()
    unbroken = board.weights_sha256()

    board.configure(job, corpus=corpus)
    board.client.store("trial", checkpoint_every=3, eval_every=4, eval_windows=2)
    board.train(10)  # three checkpoints, so that a slot is used twice
    board.reboot()
    resumed_at = board.resume(corpus)
    board.train()
    resumed, status = board.weights_sha256(), board.client.status()
    board.client.discard()

    if resumed_at != 9 or status.fallback:
        pytest.fail(f"the board went back to step {resumed_at}, not its checkpoint at step 9")
    assert resumed == unbroken, (
        "a run resumed from a checkpoint ended with other weights than an unbroken one: "
        "the checkpoint does not hold all of the state"
    )
    assert status.job == "finished", f"the job ran to its end, and is stored as {status.job}"
