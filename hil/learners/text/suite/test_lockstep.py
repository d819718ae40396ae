"""The board computes what the reference model does. docs/checks.md explains each failure."""

from collections.abc import Callable
from dataclasses import replace

from hil.board import Board
from hil.learners.text import lockstep, trials
from hil.learners.text.comparison import LOSS_TOLERANCE, nats_error
from hil.learners.text.settings import Job
from hil.learners.text.suite.fixtures import short_run  # noqa: F401
from hil.suite.fixtures import Judge, ShortRun
from hil.suite.virtual import OnVirtual


def test_odd_shapes_match_the_reference(board: Board, judge: Judge) -> None:
    judge(lockstep.check_trials(board, trials.shape_trials(board.job.seed)))


def test_deep_models_match_the_reference(board: Board, judge: Judge) -> None:
    # The first trial to fail identifies the setting.
    for trial in trials.deep_trials(board.job.seed):
        judge(lockstep.check_trials(board, [trial]))


def test_indices_past_16_bits_match_the_reference(
    board: Board, judge: Judge, on_virtual: OnVirtual
) -> None:
    """Each trial has over 65,535 attention weights, or as many elements in one tensor."""
    on_virtual("large models")
    long = Job(width=4, heads=2, context=190, batch=1, dropout=0.1, seed=3)
    wide = Job(width=64, context=2, batch=1, seed=3)
    trial = trials.Trial("large", trials.noise_corpus(11, 2570), long, 5, tiny=False, replay=False)
    large = [
        trial,
        replace(trial, job=replace(long, recipe="fast", width=8, heads=4)),
        replace(trial, job=replace(wide, compact=True), ffn=1100),
    ]
    with board.outside_heap_budgets():
        judge(lockstep.check_trials(board, large))


def test_saturated_softmaxes_match_the_reference(board: Board, judge: Judge) -> None:
    judge(lockstep.check_trials(board, trials.saturated_trials()))


def test_many_steps_match_the_reference(board: Board, judge: Judge) -> None:
    judge(lockstep.check_many_steps(board))


def test_the_job_matches_the_reference(board: Board, judge: Judge) -> None:
    judge(lockstep.check_job(board))


def test_the_run_starts_at_the_reference_loss(
    board: Board,
    short_run: ShortRun,  # noqa: F811
    record: Callable[..., None],
) -> None:
    """In floats, later losses are only shown, since one flipped ReLU makes correct runs diverge."""
    expected = lockstep.reference_losses(board.job, board.data, len(short_run.losses))
    record(reference_losses=expected)
    for step, (ours, theirs) in enumerate(zip(short_run.losses, expected, strict=False)):
        which = f"loss at step {step}" if step else "first loss"
        assert (step > 0 and not board.job.in_int8) or nats_error(theirs, ours) <= LOSS_TOLERANCE, (
            f"the job's {which} is {ours:.6f}; the reference has {theirs:.6f}"
        )
