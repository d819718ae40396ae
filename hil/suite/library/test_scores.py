"""The scores that a host restores go into the history, and come back with every bit."""

import base64
import itertools
import random
import re
import struct
from collections.abc import Iterable

import numpy as np
import pytest

from hil.checks.continuity import check_fields
from hil.procedures.job_fixture import require
from hil.procedures.raw_requests import ask, ask_all
from hil.procedures.store_format import HISTORY_POINTS
from hil.suite.library.small_job import SmallJob
from hil.suite.virtual import OnVirtual

_INFINITY_BITS = 0x7F800000
_REAL = re.compile(r"-?(0|[1-9](\.\d*[1-9])?e(0|-?[1-9]\d?))")
_POINTS_A_REQUEST, _POINTS_A_REPLY = 64, 40

_Point = tuple[int, float]  # a step, and the mean score since the point before


def _scores(points: Iterable[_Point]) -> str:
    packed = b"".join(struct.pack("<If", *point) for point in points)
    return f"scores data={base64.b64encode(packed).decode()}"


def _history(points: list[_Point], origin: int) -> list[_Point]:
    """Each run of `stride` steps keeps one point, and the stride doubles when there is no room."""
    stride, sums, total, before = 1, dict[int, _Point](), 0.0, origin
    for step, mean in points:
        while len(sums) == HISTORY_POINTS:
            stride *= 2
            sums = {(end - 1) // stride: (end, area) for end, area in sums.values()}
        total, before = total + mean * (step - before), step
        sums[(step - 1) // stride] = step, total
    ends = [(origin, 0.0), *sums.values()]
    return [(b[0], (b[1] - a[1]) / (b[0] - a[0])) for a, b in itertools.pairwise(ends)]


def test_the_history_merges_as_the_format_says(on_virtual: OnVirtual, small_job: SmallJob) -> None:
    client, draws = on_virtual("a history of years").client, random.Random(1)
    for origin, count, widest_gap in ((0, 256, 1), (0, 257, 1), (70_001, 1000, 10**6)):
        gaps = (draws.randint(1, widest_gap) for _ in range(count))
        points = [(origin + step, draws.random()) for step in itertools.accumulate(gaps)]
        small_job.configure(client, step=origin)
        starts = range(0, count, _POINTS_A_REQUEST)
        ask_all(client, [_scores(points[at : at + _POINTS_A_REQUEST]) for at in starts])
        due, found = _history(points, origin), client.history()
        when = f"after {count} scores from step {origin:,} on"
        assert [point.step for point in found] == [step for step, _ in due], (
            f"{when}, the history does not have a point at the end of each stride"
        )
        means = pytest.approx([mean for _, mean in due], abs=1e-5)
        assert [point.train_loss for point in found] == means, f"{when}, its means are wrong"
    for first in (1, len(due) - 1, len(due), 2**16):
        page = ask(client, f"history first={first}").keys
        sent = [point[0] for point in struct.iter_unpack("<I2f", base64.b64decode(page["data"]))]
        require(check_fields(
            f"in `history first={first}`", {**page, "steps": sent}, total=len(due),
            steps=[step for step, _ in due[first : first + _POINTS_A_REPLY]],
        ))  # fmt: skip


def awkward_reals() -> list[float]:
    """Returns the extremes, each power of ten, and one number at random with each exponent."""
    words, draws = [0, 1 << 31, 1, 2**23 - 1, 2**23, _INFINITY_BITS - 1], random.Random(1)
    words += [
        exponent << 23 | draws.getrandbits(23) | exponent % 2 << 31 for exponent in range(255)
    ]
    return [*np.array(words, "<u4").view("<f4").tolist(), *(10.0**n for n in range(-45, 39))]


def expect_real(text: str, value: float) -> None:
    """A number must come in as few of seven to nine digits as tell it from any other."""
    number = np.float32(value)
    longer = (f"{number:.{n}e}" for n in (6, 7, 8))
    fewest = next(each for each in longer if np.float32(each) == number).partition("e")[0]
    is_short = len(text.partition("e")[0]) <= len(fewest.rstrip("0"))
    is_exact = _REAL.fullmatch(text) and np.float32(text).tobytes() == number.tobytes()
    assert is_exact and is_short, f"the number {number:.9g} came back as {text}"  # noqa: PT018


def test_a_real_number_keeps_every_bit(on_virtual: OnVirtual, small_job: SmallJob) -> None:
    """`status` gives the last score."""
    client, numbers = on_virtual("real numbers of any size").client, awkward_reals()
    small_job.configure(client)
    pairs = [(_scores([(step, number)]), "status") for step, number in enumerate(numbers, 1)]
    replies = ask_all(client, list(itertools.chain(*pairs)))[1::2]
    for number, reply in zip(numbers, replies, strict=True):
        expect_real(reply.keys.get("loss", ""), number)
