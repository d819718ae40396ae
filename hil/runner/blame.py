"""Decides whose fault an error is, once the build under test is on the board.

The harness words its errors for any command. When a modem does not answer, or a board guards a job,
that is usually for the user or the bench to put right. In a run there may be no one left to suspect
but the firmware.
"""

from dataclasses import dataclass

from hil.errors import FirmwareError, HilError, UsageError

# These are about the stored job. One that a user had left would have stopped the run before it
# flashed.
_ABOUT_THE_JOB = frozenset({"guarded", "stranded", "no-job", "no-checkpoint", "order-refused"})
# These rest on what the firmware says, or fails to say, of the hardware.
_ABOUT_THE_HARDWARE = frozenset({
    "brownout", "join", "modem", "reset", "sensor", "silent", "stale-flash", "stalled",
    "wrong-board",
})  # fmt: skip


@dataclass(frozen=True)
class Suspects:
    """What could have caused an error, other than the firmware."""

    hardware: bool  # it is not a sound virtual board, or a user's test may have cut its power
    job: bool  # a user's test has stored a job, and has not marked it as a test's
    settings: bool  # the user gave settings or files, or wrote the test
    code: bool  # the learner is a project's, with Python and data of the user's


def blame(error: Exception, suspects: Suspects) -> FirmwareError | None:
    """Returns a failure of the firmware to report in place of `error`, if nothing else is left."""
    if _is_this_computers(error):
        return None
    if not isinstance(error, HilError):
        if suspects.settings or suspects.code:
            return None
        what = f"{type(error).__name__}: {error}"
        return FirmwareError(f"the firmware's answers made no sense ({what})", cause="protocol")
    if error.cause in _ABOUT_THE_JOB:
        if suspects.job:
            return None
        reason = "Only the tests have stored a job on this board"
    elif error.cause in _ABOUT_THE_HARDWARE and not suspects.hardware:
        reason = "The virtual board and its parts are sound"
    elif isinstance(error, UsageError) and not _may_be_the_users(error, suspects):
        reason = "No input of yours is involved"
    else:
        return None
    what = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")  # without its advice
    return FirmwareError(f"{what}. {reason}, so look at the firmware.", cause=error.cause)


def _is_this_computers(error: BaseException | None) -> bool:
    """Returns whether the error comes of something like a full disk."""
    return error is not None and (
        isinstance(error, OSError | ImportError) or _is_this_computers(error.__context__)
    )


def _may_be_the_users(error: UsageError, suspects: Suspects) -> bool:
    return suspects.settings or (suspects.code and error.cause != "settings")
