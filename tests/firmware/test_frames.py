"""The firmware's side of the frames, and its numbers, under seeded random input."""

import random
import struct

import numpy as np
import pytest

SEEDS = range(4)


def replies(frames):
    return [(frame.number, frame.word) for frame in frames if frame.marker == "<"]


def junk(rng, most):
    """Never a typed command: any line of it has an unprintable byte."""
    pieces = [b"@", b"@>", b"@>7 ", b"*", b"*0123abcd", b"\x00", b"\xc0", b"\x1b[0m", b"I (12) log"]
    pieces += [b"\xff\n\xff", b"\xff\r\xff", b"x" * 700]
    return b"\xff" + b"".join(rng.choices(pieces, k=rng.randrange(most)))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_frame_is_found_whatever_surrounds_it_and_however_it_is_cut(rig, seed):
    rng = random.Random(seed)
    numbers = [1, 2**32 - 1, *rng.sample(range(2, 2**32 - 1), 200)]
    ends = [b"\n", b"\r", b"\r\n", b"\r\r\n", b"", b" more"]
    stream = b"".join(junk(rng, 12) + rig.frame(n, "stop")[:-1] + rng.choice(ends) for n in numbers)
    at = 0
    while at < len(stream):
        size = rng.choice([1, 2, 9, 127, 128, 129, 3000])
        rig.send(stream[at : at + size])
        rig.run()
        at += size
    assert replies(rig.frames) == [(n, "ok") for n in numbers]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_frame_never_runs(rig, seed):
    rng = random.Random(seed)
    for number in range(1, 500):
        frame = bytearray(rig.frame(number, "discard confirm=1")[:-1])
        at = rng.randrange(len(frame))
        if rng.random() < 0.5:
            frame[at] ^= 1 << rng.randrange(8)
        else:
            del frame[at]
        rig.send(frame + b"\n")
    assert all(reply == (0, "err") for reply in replies(rig.run()))
    assert rig.ok("hello").protocol == 1


def test_the_longest_frame_is_taken_and_one_byte_more_is_not(rig):
    longest = rig.frame(1, "stop".ljust(1010))
    assert len(longest) == 1024
    rig.send(longest + rig.frame(2, "stop".ljust(1011)) + b"stop".ljust(5000) + b"\n")
    assert replies(rig.run()) == [(1, "ok")]


@pytest.mark.parametrize("number", ["0", "4294967296", "-1", "", "1x"])
def test_a_frame_with_a_bad_id_is_ignored(rig, number):
    rig.send(rig.frame(number, "hello"))
    assert rig.run() == []


def test_typed_commands_always_run(rig):
    rig.send(b"hello\r\n\n   \n  hello  \rhelp\nhel\x08lo\nhello*\n")
    assert replies(rig.run()) == [(0, "ok"), (0, "ok"), (0, "err")]


def test_a_repeated_request_gets_the_same_reply_and_does_not_run_again(rig):
    rig.configure()
    request = rig.post("train", steps=2)
    first = rig.run()[0]
    rig.send(b"status\n" + request)
    assert rig.run()[-1][:4] == first[:4]
    assert rig.status().step == 2


def test_the_same_id_with_other_words_is_a_new_request(rig):
    rig.send(rig.frame(5, "hello") + rig.frame(5, "status"))
    assert ["state" in frame.keys for frame in rig.run()] == [False, True]


def test_a_request_repeated_while_at_work_gets_a_beat(rig):
    rig.configure()
    request = rig.post("sample", prompt=b"\0", length=200)
    assert rig.run(3) == []
    rig.send(request)
    assert rig.run(1)[0].word == "beat"
    assert replies(rig.run()) == [(rig.last_id, "ok")]


def test_long_work_beats_four_times_a_second_and_rest_is_silent(rig):
    rig.configure()
    rig.set(layer_us=2000)
    rig.post("sample", prompt=b"\0", length=256)
    frames = rig.run()
    gaps_us = np.diff([frame.clock_us for frame in frames[:-1]])
    assert len(gaps_us) > 2
    assert all(250_000 <= gap < 300_000 for gap in gaps_us)
    assert rig.wait(5000) == []


def test_events_are_numbered_from_one_at_each_boot(rig):
    boots = set()
    for _ in range(2):
        rig.boot()
        rig.configure()
        rig.train()
        numbers = [frame.number for frame in rig.frames if frame.marker == "!"]
        assert numbers == list(range(1, len(numbers) + 1))
        boots |= {frame.keys["boot"] for frame in rig.frames}
    assert len(boots) == 2


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("hello x=1", "x"),
        ("hello loose", "loose"),
        ("hello =1", "?1"),
        ("hello " + "k" * 900 + "=1", "k" * 32),
        ("hello <b>=1", "?b?"),
        ("steps", "first"),
        ("steps first=", "first"),
        ("steps first=0", "first"),
        ("steps first=-1", "first"),
        ("steps first=1.0", "first"),
        ("steps first=4294967297", "first"),
        ("steps first=1 first=1", "first"),
        ("steps" + " a=1" * 40 + " first=1", "first"),
        ("configure width=1", "width"),
        ("configure width=4097", "width"),
        ("configure compact=2", "compact"),
        ("configure start=stale", "start"),
        ("configure steps=5 step=6", "step"),
        *((f"configure lr={lr}", "lr") for lr in ("nan", "inf", "-1", "4e38", "1e", ".", "1.2.3")),
        *((f"chunk offset=0 data={data}", "data") for data in ("", "A", "AA", "AA=", "AA==AA==")),
        ("chunk offset=0 data=" + "A" * 684, "data"),
        ("corpus tokens=4194305 vocab=2 sha256=" + "0" * 64, "tokens"),
        ("corpus tokens=9 vocab=2 sha256=" + "0" * 63, "sha256"),
        ("corpus tokens=9 vocab=2 sha256=" + "0" * 65, "sha256"),
        ("discard", "confirm"),
        ("discard confirm=0", "confirm"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_argument_is_named(rig, words, key):
    reply = rig.ask(words)
    assert (reply.code, reply["key"]) == ("bad-argument", key)


def test_reals_are_read_to_the_nearest_float_and_written_to_read_back(rig):
    rng = random.Random(1)
    texts = ["0", "0.05", "50", ".5", "5.", "1E+2", "16777217", "16777219", "3.4028235e38", "1e-45"]
    texts += ["7e-46", "1e-99999999999", "1.17549435e-38", "0." + "0" * 30 + "1", "9" * 38]
    texts += [repr(10 ** rng.uniform(-46, 38)) for _ in range(200)]
    texts += [f"{rng.uniform(0, 1):.5f}" for _ in range(100)]
    for text in texts:
        rig.store("trial", lr=text, width=2)
        job = rig.ok("job")
        assert job.lr_bits == struct.pack(">f", float(text)).hex(), text
        assert job.lr_bits == struct.pack(">f", job.lr).hex(), text
    rig.store("trial", lr="0.05")
    assert rig.ok("job")["lr"] == "5e-2"
