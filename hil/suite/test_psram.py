"""The board's PSRAM keeps its data while both cores run."""

from hil.board import Board
from hil.errors import FirmwareError
from hil.protocol.error_codes import RefusedError
from hil.runner.outcomes import NotApplicable

_WORDS_A_ROUND = 3 * 32_768  # one worker reads 128 KiB, and then both do


def test_psram_keeps_its_data_with_two_cores(board: Board) -> None:
    if board.client.workers == 1:
        raise NotApplicable
    with board.outside_heap_budgets():
        try:
            reply = board.client.request("psram_test")
        except RefusedError as error:
            if error.cause in ("no-memory", "unknown-command"):
                raise NotApplicable from None
            raise
    if wrong := reply.integer("wrong"):
        raise FirmwareError(
            f"{wrong:,} of {reply.integer('words'):,} words came back wrong from PSRAM while both "
            "cores ran. This board shows Espressif's erratum CACHE-126, or its PSRAM is faulty. "
            "Use another board, or give --workers 1 to `hil smoke` and `hil train`.",
            cause="psram-erratum",
        )
    words, rounds = reply.integer("words"), reply.integer("rounds")
    assert words == rounds * _WORDS_A_ROUND > 0, f"it read {words:,} words in {rounds} rounds"
