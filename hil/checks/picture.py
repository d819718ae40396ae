"""Reads a picture of the display, as docs/display.md lays it out. Its rows have # for a lit dot."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hil.files.paths import packaged

_WIDTH, _GLYPH_WIDTH, _GLYPH_HEIGHT, _BAND_GLYPHS = 128, 5, 9, 12
_TITLE_Y, _BAR_Y, _FIGURES_Y, _CAPTION_Y = 0, 10, 14, 55
_CURVE_ROWS = range(24, 51)
_UNIT_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"\d{3,}d|\d\d?(d[0-2]\dh|h[0-5]\dm|m[0-5]\ds|s)")
_SMOOTHING_REACH, _RULE_Y = 2, 52

Rows = Sequence[str]


@functools.cache
def font() -> dict[str, list[str]]:
    """Returns each character's rows, from the sheet in this package's own copy of the firmware."""
    source = (packaged("firmware") / "core/hil/display/font.c").read_text()
    sheet = [row.split() for row in re.findall(r'"([.# ]{71})"', source)]
    bands = [sheet[top : top + _GLYPH_HEIGHT] for top in range(0, len(sheet), _GLYPH_HEIGHT)]
    glyphs = ([row[place] for row in band] for band in bands for place in range(_BAND_GLYPHS))
    return {chr(code): glyph for code, glyph in enumerate(glyphs, ord(" "))}


def read_line(rows: Rows, top: int) -> str:
    """Returns the text whose glyphs, and nothing else, make up nine rows."""
    characters = {tuple(glyph): char for char, glyph in font().items() if char != " "}
    text, x = "", 0
    while x < _WIDTH:
        cell = tuple(row[x : x + _GLYPH_WIDTH] for row in rows[top : top + _GLYPH_HEIGHT])
        found = characters.get(cell)
        assert found or all(row[0] == "." for row in cell), (
            f"the display has stray dots in column {x}, in the line at row {top}"
        )
        text, x = text + (found or " "), x + (_GLYPH_WIDTH + 1 if found else 1)
    return " ".join(text.split())


@dataclass(frozen=True)
class Picture:
    title: list[str]  # the words of the first line
    figures: list[str]
    caption: str
    bar_dots: int
    curve: list[int | None]  # the height of each column's highest dot

    @classmethod
    def read(cls, rows: Rows) -> "Picture":
        tops = (next((y for y in _CURVE_ROWS if rows[y][x] == "#"), None) for x in range(_WIDTH))
        bar, under_it = rows[_BAR_Y], rows[_BAR_Y + 1]
        dotted = ".#" * (_WIDTH // 2)
        assert (
            "#" not in bar + under_it or under_it == bar.rstrip(".") + dotted[bar.count("#") :]
        ), "the display's progress bar does not lie on a dotted line"
        assert rows[_RULE_Y] == dotted or not read_line(rows, _CAPTION_Y), (
            "the display has no dotted line over its caption"
        )
        return cls(
            read_line(rows, _TITLE_Y).split(), read_line(rows, _FIGURES_Y).split(),
            read_line(rows, _CAPTION_Y), rows[_BAR_Y].count("#"),
            [top and _CURVE_ROWS[-1] - top for top in tops],
        )  # fmt: skip


def shows_duration(text: str, least_s: float, most_s: float) -> bool:
    """Returns whether a text such as 3h05m can stand for a time in this range."""
    parts = re.findall(r"(\d+)([dhms])", text) if _DURATION.fullmatch(text) else []
    shown_s = sum(int(number) * _UNIT_S[unit] for number, unit in parts)
    return bool(parts) and least_s - _UNIT_S[parts[-1][1]] < shown_s <= most_s


def shows_number(text: str, value: float) -> bool:
    if text in ("nan", ">9999"):
        return value >= 9999 if text == ">9999" else not value >= 0
    return bool(re.fullmatch(r"[\d.]+", text)) and abs(float(text) - value) <= (
        0.00051 if value < 9.999 else 0.51
    )


def check_curve(picture: Picture, values: Sequence[float]) -> Iterator[str]:
    """The values are spread over the width, smoothed, and scaled to fill the curve's band."""
    if missing := picture.curve.count(None):
        yield f"the curve has dots in only {_WIDTH - missing} of the display's {_WIDTH} columns"
        return
    spread = np.interp(np.linspace(0, len(values) - 1, _WIDTH), range(len(values)), values)
    reaches = (min(_SMOOTHING_REACH, x, _WIDTH - 1 - x) for x in range(_WIDTH))
    smooth = np.array([spread[x - n : x + n + 1].mean() for x, n in enumerate(reaches)])
    if np.ptp(smooth) < 1e-3 * max(1, np.abs(smooth).max()):
        return  # the picture of a flat curve is made by rounding
    heights = (len(_CURVE_ROWS) - 1) * (smooth - smooth.min()) / np.ptp(smooth)
    tops = np.maximum(heights, np.append(0, heights[:-1] - 1))  # a column reaches to the one before
    errors = np.abs(np.array(picture.curve) - tops)
    if errors.max() > 0.6:
        x = int(errors.argmax())
        yield f"in column {x} the curve is {picture.curve[x]} dots high, and not {tops[x]:.0f}"
