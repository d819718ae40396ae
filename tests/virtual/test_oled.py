import io

import pytest
from matplotlib.image import imread

from hil.virtual.oled import Sh1106


def lit_after(commands):
    """Clears the RAM, sets the dot in column 2 of row 9, then sends the commands."""
    oled = Sh1106()
    for page in range(8):
        oled.write(bytes([0x00, 0xB0 + page, 0x00, 0x10]))
        oled.write(b"\x40" + bytes(140))
    oled.write(bytes.fromhex("80b1 8002 8010 c002 00" + commands))
    return oled, {(x, y) for y, row in enumerate(oled.pixels()) for x, lit in enumerate(row) if lit}


@pytest.mark.parametrize(
    ("commands", "dots"),
    [
        ("a1 c8 af", {(0, 9)}),
        ("a1 c8", set()),
        ("ad8a a1 c8 af", set()),
        ("c8 af", {(127, 9)}),
        ("a1 af", {(0, 54)}),
        ("a1 c8 42 af", {(0, 7)}),
        ("a1 c8 d302 af", {(0, 7)}),
        ("a1 c8 da02 af", {(0, 18)}),
        ("a1 c8 af 81ae", {(0, 9)}),
    ],
)
def test_each_setting_moves_the_dot(commands, dots):
    assert lit_after(commands)[1] == dots


def test_inverting_and_lighting_all():
    assert len(lit_after("af a7")[1]) == 128 * 64 - 1
    assert len(lit_after("af a5")[1]) == 128 * 64


def test_ram_that_was_never_written_is_noise():
    oled = Sh1106()
    oled.write(b"\x00\xaf")
    assert 3000 < sum(map(sum, oled.pixels())) < 5000


def test_the_png_shows_the_dot():
    bright = imread(io.BytesIO(lit_after("a1 c8 af")[0].png()))[:, :, 1] > 0.5
    assert bright.shape == (280, 536)
    assert bright.sum() == bright[12 + 36 :][:3, 12:15].sum() == 9
