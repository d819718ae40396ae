"""The fixture of the checks that only the virtual board runs."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from hil.bench.installation import store_of
from hil.bench.virtual_target import VirtualTarget
from hil.board import Board
from hil.checks.budgets import Effort
from hil.errors import HilError
from hil.procedures.virtual_board import VirtualBoard
from hil.results.kinds import BoardKind
from hil.runner.outcomes import NotApplicable, left_to_virtual
from hil.runner.run import Run
from hil.virtual.serve import ServedChip

OnVirtual = Callable[[str], VirtualBoard]


def virtual_flash(run: Run, board: Board) -> Path | None:
    """Returns the file that holds the flash, if this is a virtual board of either kind."""
    target = dataclasses.replace(run.assignment.request.boards, board=board.name).target()
    return target.flash if isinstance(target, VirtualTarget) else None


@pytest.fixture
def on_virtual(board: Board, effort: Effort, hil_run: Run) -> Iterator[OnVirtual]:
    """Given what the test checks, returns the virtual board. On any other board it ends the test,
    and the verdict names what was left out."""
    opened: list[VirtualBoard] = []

    def open_board(name: str) -> VirtualBoard:
        chip, is_host = board.session.claimed, board.identity.kind == BoardKind.VIRTUAL
        flash = virtual_flash(hil_run, board) if is_host and effort.slow_checks else None
        if not (flash and isinstance(chip, ServedChip)):
            raise NotApplicable(name, left_to_virtual(name).reason)
        if chip.status().fault or board.client.exchange.link.baud.offered:
            reason = "it sets its own conditions; leave out --fault, --paced and HIL_VIRTUAL_BAUD"
            raise NotApplicable(name, reason)
        store = store_of(hil_run.assignment.build)
        opened.append(VirtualBoard(board, chip, flash, store.offset if store else 0))
        return opened[-1]

    yield open_board
    for virtual in opened:
        with contextlib.suppress(*[HilError] * bool(hil_run.fatal)):
            virtual.restore()
