"""The check of the display's driver, which the built-in learners' suites share."""

from itertools import pairwise

from hil.checks.picture import Picture
from hil.procedures.job_fixture import require
from hil.procedures.virtual_board import VirtualBoard

_WRITES_A_PICTURE = 9  # eight pages, and the settings
_LATENESS_S = 0.15  # an idle board looks at its clock at least this often


def expect_sound_driver(virtual: VirtualBoard, picture: Picture) -> None:
    """Restarts an idle board, which should show `picture`. Its display is unplugged in the middle
    of a picture for a minute, and again before a picture's last write."""
    virtual.restart(display=True, stepped=True, sound_display_writes=None)
    booted_s = virtual.run_for(0).world_ms / 1000
    for sound_writes, unplugged_s, then_s in ((_WRITES_A_PICTURE + 3, 64, 35), (8, 4, 8)):
        virtual.impose(sound_display_writes=sound_writes)
        virtual.run_for(unplugged_s)
        virtual.impose(sound_display_writes=None)
        virtual.run_for(then_s)
        sight = virtual.chip.look()
        require(picture.differences(sight.rows, "after it was plugged in again"))
        require(f"the display's driver {mistake}" for mistake in sight.mistakes)

    writes = [(time_s, taken) for time_s, taken in sight.writes if time_s > booted_s - 0.5]
    pairs = [(taken, later_s - time_s) for (time_s, taken), (later_s, _) in pairwise(writes)]
    assert all(taken or gap_s > 1 for taken, gap_s in pairs), (
        "it goes on writing to the display after a write has failed, and each can take 50 ms"
    )
    gaps_s, due_s = [gap_s for _, gap_s in pairs if gap_s > 1], [3, 3, 8, 16, 32, 32, 3, 3, 8]
    assert len(gaps_s) == len(due_s) and all(  # noqa: PT018
        -0.002 < gap_s - due < _LATENESS_S for gap_s, due in zip(gaps_s, due_s, strict=True)
    ), (
        f"it tried a display that came and went after {[round(gap_s, 1) for gap_s in gaps_s]} s, "
        f"and not {due_s}"
    )
