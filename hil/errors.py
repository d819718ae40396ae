"""The three ways in which a command fails, each with its exit code."""


class HilError(Exception):
    """A failure whose message names the thing, the number and the way out."""

    exit_code = 3

    def __init__(self, message: str, *, cause: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause


class FirmwareError(HilError):
    """The firmware failed. This is a verdict, and is never retried."""

    exit_code = 1


class UsageError(HilError):
    """Bad usage or input."""

    exit_code = 2


class BenchError(HilError):
    """Bench trouble, so there is no verdict."""

    exit_code = 3


class UnavailableError(BenchError):
    """A sound board may not be used now: it is locked, quarantined, or holds a run."""
