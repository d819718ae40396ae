"""Measures tokens per second, which do not depend on the values of the weights."""

import pytest

from hil.board import Board
from hil.learners.llama.image import PRECISIONS
from hil.learners.llama.suite.figures import check_speed
from hil.learners.llama.suite.models import STORIES_260K, Shelf
from hil.learners.text.suite.test_work import FIRST_TALLY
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


def test_a_text_yields_often_and_flushes_seldom(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("counting yields and flushes")
    virtual.restart(weak_flash=True)
    generator = shelf.put(STORIES_260K, "float32")[2]
    generator.reload(memory="psram")
    generator.start("", _TOKENS, 0, endless=True, count=True)
    virtual.impose()
    virtual.client.memory()
    generator.finish()
    virtual.client.memory()
    first, *_, last = virtual.chip.calls()
    feeds = last.watchdog_feeds - first.watchdog_feeds
    flushes = virtual.client.request("counters", first=FIRST_TALLY).integer("flushes")
    # It yields after each token, and every 2 million cycles, which is under four of these tokens.
    assert feeds >= _TOKENS + _TOKENS // 4, (
        f"it yielded only {feeds} times in {_TOKENS} tokens, so a large model would starve the "
        "watchdog"
    )
    assert 0 < flushes <= _TOKENS * (STORIES_260K.layers + 1), (
        f"it flushed the cache {flushes} times in {_TOKENS} tokens. Once for each layer and once "
        "for the classifier is enough, and more makes a chip slower."
    )
