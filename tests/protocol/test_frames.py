import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.protocol.frames import Frame, Scanner, encode_request

seeded = settings(derandomize=True, deadline=None, database=None)
words = st.text("abcdefghijklmnopqrstuvwxyz0123456789_-.+/", min_size=1, max_size=20)
frames = st.builds(
    Frame,
    st.booleans(),
    st.integers(0, 2**32 - 1),
    words,
    st.dictionaries(words, words, max_size=8),
)


def wire(frame):
    pairs = "".join(f" {key}={value}" for key, value in frame.keys.items())
    body = f"@{'!' if frame.is_event else '<'}{frame.number} {frame.word}{pairs}".encode()
    return b"%s*%08x" % (body, zlib.crc32(body))


def test_a_request_is_as_the_protocol_says():
    keys = {"steps": 20, "probe": True, "lr": 0.05, "data": b"\x00\xff"}
    assert encode_request(17, "train", keys) == (
        b"\n@>17 train steps=20 probe=1 lr=0.05 data=AP8=*%08x\n"
        % zlib.crc32(b"@>17 train steps=20 probe=1 lr=0.05 data=AP8=")
    )


@pytest.mark.parametrize("value", ["two words", "a*b", "@", "x\nreboot", "", "é", bytes(800)])
def test_a_value_cannot_break_out_of_its_frame(value):
    with pytest.raises(ValueError, match=r"cannot be sent|is over"):
        encode_request(1, "store", {"mode": value})


@seeded
@given(st.lists(st.tuples(st.binary(max_size=60), frames), max_size=6), st.integers(1, 200))
def test_frames_are_found_in_any_junk_however_the_stream_is_cut(parts, piece):
    stream = b"".join(junk + wire(frame) for junk, frame in parts)
    scanner = Scanner()
    found = [
        f for at in range(0, len(stream), piece) for f in scanner.feed(stream[at : at + piece])
    ]
    assert found == [frame for _, frame in parts]


@seeded
@given(frames, st.data())
def test_a_damaged_frame_is_never_taken(frame, data):
    damaged = bytearray(wire(frame))
    at = data.draw(st.integers(0, len(damaged) - 1))
    if flip := data.draw(st.integers(0, 255)):
        damaged[at] ^= flip
    else:
        del damaged[at]
    assert Scanner().feed(bytes(damaged) + b"\n") == []
