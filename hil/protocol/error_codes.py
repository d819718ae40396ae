"""Turns the board's error codes into exceptions with readable messages."""

from hil.errors import FirmwareError, HilError, UnavailableError
from hil.protocol.replies import Reply, Status

_HEAPS = {"internal": "internal RAM", "psram": "PSRAM"}
_UPLOADS = ("corpus", "dataset")
DATA_DAMAGED = (
    "the data in the board's flash is damaged, but the weights do not depend on it. "
    "The same `hil train` command restores it."
)
_FAILURES = {
    "not-finite": "the loss is not finite: training diverged. Lower the learning rate",
    "corrupt": "something wrote past its buffer, or the data in flash is damaged",
    "no-checkpoint": (
        "every checkpoint is damaged, and a run that began with --init cannot start again from its "
        "seed. The same `hil train` command starts it again from its file"
    ),
    "flash": "a flash call failed: the flash may be worn out",
    "no-memory": "the stored job no longer fits in memory: flash the build that started it",
    "wrong-size": "the example is not of the size that the model takes",
    "bad-label": "the label is out of range",
    "bad-id": "an id in the input is out of range",
    "no-examples": "it holds no taught example to train on. Add some with `hil teach --data`",
}


def describe_failure(code: str) -> str:
    return _FAILURES.get(code, code)


class RefusedError(FirmwareError):
    """The board answered `err`."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message, cause=reply.text("code"))
        self.reply = reply


def error_from_reply(reply: Reply, shrink_hint: str) -> HilError:
    code = reply.text("code")
    if code == "guarded":
        return UnavailableError(
            "the board holds a run that this would destroy. See `hil status`, or add --force.",
            cause=code,
        )
    if code in ("no-memory", "no-flash"):
        place = "flash" if code == "no-flash" else _HEAPS.get(reply.text("heap"), "memory")
        what = "data" if reply.verb in _UPLOADS else "model"
        needed, free = reply.integer("needed"), reply.integer("free")
        message = f"the {what} does not fit: it needs {needed:,} bytes of {place}, and {free:,}"
        advice = "Use less of it." if what == "data" else shrink_hint
        if code == "no-flash" and reply.verb == "teach":
            advice = "Teaching takes flash behind the job: enlarge `store`, or deploy less data."
        return RefusedError(f"{message} are free. {advice}", reply)
    detail = _FAILURES.get(code) or " ".join(filter(None, (code, reply.keys.get("key"))))
    return RefusedError(f"the board refused `{reply.verb}`: {detail}.", reply)


def training_failure(status: Status) -> FirmwareError:
    if status.error == "crash-loop":
        why = (
            f"it crashed at {status.crashes} starts in a row ({status.crash_reason}). "
            "Fix the cause, then run the same `hil train` command to go on"
        )
    elif status.corpus_damaged and status.error != "not-finite":
        return FirmwareError(DATA_DAMAGED, cause="corrupt")
    else:
        why = describe_failure(status.error)
    return FirmwareError(f"training stopped after step {status.step}: {why}.", cause=status.error)
