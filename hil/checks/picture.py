"""Draws what the display should show, by docs/display.md, and compares it dot by dot."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hil.files.paths import packaged

_WIDTH, _HEIGHT = 128, 64
_GLYPH_WIDTH, _GLYPH_HEIGHT, _BAND_GLYPHS, _SPACE_WIDTH, _GAP = 5, 9, 12, 4, 4
_TITLE_Y, _BAR_Y, _FIGURES_Y, _CURVE_Y, _RULE_Y, _CAPTION_Y = 0, 10, 14, 24, 52, 55
_CURVE_DEPTH, _SMOOTHING_REACH = 26, 2
_BOX = "\x7f"  # stands for any character that the font lacks
_EITHER = "?"  # a dot that the rounding of floats decides
PARTS = {
    "first line": range(_TITLE_Y, _BAR_Y), "progress bar": range(_BAR_Y, _FIGURES_Y),
    "second line": range(_FIGURES_Y, _CURVE_Y), "curve": range(_CURVE_Y, _RULE_Y),
    "caption": range(_RULE_Y, _HEIGHT),
}  # fmt: skip


@functools.cache
def font() -> dict[str, list[str]]:
    """Returns each character's rows, from the sheet in this package's own copy of the firmware."""
    source = (packaged("firmware") / "core/hil/display/font.c").read_text()
    sheet = [row.split() for row in re.findall(r'"([.# ]{71})"', source)]
    bands = [sheet[top : top + _GLYPH_HEIGHT] for top in range(0, len(sheet), _GLYPH_HEIGHT)]
    glyphs = ([row[place] for row in band] for band in bands for place in range(_BAND_GLYPHS))
    return {chr(code): glyph for code, glyph in enumerate(glyphs, ord(" "))}


class Picture:
    def __init__(self, state: str) -> None:
        self._dots = np.full((_HEIGHT, _WIDTH), ".")
        self._write(0, _TITLE_Y, state)

    @classmethod
    def of_run(
        cls, state: str, step: int, steps: int, loss: float, left_s: int, curve: Sequence[float],
        caption: str,
    ) -> "Picture":  # fmt: skip
        picture = cls._framed(state, curve)
        if steps:
            fraction, figure = f"{step}/{steps}", f"loss {_number(loss) if step else '-'}"
            picture._write_right(_TITLE_Y, fraction if _fit(state, fraction) else str(step))
            picture._dots[_BAR_Y : _BAR_Y + 2, : _WIDTH * step // steps] = "#"
            picture._write(0, _FIGURES_Y, figure)
            if left_s and _fit(figure, left := f"{_duration(left_s)} left"):
                picture._write_right(_FIGURES_Y, left)
        if caption:
            picture._dots[_RULE_Y, 1::2] = "#"
            picture._write(0, _CAPTION_Y, caption)
        return picture

    @classmethod
    def of_stream(
        cls, phase: str, age_s: int, score: float | None, note: str, curve: Sequence[float]
    ) -> "Picture":
        picture = cls._framed(phase, curve)
        picture._write_right(_TITLE_Y, _duration(age_s))
        picture._write(0, _FIGURES_Y, f"score {'-' if score is None else _number(score)}")
        picture._write_right(_FIGURES_Y, note)
        return picture

    def differences(self, rows: Sequence[str], when: str, *parts: str) -> Iterator[str]:
        """Compares some of the `PARTS`, or else all, with rows that have # for a lit dot."""
        shown = _dots(rows)
        wrong = (shown != self._dots) & (self._dots != _EITHER)
        for part in parts or PARTS:
            if wrong[band := PARTS[part]].any():
                drawn, due = ("\n".join(map("".join, each[band])) for each in (shown, self._dots))
                y, x = np.argwhere(wrong[band])[0]
                yield (
                    f"{when}, the display's {part} is wrong, first in column {x} of row {band[y]}."
                    f"\nIt shows\n{drawn}\nand not\n{due}"
                )

    @classmethod
    def _framed(cls, state: str, curve: Sequence[float]) -> "Picture":
        picture = cls(state)
        picture._dots[_BAR_Y + 1, 1::2] = "#"
        if len(curve) > 1:
            picture._plot(curve)
        return picture

    def _write(self, x: int, y: int, text: str) -> None:
        for char in (max(char, " ") for char in text):
            glyph = _dots(font().get(char, font()[_BOX]))
            self._dots[y : y + _GLYPH_HEIGHT, x : x + _GLYPH_WIDTH] = glyph
            x += _width(char) + 1

    def _write_right(self, y: int, text: str) -> None:
        self._write(_WIDTH - _width(text), y, text)

    def _plot(self, values: Sequence[float]) -> None:
        """The values are spread over the width, smoothed, and scaled to fill the curve's band. Each
        column reaches to a corner of the one before."""
        spread = np.interp(np.linspace(0, len(values) - 1, _WIDTH), range(len(values)), values)
        xs = np.arange(_WIDTH)
        near = abs(xs[:, None] - xs) <= np.minimum(xs, xs[::-1]).clip(0, _SMOOTHING_REACH)[:, None]
        smooth = (near * spread).sum(1) / near.sum(1)
        scale = _CURVE_DEPTH / (np.ptp(smooth) + 1e-6)
        depths, error = scale * (smooth.max() - smooth), scale * 2e-6 * np.abs(values).max()
        band = self._dots[_CURVE_Y : _CURVE_Y + _CURVE_DEPTH + 1]
        ys = np.round(depths).astype(int)
        for x, (before, y) in enumerate(zip([ys[0], *ys], ys, strict=False)):
            top, bottom = sorted((before + np.sign(y - before), y))
            band[top : bottom + 1, x] = "#"
        for x in np.flatnonzero(np.abs(depths - ys) > 0.5 - error).tolist():
            band[:, x : x + 2] = _EITHER


def check_any(
    pictures: Iterable[Picture], rows: Sequence[str], when: str, *parts: str
) -> list[str]:
    """Returns the differences from whichever of the pictures is closest."""
    found = [list(picture.differences(rows, when, *parts)) for picture in pictures]
    return min(found, key=len)


def _dots(rows: Sequence[str]) -> NDArray[np.str_]:
    return np.array(rows).view("U1").reshape(len(rows), -1)


def _width(text: str) -> int:
    return sum(_SPACE_WIDTH if char == " " else _GLYPH_WIDTH + 1 for char in text) - 1


def _fit(left: str, right: str) -> bool:
    return _width(left) + _GAP + _width(right) <= _WIDTH


def _number(loss: float) -> str:
    value = np.float32(loss)
    if not 0 <= value < np.inf:
        return "nan"
    if value >= np.float32(9.999):
        return ">9999" if value >= 9999 else str(int(float(value) + 0.5))
    return f"{int(float(value * np.float32(1000)) + 0.5) / 1000:.3f}"


def _duration(seconds: int) -> str:
    d, h, m, s = seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
    if d:
        return f"{d}d" if d >= 100 else f"{d}d{h:02}h"
    return f"{h}h{m:02}m" if h else f"{m}m{s:02}s" if m else f"{s}s"
