"""The job fits, its gradients are right, it learns under full load, and it survives a reset."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from hil.board import Board, Training
from hil.checks import forecast
from hil.checks.budgets import Effort
from hil.checks.learning import learning
from hil.lockstep import check_job
from hil.longrun.start import store
from hil.protocol.replies import Evaluation, Memory
from hil.report.model import Measurement
from hil.runner.limits import Limits
from hil.runner.run import Run
from hil.suite.test_identity import test_the_fast_kernels_passed_their_check_at_boot  # noqa: F401

TRIAL_STEPS = 36
_STEPS_AFTER_RESET = 2


@dataclass(frozen=True)
class Trial:
    training: Training
    before: Evaluation
    after: Evaluation
    memory: Memory
    costs: forecast.Costs


def test_the_job_fits_in_memory_and_in_flash(board: Board) -> None:
    board.configure()
    needed, there = board.client.plan(board.job).flash_needed, board.identity.store_bytes
    assert needed <= there, (
        f"the job does not fit: its corpus and two checkpoints need {needed:,} bytes of flash, "
        f"and there are {there:,}. Lower --width, or use --compact."
    )


def test_the_gradients_are_right(board: Board, record: Callable[..., None]) -> None:
    findings = check_job(board)
    record(tensor_errors=findings.errors)
    if findings.failure:
        pytest.fail(findings.failure, pytrace=False)


@pytest.fixture(scope="module")
def trial(session_board: Board, hil_run: Run, effort: Effort) -> Trial:
    """The first steps of the real schedule, stored as the real run would be."""
    board, client, job = session_board, session_board.client, session_board.job
    windows = min(effort.eval_windows, 6 * job.batch)  # two steps' worth
    board.configure()
    # A short interval would fill the trial with checkpoints, and one is enough to time.
    chosen = hil_run.assignment.order.checkpoint_every
    store(client, job, board.corpus, "trial", chosen and job.steps)
    before = client.evaluate(windows)
    training = board.train(min(TRIAL_STEPS, max(1, job.steps - _STEPS_AFTER_RESET)))
    hil_run.record(losses=training.losses, step_us=training.step_us)
    after = client.evaluate(windows)
    saved = client.checkpoint()
    every = chosen or client.status().checkpoint_every
    costs = forecast.Costs(training.step_us, after.us / after.windows, saved.us, every)
    return Trial(training, before, after, board.memory(), costs)


def test_it_trains_under_full_load(trial: Trial, board: Board, record: Callable[..., None]) -> None:
    """A brownout, a crash or a loss that is not finite ends the trial itself."""
    assert trial.memory.intact, "training wrote past the end of a buffer"
    eta_s = round(forecast.duration_s(board.job, board.corpus, trial.costs), 3)
    record(measurements=[Measurement(name="eta_s", value=eta_s, unit="s", passed=True)])
    if warning := forecast.overfit_warning(board.job, board.corpus):
        record(warnings=[warning])


@pytest.mark.parametrize("name", ["first_loss_offset", "loss_rise", "loss_drop"])
def test_it_learns_without_diverging(trial: Trial, board: Board, limits: Limits, name: str) -> None:
    limits.check(name, getattr(learning(trial.training.losses, board.corpus.vocab), name))


def test_the_heldout_loss_falls(trial: Trial, limits: Limits) -> None:
    limits.check("heldout_drop", trial.before.loss - trial.after.loss)


def test_a_checkpoint_survives_a_reset(trial: Trial, board: Board) -> None:
    saved_at = len(trial.training.losses)
    board.resume()  # it is still loaded: this keeps `board` from seeding a new model
    end = min(board.job.steps, saved_at + _STEPS_AFTER_RESET)
    board.train(end - saved_at)
    unbroken = board.weights_sha256()
    board.reboot()
    resumed_at = board.resume()
    assert resumed_at >= saved_at, f"the board resumed at step {resumed_at}, not {saved_at}"
    board.train(end - resumed_at)
    assert board.weights_sha256() == unbroken, "the run did not continue as it would have unbroken"
    board.client.discard()


@pytest.mark.usefixtures("trial")
@pytest.mark.parametrize(
    "name", ["internal_free_min", "psram_free_min", "stack0_free_min", "stack1_free_min"]
)
def test_it_leaves_headroom(board: Board, limits: Limits, name: str) -> None:
    limits.check(name, getattr(board.memory(), name))
