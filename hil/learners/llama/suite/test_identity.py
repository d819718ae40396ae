"""The app is the one that was built, and its fast kernels are sound."""

from collections.abc import Iterator

import pytest

from hil.board import Board
from hil.checks.known_answers import (
    LIBRARY_CASES,
    LIBRARY_KERNELS,
    ROW_CASES,
    ROW_KERNELS,
    SEED,
    check_checksums,
)
from hil.errors import FirmwareError
from hil.learners.llama.verbs import Generator, NoModelError
from hil.procedures.job_fixture import require
from hil.results.kinds import BoardKind
from hil.suite.test_identity import (  # noqa: F401
    test_the_board_is_the_kind_that_the_build_is_for,
    test_the_fast_kernels_passed_their_check_at_boot,
)


@pytest.fixture
def _room(board: Board) -> Iterator[None]:
    """Keeps the board's model in flash, or a self-test would eat into the heap's headroom."""
    generator = Generator(board.client, board.identity.clock)
    try:
        generator.reload(memory="flash")
    except (NoModelError, FirmwareError) as error:
        if error.cause not in ("no-model", "no-memory"):
            raise
        yield
    else:
        yield
        generator.reload()


@pytest.mark.usefixtures("_room")
def test_the_fast_kernels_pass_on_other_numbers(board: Board) -> None:
    result = board.client.selftest("kernels", (board.job.seed + 1) % 2**32)
    assert result.passed, f"the fast kernel {result.where} differs from the plain one"
    assert result.cases > result.limit == 0, f"the self-test is too lax to fail: {result}"


@pytest.mark.usefixtures("_room")
def test_the_kernels_give_the_known_answers(board: Board) -> None:
    before = board.client.memory().internal_free
    for name, answers, cases in (
        ("library", LIBRARY_KERNELS, LIBRARY_CASES),
        ("kernels", ROW_KERNELS, ROW_CASES),
    ):
        reply = board.client.request("selftest", name=name, seed=SEED)
        assert reply.flag("passed"), f"the self-test of the kernels fails in {reply.text('where')}"
        assert reply.integer("cases") == cases, (
            f"the self-test makes {reply.text('cases')} checks, not {cases}"
        )
        require(check_checksums(reply.data("checksums", item_bytes=8), answers))
    if board.identity.kind == BoardKind.VIRTUAL:  # A chip's drivers may allocate meanwhile.
        leaked = before - board.client.memory().internal_free
        assert not leaked, f"the self-tests leak {leaked:,} bytes"
