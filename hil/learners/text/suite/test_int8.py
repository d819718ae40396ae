"""Small models' steps in int8, bit for bit, and a stored job's lifecycle. A job in floats gets
these only on the virtual board."""

import hashlib
import random

import numpy as np
import pytest

from hil.board import Board
from hil.learners.text import int8_trials, lockstep
from hil.learners.text.reference.models import model_of
from hil.learners.text.settings import Job
from hil.learners.text.suite import job_specs
from hil.learners.text.trials import noise_corpus
from hil.procedures import lifecycle
from hil.procedures.job_fixture import JobFixture, StoreOptions
from hil.protocol.state import write_state
from hil.suite.fixtures import Judge
from hil.suite.virtual import OnVirtual


@pytest.fixture(autouse=True)
def _in_int8_or_on_virtual(session_board: Board, on_virtual: OnVirtual) -> None:
    if not session_board.job.in_int8:
        on_virtual("the int8 recipes")


def test_odd_int8_shapes_match_the_reference(board: Board, judge: Judge) -> None:
    for trial in int8_trials.shape_trials(board.job.seed):
        judge(lockstep.check_trials(board, [trial]))


def test_deep_int8_models_match_the_reference(board: Board, judge: Judge) -> None:
    # The first trial to fail identifies the setting.
    for trial in int8_trials.deep_trials(board.job.seed):
        judge(lockstep.check_trials(board, [trial]))


def test_large_int8_models_match_the_reference(
    board: Board, judge: Judge, on_virtual: OnVirtual
) -> None:
    on_virtual("large int8 models")
    with board.outside_heap_budgets():
        judge(lockstep.check_trials(board, int8_trials.large_trials()))


def test_large_int8_weights_can_be_written(board: Board, on_virtual: OnVirtual) -> None:
    client = on_virtual("large int8 models").client
    job = Job(recipe="fast", width=16, ffn=4200, context=2, batch=1)
    board.configure(job, data=noise_corpus(11, 407))
    weights = random.Random(job.seed).randbytes(model_of(job, 11).array_bytes[0])
    weights = np.frombuffer(weights, "<i2").clip(-32_000, 32_000).astype("<i2").tobytes()
    write_state(client, (weights,))
    assert board.weights_sha256() == hashlib.sha256(weights).hexdigest(), (
        f"{len(weights):,} bytes of int8 weights were written, and others are read back"
    )
    board.release(noise_corpus(11, 407))


def test_saturated_integers_match_the_reference(board: Board, judge: Judge) -> None:
    judge(lockstep.check_trials(board, int8_trials.saturated_trials()))


def test_an_int8_run_lives_its_whole_life(job_fixture: JobFixture, seed: int) -> None:
    job = job_fixture.board.job
    spec = job_specs.in_int8(seed, 11, job.recipe if job.in_int8 else "best")
    lifecycle.run_whole(job_fixture, spec, StoreOptions("attached", 2, eval_every=5))


def test_an_int8_run_that_diverges_is_stopped(board: Board) -> None:
    """Its integers saturate, and never overflow, so the firmware must judge the loss itself."""
    job = Job(recipe="fast", width=32, ffn=2, context=4, batch=2, lr=1e30)
    board.configure(job, data=noise_corpus(11, 407))
    board.client.train(5)
    status = board.client.wait()
    board.release(noise_corpus(11, 407))
    assert (status.state, status.error) == ("failed", "not-finite"), (
        f"a run that was made to diverge went on to step {status.step}, with loss {status.loss}"
    )
