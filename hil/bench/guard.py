"""The checks that keep a board's job from being destroyed by accident."""

from dataclasses import dataclass

from hil.bench.flash_job import FlashJob
from hil.errors import FirmwareError, UnavailableError
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset
from hil.protocol.replies import Identity, Status
from hil.protocol.settings import Settings

# See docs/reference/checkpoints.md. `plan` adds it up only for the dataset that is loaded.
_DATASET_AT, _BLOCK_BYTES = 8192, 1 << 16
_HEAP_OVERHEAD_BYTES = 1 << 14  # an allowance for block headers and alignment

CANNOT_READ = (
    "it cannot read the job, which is another learner's, or has settings or a state of a size that "
    "this build does not take"
)
UNREAD = "a job that its firmware cannot read. `hil recover` brings it back"
_OR_FORCE = "add --force to replace it, which saves a copy first"
# For each state of a job: what the board holds, and what to do other than destroy it.
_HELD = {
    "finished": (
        "a finished run's weights, which have not been exported",
        "Save them with `hil export`",
    ),
    "taught": (
        "a model with examples or lessons that have not been exported",
        "Save them with `hil export`",
    ),
    "endless": (
        "an endless job, and all that it has learned",
        "See it with `hil status`, or save it with `hil export`",
    ),
    "diverged": ("a detached run that diverged", "Save its last checkpoint with `hil export`"),
    "unknown": (
        "a run in a newer format than this release knows",
        "Use the release that stored it",
    ),
    "damaged": (
        "a damaged run: neither copy of its manifest is valid",
        "Keep an image of it with `esptool read-flash 0 ALL flash.bin`",
    ),
    "unfinished": (
        "an unfinished run, at step {step:,} of {steps:,}",
        "Watch it with `hil status`, or pick it up with the same `hil train` command",
    ),
}


@dataclass(frozen=True)
class Needs:
    """The job that a command must be able to fit on the board."""

    job: Settings
    data: Dataset
    stored: bool  # whether it must fit in flash as well as in memory
    psram: bool = True


def destroy_run(client: Client) -> None:
    client.status()  # the step time in the reply sets the timeout of the next command
    client.discard()


def refuse_if_too_large(client: Client, identity: Identity, needs: Needs) -> None:
    """Raises if the job cannot fit. It uses `plan`, as a guarded board will not try to allocate."""
    status, memory = client.status(), client.memory()
    plan, data_bytes = client.plan(needs.job, needs.data), len(needs.data.blob)
    heaps = memory.psram_free + memory.internal_free + memory.state_bytes - memory.static_bytes
    if status.readable and (status.loaded or status.working):
        heaps += client.job().dataset_bytes  # `state_bytes` leaves it out
    # Without PSRAM, examples that leave the model no room are read from the flash.
    data_in_ram = data_bytes if identity.psram_bytes or not identity.example_bytes else 0
    psram = plan.psram_bytes + data_in_ram + _HEAP_OVERHEAD_BYTES
    flash = flash_needed_bytes(data_bytes, plan.checkpoint_bytes)
    for place, cause, needed, there in (
        ("PSRAM", "no-memory", psram if identity.psram_bytes else 0, identity.psram_bytes),
        ("RAM", "no-memory", psram + plan.internal_bytes, heaps),
        ("flash", "no-flash", flash if needs.stored else 0, identity.store_bytes),
    ):
        if needed > there:
            raise FirmwareError(
                f"the model does not fit: with its data it needs {needed:,} bytes of {place}, "
                f"and the board has {there:,}. {needs.job.shrink_hint} "
                "The board's run has been kept.",
                cause=cause,
            )


def flash_needed_bytes(data_bytes: int, checkpoint_bytes: int) -> int:
    return _whole_blocks(_DATASET_AT + data_bytes) + 2 * _whole_blocks(checkpoint_bytes)


def _whole_blocks(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def refuse_if_guarded(status: Status) -> None:
    """Raises if the running firmware reports a guarded job. This needs no reset."""
    if not status.guarded:
        return
    state = "diverged" if status.error == "not-finite" else status.job
    held, hint = _HELD.get("taught" if status.taught else state, _HELD["unfinished"])
    held = held.format(step=status.step, steps=status.steps)
    what = UNREAD if state == "unknown" else f"{held}. {hint}"
    raise UnavailableError(f"the board holds {what}; or {_OR_FORCE}.", cause="guarded")


def guarded(job: FlashJob) -> UnavailableError:
    """Returns the error for a job that was found in flash, with no firmware answering for it."""
    return UnavailableError(
        f"the board holds {_held(job)}. Nothing was flashed. {recovery_hint(job)}; or {_OR_FORCE}.",
        cause="guarded",
    )


def stranded(job: FlashJob) -> UnavailableError:
    why = ", but its firmware is damaged or cannot read that" if job.readable else ""
    return UnavailableError(
        f"the board's flash holds {_held(job)}{why}. {recovery_hint(job)}.", cause="stranded"
    )


def cannot_keep(reason: str, what: str = "the board's job") -> UnavailableError:
    return UnavailableError(
        f"this build cannot go on with {what}: {reason}. The board keeps its firmware and its job. "
        "Use a build like the one that stored the job; or start a new job with --force, which "
        "saves a copy first.",
        cause="incompatible",
    )


def recovery_hint(job: FlashJob) -> str:
    """Returns the command that flashes firmware which can run the job."""
    if not job.readable:
        return _HELD[job.state][1]
    if job.state == "endless" and job.learner:
        return f"`hil deploy {job.learner} --keep-job` brings it back"
    place = "" if job.learner else " in the folder of the project that stored it"
    return f"`hil recover`{place} brings it back"


def _held(job: FlashJob) -> str:
    held = _HELD["taught" if job.taught_at else job.state][0].format(step=job.step, steps=job.steps)
    return f"{held} ({job.learner})" if job.learner else held
