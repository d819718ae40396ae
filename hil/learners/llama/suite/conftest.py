import contextlib

import pytest

from hil.board import Board
from hil.learners.llama.suite.models import Shelf
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run
from hil.suite.virtual import OnVirtual, on_virtual

__all__ = ["on_virtual"]


@pytest.fixture
def shelf(hil_run: Run, board: Board, on_virtual: OnVirtual) -> Shelf:
    assert hil_run.session is not None
    shelf = Shelf(hil_run.session, board.job.seed)
    with contextlib.suppress(NotApplicable):
        shelf.on(on_virtual("writing a model straight into flash"))
    return shelf
