"""Imitates an SH1106 and its 128 x 64 panel, turning I2C transactions into a picture.

It starts as the controller does at power-on: dark, with noise in its RAM. So a missing command, a
wrong column offset or an SSD1306's addressing mode spoils the picture, as on a real display."""

import io
import random
from collections import deque
from dataclasses import dataclass

WIDTH, HEIGHT = 128, 64

_RAM_COLUMNS = 132
_HIDDEN_COLUMNS = (_RAM_COLUMNS - WIDTH) // 2
_ONE_BYTE, _DATA = 0x80, 0x40  # the control byte's Co and D/C bits

_CONTRAST, _MULTIPLEX, _PUMP, _OFFSET, _ROW_WIRING = 0x81, 0xA8, 0xAD, 0xD3, 0xDA
# The commands that take an argument, each with the argument's value at power-on.
_REGISTERS = {
    _CONTRAST: 0x80, _MULTIPLEX: 0x3F, _PUMP: 0x8B, _OFFSET: 0, _ROW_WIRING: 0x12,
    0xD5: 0x50, 0xD9: 0x22, 0xDB: 0x35,
}  # fmt: skip
# The commands whose lowest bit is a switch, which is off at power-on.
_COLUMNS_REVERSED, _ALL_LIT, _INVERTED, _PANEL_ON = 0xA0, 0xA4, 0xA6, 0xAE
_PUMP_VOLTAGE = 0x32  # the command for 8.0 V, as at power-on

_SCALE, _MARGIN = 4, 3  # image pixels per dot, and dots of border
_PALETTE = bytes.fromhex("05070a 0e1218 d8f0ff")  # the gaps, a dark dot, a lit dot


class Sh1106:
    def __init__(self) -> None:
        self._ram = bytearray(random.Random(0).randbytes(_RAM_COLUMNS * HEIGHT // 8))
        self._registers = dict(_REGISTERS)
        self._switches = dict.fromkeys((_COLUMNS_REVERSED, _ALL_LIT, _INVERTED, _PANEL_ON), False)
        self._rows_reversed = False
        self._page = self._column = self._start_line = 0
        self._awaiting: int | None = None
        self.pictures = 0  # a picture is whole when the panel is switched on after it
        self._unset = {*_REGISTERS, _PUMP_VOLTAGE}
        self._mistakes: set[str] = set()

    def write(self, transaction: bytes) -> None:
        """Handles one I2C write, given the bytes after the address."""
        rest = transaction
        while rest:
            control = rest[0]
            end = 2 if control & _ONE_BYTE else len(rest)
            for byte in rest[1:end]:
                (self._store if control & _DATA else self._obey)(byte)
            rest = rest[end:]

    def pixels(self) -> list[list[bool]]:
        """Returns the rows from the top, with the module's pins at the top."""
        return [self._row(y) for y in range(HEIGHT)]

    def mistakes(self) -> list[str]:
        """Returns what a driver has done wrong that a picture may not show. The usual module needs
        every register at its power-on value, and a reset of the board does not put it there."""
        unset = [f"never gives the command {each:#04x}" for each in self._unset]
        wrong = [
            f"sets the register {each:#04x} to {value:#04x}, and not {_REGISTERS[each]:#04x}"
            for each, value in self._registers.items()
            if value != _REGISTERS[each]
        ]
        return sorted([*self._mistakes, *unset, *wrong])

    def png(self) -> bytes:
        from PIL import Image  # slow to import, and most chips have no display

        dots = {lit: bytes([1 + lit] * (_SCALE - 1) + [0]) for lit in (False, True)}
        side = bytes(_MARGIN * _SCALE)
        blank = bytes(WIDTH * _SCALE + 2 * len(side))
        lines = [blank] * len(side)
        for row in self.pixels():
            lines += [side + b"".join(dots[lit] for lit in row) + side] * (_SCALE - 1) + [blank]
        lines += [blank] * len(side)
        image, file = Image.frombytes("P", (len(blank), len(lines)), b"".join(lines)), io.BytesIO()
        image.putpalette(_PALETTE)
        image.save(file, "PNG")
        return file.getvalue()

    def _store(self, byte: int) -> None:
        # The column stops at the end of the RAM, and the page never moves by itself.
        if self._column < _RAM_COLUMNS:
            self._ram[self._page * _RAM_COLUMNS + self._column] = byte
            self._column += 1

    def _obey(self, byte: int) -> None:
        if self._awaiting is not None:
            self._registers[self._awaiting], self._awaiting = byte, None
        elif byte in self._registers:
            self._awaiting = byte
            self._unset.discard(byte)
            if byte == _PUMP and self._switches[_PANEL_ON]:
                self._mistakes.add("switches the charge pump while the panel is on")
        elif byte & 0xFE in self._switches:
            self._switches[byte & 0xFE] = bool(byte & 1)
            self.pictures += byte == _PANEL_ON | 1
        elif byte <= 0x0F:
            self._column = self._column & 0xF0 | byte
        elif byte <= 0x1F:
            self._column = (byte & 0x0F) << 4 | self._column & 0x0F
        elif 0x40 <= byte <= 0x7F:
            self._start_line = byte & 0x3F
        elif 0xB0 <= byte <= 0xB7:
            self._page = byte & 7
        elif 0xC0 <= byte <= 0xCF:
            self._rows_reversed = bool(byte & 8)
        elif byte == _PUMP_VOLTAGE:
            self._unset.discard(byte)
        else:
            self._mistakes.add(f"sends the unexpected command {byte:#04x}")

    def _row(self, y: int) -> list[bool]:
        # The usual module has its panel rotated by 180°, so segment 0 and common 0 are bottom
        # right.
        common = HEIGHT - 1 - y
        if not self._registers[_ROW_WIRING] & 0x10:  # driven in sequence, but wired alternately
            common = common // 2 + common % 2 * HEIGHT // 2
        last_row = self._registers[_MULTIPLEX] & 0x3F
        if not (self._switches[_PANEL_ON] and self._registers[_PUMP] & 1) or common > last_row:
            return [False] * WIDTH
        if self._switches[_ALL_LIT]:
            return [True] * WIDTH
        row = last_row - common if self._rows_reversed else common
        row = (row + self._start_line + self._registers[_OFFSET]) % HEIGHT
        page = self._ram[row // 8 * _RAM_COLUMNS + _HIDDEN_COLUMNS :][:WIDTH]
        bit, inverted = row % 8, self._switches[_INVERTED]
        dots = [byte >> bit & 1 != inverted for byte in page]
        return dots if self._switches[_COLUMNS_REVERSED] else dots[::-1]


@dataclass(frozen=True)
class Sight:
    rows: list[str]  # with # for a lit dot and . for a dark one
    mistakes: list[str]
    writes: list[tuple[float, bool]]  # the latest: the world's time, and whether it was taken


class WatchedDisplay:
    """A test's display. It can be unplugged, and comes back as it is at power-on."""

    def __init__(self) -> None:
        self._oled, self._unplugged = Sh1106(), False
        self._sound_writes: int | None = None
        self._writes = deque[tuple[float, bool]](maxlen=200)

    @property
    def pictures(self) -> int:
        return self._oled.pictures

    def impose(self, sound_writes: int | None) -> None:
        self._sound_writes, self._oled.pictures = sound_writes, 0

    def acknowledges(self, time_s: float) -> bool:
        taken = self._sound_writes != 0
        if self._sound_writes:
            self._sound_writes -= 1
        if taken and self._unplugged:
            self._oled = Sh1106()
        self._unplugged = not taken
        self._writes.append((time_s, taken))
        return taken

    def write(self, transaction: bytes) -> None:
        self._oled.write(transaction)

    def look(self) -> Sight:
        rows = ["".join(".#"[lit] for lit in row) for row in self._oled.pixels()]
        return Sight(rows, self._oled.mistakes(), list(self._writes))
