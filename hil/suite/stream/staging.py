"""Puts a live job at once in a state that would take days to come about."""

from typing import Any

from hil.procedures.virtual_board import VirtualBoard
from hil.suite.stream.journal import Journal, rewrite_journal

_WAKE_MS, _BOOT_MS = 400, 1000


def boot_with(
    virtual: VirtualBoard, journal: Journal, at_s: int, reason: str, **conditions: Any
) -> Journal:
    """Restarts a stepped board with this record as its newest, and returns that. Unless the power
    is cut, its clock is then early in the second `at_s`, which must be over a second ahead."""
    fields = {name: value for name, value in journal._asdict().items() if name != "sequence"}
    journal = rewrite_journal(virtual, **fields)
    delay_ms = 1000 * at_s + 100 - virtual.chip.status().board_ms
    delay_ms -= _WAKE_MS if reason == "deep-sleep" else _BOOT_MS
    virtual.restart(
        reason, boot_delay_ms=0 if reason == "poweron" else round(delay_ms), **conditions
    )
    return journal
