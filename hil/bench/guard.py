"""A run on a board is never destroyed by accident."""

from hil.errors import UnavailableError
from hil.protocol.replies import Status


def refuse_if_guarded(status: Status) -> None:
    if not status.guarded:
        return
    if status.job == "finished":
        held = "a finished run's weights, which have not been exported"
        way = "Save them with `hil export`"
    elif status.error == "not-finite":
        held = "a detached run that diverged"
        way = "Save its last checkpoint with `hil export`"
    elif status.job == "unknown":
        held = "a run stored in a newer format than this firmware knows"
        way = "Flash the firmware that wrote it"
    else:
        held = f"an unfinished run, at step {status.step:,} of {status.steps:,}"
        way = "Watch it with `hil status`, or pick it up with the same `hil train` command"
    raise UnavailableError(
        f"the board holds {held}. {way}; or add --force to destroy it.", cause="guarded"
    )
