"""What a board's process sends to its parent."""

from dataclasses import dataclass
from typing import Any

from hil.results.model import BoardResult

GRACE_S = 5.0  # the time to free the board; GitHub kills a cancelled job after 7.5 s
_APPENDED = {"cases", "measurements", "not_checked", "curves", "tensor_errors", "warnings"}


@dataclass(frozen=True)
class LogLine:
    text: str


@dataclass(frozen=True)
class Progress:
    text: str


@dataclass(frozen=True)
class Changes:
    """New values for fields of the BoardResult, which is too large to send whole each time."""

    fields: dict[str, Any]
    afresh: bool = False  # the tests start again, so nothing is appended to

    def applied_to(self, result: BoardResult) -> BoardResult:
        """The fields that many tests add to are appended, and the others are replaced."""
        longer = set() if self.afresh else self.fields.keys() & _APPENDED
        appended = {name: (*getattr(result, name), *self.fields[name]) for name in longer}
        return result.model_copy(update=self.fields | appended)


@dataclass(frozen=True)
class Finished:
    """The last message of a board's process. Without it, the board's result is incomplete."""

    usage_problem: str | None
