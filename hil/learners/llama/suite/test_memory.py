"""Tests that the model's place in memory does not change its logits, and leaves headroom."""

import pytest

from hil.board import Board
from hil.checks.continuity import check_fields
from hil.learners.llama.comparison import write
from hil.learners.llama.suite.models import SMALL, STORIES_260K, Shelf
from hil.learners.llama.verbs import Generator
from hil.procedures.job_fixture import require
from hil.runner.limits import Limits
from hil.suite.test_memory import test_the_app_leaves_room_in_its_partition  # noqa: F401
from hil.suite.virtual import OnVirtual

_PROMPT = "so there is a north star " * 3  # long enough for both workers to share attention


def test_every_memory_and_either_core_give_the_same_bits(
    shelf: Shelf, board: Board, limits: Limits
) -> None:
    _, _, generator = shelf.put(STORIES_260K, "int8")

    def logits(generator: Generator) -> bytes:
        return write(generator, 3, shelf.seed, _PROMPT).logits.tobytes()

    expected, before = logits(generator), board.client.memory()
    quickest = generator.held()
    for memory in ("psram", "flash"):
        held = generator.reload(memory=memory)
        freed = board.client.memory().internal_free - before.internal_free
        moved = quickest.internal_bytes - held.internal_bytes
        assert moved > 0 and abs(freed - moved) < moved / 8, (  # noqa: PT018
            f"with the weights in {memory}, it holds {moved:,} bytes less of internal RAM, and "
            f"{freed:,} were freed"
        )
        assert (held.flash_bytes > 0) == (memory == "flash" or not board.identity.psram_bytes)
        assert logits(generator) == expected, f"with the weights in {memory}, the logits change"
    generator.reload(workers=1)
    assert logits(generator) == expected, "one worker and two give different logits"
    generator.reload(plain=True)
    assert logits(generator) == expected, "the plain kernels give different logits"
    generator.reload()
    after = board.client.memory()
    leaked = before.internal_free + before.psram_free - after.internal_free - after.psram_free
    limits.check("leak_bytes", leaked)
    board.reboot()
    assert logits(generator) == expected, "after a restart, the logits change"


def test_its_state_is_what_it_has_taken_since_boot(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("the size of the state")
    shelf.put(SMALL, "float32")
    virtual.restart()
    booted = virtual.client.memory()
    shelf.put(STORIES_260K, "int8")
    now = virtual.client.memory()
    taken = booted.internal_free + booted.psram_free - now.internal_free - now.psram_free
    require(check_fields("with a larger model", vars(now), state_bytes=booted.state_bytes + taken))


@pytest.mark.parametrize("name", ["internal_free_min", "stack0_free_min", "stack1_free_min"])
def test_generating_leaves_headroom(shelf: Shelf, board: Board, limits: Limits, name: str) -> None:
    _, _, generator = shelf.put(STORIES_260K, "int8")
    write(generator, 3, shelf.seed, _PROMPT)
    memory = board.memory()
    assert memory.intact, "something wrote past the end of its buffer"
    limits.check(name, getattr(memory, name))
