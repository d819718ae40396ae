"""What a board's process sends to its parent."""

from dataclasses import dataclass
from typing import Any

GRACE_S = 5.0  # the time to free the board; GitHub kills a cancelled job after 7.5 s


@dataclass(frozen=True)
class LogLine:
    text: str


@dataclass(frozen=True)
class Progress:
    text: str


@dataclass(frozen=True)
class Changes:
    """The fields of the BoardResult that have changed. The whole is too large to send each time."""

    fields: dict[str, Any]


@dataclass(frozen=True)
class Finished:
    """The last message of a board's process. Without it, the board's result is incomplete."""

    usage_problem: str | None
