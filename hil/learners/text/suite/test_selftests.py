"""The checks that the firmware runs on itself."""

import pytest

from hil.board import Board
from hil.checks import known_answers
from hil.procedures.job_fixture import require

MEANINGS = {
    "kernels": "the fast kernel `{where}` differs from the plain one in {worst:.0f} of its outputs",
    "causality": "a token changed an earlier prediction, or failed to change a later one ({where})",
    "workers": "one worker and two gave different bits in {where}",
    "gradcheck": (
        "a gradient differs from the slope of the loss. It is worst in {where}, by {worst:.3g} "
        "where {limit:.3g} is allowed, but may begin elsewhere: the lock-step check says where"
    ),
}
# The board states its own limits. These keep a broken or loosened check from passing.
LOOSEST = {"gradcheck": 0.05, "kernels": 0, "causality": 0, "workers": 0}
CASES = {
    "gradcheck": 16 * 3,  # tensors, and directions in each
    "kernels": known_answers.LIBRARY_CASES,
    "causality": 11 + sum(range(11 + 1)),  # for each token: the past, and each later position
    "workers": 3 * (2 + 2 * (16 + 1)),  # for each precision: two losses, then tensors and guards
}
_LEAST_GRADIENT_ERROR = 1e-5  # Finite differences in float32 are never as good as this.
_SELFTEST_FAULTS = {
    "guards": "overwrote a guard word",
    "no_memory": "found no memory to run in",
    "control": "cannot tell two different models apart",
}


@pytest.mark.parametrize("name", MEANINGS)
def test_selftest(board: Board, name: str) -> None:
    result = board.client.selftest(name, board.job.seed)
    limit = min(result.limit, LOOSEST[name])
    if not (result.passed and result.worst <= limit):
        what = MEANINGS[name].format(where=result.where, worst=result.worst, limit=limit)
        if result.where in _SELFTEST_FAULTS:
            what = f"the {name} self-test {_SELFTEST_FAULTS[result.where]}"
        repeat = f"To repeat it, type `selftest name={name} seed={board.job.seed}`."
        pytest.fail(f"{what}. {repeat}", pytrace=False)
    assert result.cases == CASES[name], (
        f"the {name} self-test made {result.cases} checks, and should make {CASES[name]}"
    )
    assert name != "gradcheck" or result.worst > _LEAST_GRADIENT_ERROR, (
        f"the gradient check finds an error of only {result.worst:.2g}, so it measures nothing"
    )


def test_the_selftest_of_the_kernels_gives_the_known_answers(board: Board) -> None:
    reply = board.client.request("selftest", name="kernels", seed=known_answers.SEED)
    checksums = reply.data("checksums", item_bytes=8)
    require(known_answers.check_checksums(checksums, known_answers.LIBRARY_KERNELS))
