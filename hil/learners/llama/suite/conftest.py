import pytest

from hil.board import Board
from hil.learners.llama.suite.models import Shelf
from hil.runner.run import Run
from hil.suite.virtual import on_virtual  # noqa: F401


@pytest.fixture
def shelf(hil_run: Run, board: Board) -> Shelf:
    assert hil_run.session is not None
    return Shelf(hil_run.session, board.job.seed)
