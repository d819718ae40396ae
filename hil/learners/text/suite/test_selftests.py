"""The checks that the firmware runs on itself."""

import numpy as np
import pytest

from hil.board import Board
from hil.checks import known_answers
from hil.learners.text.reference import network
from hil.learners.text.reference.tensors import Array, Shape, starting_weights
from hil.learners.text.settings import Job
from hil.oracle import draws
from hil.procedures.job_fixture import require
from hil.suite.virtual import OnVirtual

MEANINGS = {
    "kernels": "the fast kernel `{where}` differs from the plain one",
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
    "causality": 11 * 11,  # for each token, each position
    "workers": 3 * (2 + 2 * 2 * (16 + 1)),  # for each precision: two losses, then arrays and guards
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


def test_the_gradient_check_tries_the_slopes_that_it_should(
    board: Board, on_virtual: OnVirtual
) -> None:
    client = on_virtual("the strength of the gradient check").client
    reply = client.request("selftest", name="gradcheck", seed=known_answers.SEED)
    board.forget_model()
    (found,) = np.frombuffer(reply.data("checksums", item_bytes=8), "<i4")[1::2]
    slopes = _relative_slopes(known_answers.SEED)
    sizes = (1 + np.abs(slopes)).astype("f4").view("i4") - np.float32(1).view("i4")
    assert abs(found - np.sign(slopes) @ sizes) <= known_answers.SUM_TOLERANCE, (
        "the gradient check does not find the reference's slopes. Its model, its tokens or its "
        "directions have changed, or the backward pass is wrong."
    )


def _relative_slopes(seed: int) -> Array:
    """Returns each slope that selftest_gradients.c tries, over the length of its gradient."""
    shape = Shape.of(Job(width=14, context=7, custom_ffn=21), 11)
    words = draws.draw(
        draws.key(seed, draws.Stream.SELFTESTS, 0), np.arange(8 + CASES["gradcheck"])
    )
    windows, keys = (words[None, :8] % 11).astype(int), words[8:].reshape(-1, 3)
    weights = starting_weights(shape, seed, "stressed", compact=False)
    # Each ReLU's kink goes in the middle of the widest gap between its inputs.
    inputs = np.sort(network.forward(weights, shape, windows[:, :-1]).relu_inputs[0][0], axis=0)
    gaps, units = np.diff(inputs, axis=0).argmax(axis=0), np.arange(shape.ffn)
    weights["b1"] = weights["b1"] - (inputs[gaps, units] + inputs[gaps + 1, units]) / 2
    gradients = network.loss_and_gradient(weights, shape, windows)[1].values()
    return np.array([
        np.where(draws.draw(key, np.arange(g.size)) & 1, 1, -1) @ g.ravel()
        / np.hypot(np.linalg.norm(g), 0.02)
        for g, three in zip(gradients, keys, strict=True) for key in three
    ])  # fmt: skip
