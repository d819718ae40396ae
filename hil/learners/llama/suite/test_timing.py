"""Measures tokens per second, which do not depend on the values of the weights."""

import math

import pytest

from hil.board import Board
from hil.learners.llama.image import PRECISIONS
from hil.learners.llama.suite.figures import check_speed
from hil.learners.llama.suite.models import STORIES_260K, Shelf
from hil.learners.llama.suite.plan import Plan
from hil.results.kinds import BoardKind
from hil.runner.run import Run
from hil.suite.virtual import OnVirtual

_TOKENS = 256


@pytest.mark.parametrize("precision", PRECISIONS)
def test_speed(shelf: Shelf, board: Board, hil_run: Run, precision: str) -> None:
    _, _, generator = shelf.put(STORIES_260K, precision)
    counted = precision == "int8" and BoardKind.named(board.identity.kind).counts_instructions
    generator.start("", _TOKENS, 0, endless=True, count=counted)
    new = generator.finish()
    assert len(new.tokens) == _TOKENS, f"asked for {_TOKENS} tokens, it gave {len(new.tokens)}"
    assert new.us > 0, "the board's clock stood still"
    check_speed(hil_run, f"{precision}_tokens_per_s", new.tokens_per_s)
    if counted:
        projected = _TOKENS / generator.counts().project().total_s
        check_speed(hil_run, "projected_tokens_per_s", projected, "exact")


def test_loading_and_generating_yield_often(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("counting yields")
    virtual.restart(weak_flash=True)
    _, layout, generator = shelf.put(STORIES_260K, "float32")
    virtual.impose()
    generator.reload(memory="psram")
    virtual.client.memory()
    first, *_, last = virtual.chip.calls()
    feeds = last.watchdog_feeds - first.watchdog_feeds
    tiles = sum(math.ceil(rows / 64) for rows in Plan(layout, cache_in_psram=True).heights)
    assert feeds >= tiles + layout.image_bytes(0) // 65536, (
        f"it yielded only {feeds} times while it loaded a model. It should after each 64 KiB that "
        "it checks, and each tile that it copies."
    )
    generator.start("", _TOKENS, 0, endless=True, count=True)
    virtual.impose()
    virtual.client.memory()
    generator.finish()
    virtual.client.memory()
    first, *_, last = virtual.chip.calls()
    feeds = last.watchdog_feeds - first.watchdog_feeds
    # It yields after each token, and every 2 million cycles, which is under four of these tokens.
    assert feeds >= _TOKENS + _TOKENS // 4, (
        f"it yielded only {feeds} times in {_TOKENS} tokens, so a large model would starve the "
        "watchdog"
    )
