"""Encodes requests, and finds reply and event frames in a stream of bytes."""

import binascii
import functools
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

MAX_LINE_BYTES = 1024

Value = bool | int | float | str | bytes
# A request is awaited (>), or more follow without waiting: it is pipelined (+), or quiet (-).
Marker = Literal[">", "+", "-"]

# The body holds neither @ nor *, so a search never backtracks over an earlier frame.
FRAME = re.compile(rb"(@([<!])([0-9]{1,10}) ([ -)+-?A-~]{1,1024}))\*([0-9a-f]{8})")
_WORD = re.compile(r"[!-)+-<>?A-~]+")


@dataclass(frozen=True)
class Frame:
    is_event: bool
    number: int  # a reply's request id, or an event's sequence number since boot
    word: str  # "ok", "err", or the event's name
    keys: Mapping[str, str]


def encode_request(
    request_id: int, verb: str, keys: Mapping[str, Value], marker: Marker = ">"
) -> bytes:
    """Returns the request, after a newline that ends any junk in the board's buffer."""
    values = [value if type(value) is int else _value(value) for value in keys.values()]
    body = (_template(marker, verb, *keys) % (request_id, *values)).encode()
    line = b"\n%s*%08x\n" % (body, zlib.crc32(body))
    if len(line) - 1 > MAX_LINE_BYTES:
        raise ValueError(f"a {verb} request of {len(line) - 1} bytes is over {MAX_LINE_BYTES}")
    return line


@functools.lru_cache(maxsize=256)
def _template(marker: Marker, verb: str, *keys: str) -> str:
    """Returns a request's text, with a %s for its id and for each value."""
    verb, *names = (_word(word).replace("%", "%%") for word in (verb, *keys))
    return " ".join([f"@{marker}%s", verb, *(f"{name}=%s" for name in names)])


@functools.lru_cache(maxsize=256)
def _word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise ValueError(f"{text!r} cannot be sent: it must be ASCII with no space, @, * or =")
    return text


def _value(value: Value) -> str:
    if isinstance(value, bytes):
        return binascii.b2a_base64(value, newline=False).decode()
    if isinstance(value, float):
        return f"{value:.9g}".replace("e+", "e")
    return str(int(value)) if isinstance(value, int) else _word(value)


class Scanner:
    """Finds valid frames anywhere in a stream, however it is chunked, in bounded memory."""

    def __init__(self) -> None:
        self.damaged = 0  # frames whose checksum was wrong
        self._unfinished = b""

    def feed(self, chunk: bytes) -> list[Frame]:
        data = self._unfinished + chunk
        frames = []
        end = 0
        for found in FRAME.finditer(data):
            end = found.end()
            if zlib.crc32(found[1]) == int(found[5], 16):
                frames.append(_frame(found))
            else:
                self.damaged += 1
        start = data.rfind(b"@", max(end, len(data) - MAX_LINE_BYTES))
        self._unfinished = data[start:] if start >= 0 else b""
        return frames


def _frame(found: re.Match[bytes]) -> Frame:
    word, *pairs = found[4].decode().split(" ")
    keys = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
    return Frame(found[2] == b"!", int(found[3]), word, keys)
