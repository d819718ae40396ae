"""The checks that the firmware runs on itself."""

import pytest

from hil.board import Board
from hil.checks.trials import noise_corpus
from hil.job import Job
from hil.protocol.refusals import RefusedError

MEANINGS = {
    "gradcheck": "a gradient differs from the slope of the loss",
    "kernels": "a fast kernel differs from the plain one",
    "causality": "a token changed an earlier prediction, or failed to change a later one",
    "workers": "one worker and two gave different bits",
}
# The board states its own limits. These keep a broken or loosened check from passing.
LOOSEST = {"gradcheck": 0.05, "kernels": 0, "causality": 0, "workers": 0}
FEWEST_CASES = 16


@pytest.mark.parametrize("name", MEANINGS)
def test_selftest(board: Board, name: str) -> None:
    result = board.client.selftest(name, board.job.seed)
    limit = min(result.limit, LOOSEST[name])
    if not (result.passed and result.worst <= limit):
        pytest.fail(
            f"{MEANINGS[name]}, at {result.where}: {result.worst:.3g}, where the limit is "
            f"{limit:.3g}. To repeat it, type `selftest name={name} seed={board.job.seed}`.",
            pytrace=False,
        )
    assert result.cases >= FEWEST_CASES, f"the {name} self-test made only {result.cases} checks"


@pytest.mark.parametrize("compact", [False, True], ids=["float32", "bfloat16"])
def test_a_run_that_diverges_is_stopped(board: Board, compact: bool) -> None:
    """At this rate, the second step's products overflow."""
    corpus = noise_corpus(11, 407)
    board.configure(Job(width=4, context=2, batch=1, lr=1e30, compact=compact), corpus=corpus)
    board.client.train(5)
    status = board.client.wait()
    board.release(corpus)
    assert (status.state, status.error) == ("failed", "not-finite"), (
        f"a run that was made to diverge went on to step {status.step}, with loss {status.loss}"
    )


def test_a_model_that_cannot_fit_is_refused(board: Board) -> None:
    try:
        board.configure(Job(width=4096, context=2), corpus=noise_corpus(11, 407))
    except RefusedError as refusal:
        if refusal.cause != "no-memory":
            raise
        needed, free = refusal.reply.integer("needed"), refusal.reply.integer("free")
        assert needed > free, f"the refusal says that {needed:,} bytes do not fit in {free:,}"
    else:
        pytest.fail("the board accepted a model of 200 million parameters")
