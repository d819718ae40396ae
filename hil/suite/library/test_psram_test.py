"""The self-test of PSRAM finds lost data, keeps to its time, and gives its memory back."""

import numpy as np
import pytest

from hil.checks.continuity import check_fields
from hil.procedures.job_fixture import require
from hil.procedures.raw_requests import ask, check_beats, framed, frames_after
from hil.procedures.virtual_board import VirtualBoard
from hil.runner.outcomes import NotApplicable
from hil.suite.virtual import OnVirtual
from hil.virtual.conditions import SLOW_FLUSH_MS

_BYTES, _LONGEST_MS = 128 << 10, 1000
_WORDS = _BYTES // 4
_LOST_WORDS = 16  # in each round, by the fault `psram-erratum`


@pytest.fixture
def virtual(on_virtual: OnVirtual) -> VirtualBoard:
    virtual = on_virtual("a PSRAM that loses data")
    if ask(virtual.client, "psram_test rounds=0").keys.get("code") == "unknown-command":
        raise NotApplicable
    return virtual


def _checksum(rounds: int) -> int:
    """Each word that is read back is mixed with its place in the order. In even rounds the second
    worker starts halfway. While the first one writes, the second counts four times as far."""
    places, total = np.arange(_WORDS, dtype=np.uint32), 0
    for number in range(1, rounds + 1):
        words = (places + number * _WORDS + 1) * np.uint32(0x9E3779B1)
        for first in (0, 0 if number % 2 else _WORDS // 2):
            total += int((np.roll(words, -first) >> 8 ^ places).sum())
        total += 4 * _WORDS
    return total % 2**32


def test_the_psram_test_reads_and_writes_as_it_should(virtual: VirtualBoard) -> None:
    """A slow machine may run out of time before the last round."""
    for rounds in (2, 5):
        reply = virtual.client.request("psram_test", rounds=rounds)
        due = _checksum(reply.integer("rounds"))
        require(check_fields(f"in `psram_test rounds={rounds}`", reply.keys, checksum=due))


def test_the_psram_test_counts_every_lost_word(virtual: VirtualBoard) -> None:
    """Both workers read the lost line, and in the next round one of them reads it again."""
    client = virtual.client
    virtual.restart(fault="psram-erratum", stepped=True, flash_clock=True, weak_flash=True)
    before = client.memory()
    for keys, rounds in (("", _LONGEST_MS // SLOW_FLUSH_MS), ("rounds=3", 3)):
        *events, reply = frames_after(client, framed(f"@>7 psram_test {keys}"))
        require(check_fields(
            f"in `psram_test {keys}`, with rounds of {SLOW_FLUSH_MS} ms", reply.keys, rounds=rounds,
            words=rounds * 3 * _WORDS, wrong=(3 * rounds - 1) * _LOST_WORDS,
        ))  # fmt: skip
        require(check_beats(events, rounds * SLOW_FLUSH_MS, SLOW_FLUSH_MS - 1))
    after = vars(client.memory())
    require(check_fields("after `psram_test`", after, psram_free=before.psram_free, intact=True))
    virtual.impose(failing_allocation=0)
    require(check_fields(
        "when `psram_test` gets no memory", ask(client, "psram_test").keys, code="no-memory",
        heap="psram", needed=_BYTES, free=before.psram_largest,
    ))  # fmt: skip
