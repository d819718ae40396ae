"""The display says that the board is idle."""

from hil.checks.picture import Picture
from hil.suite.display import expect_sound_driver
from hil.suite.virtual import OnVirtual


def test_it_drives_the_display(on_virtual: OnVirtual) -> None:
    expect_sound_driver(on_virtual("the display"), Picture("idle"))
