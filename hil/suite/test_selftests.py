"""The checks that the firmware runs on itself, on small models of its own."""

import pytest

from hil.board import Board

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
