"""What a stored job does when its flash is damaged or failing, or its firmware keeps crashing.
docs/reference/checkpoints.md promises each of these."""

from hil.checks.continuity import check_fields
from hil.procedures.job_fixture import JobFixture, StoredTestJob, StoreOptions, answer, require
from hil.procedures.store_format import ARRAYS_AT, DATASET_AT, HISTORY_AT
from hil.procedures.virtual_board import MANIFESTS, VirtualBoard
from hil.protocol.dataset import Dataset, Init
from hil.protocol.job_spec import JobSpec

_SPARE_HEADER_AT = 1024
_FOR_GOOD = 10**6
_TRIAL = StoreOptions("trial", 10**9, eval_windows=1)

# The offset in a manifest of each word that this firmware must understand, and a value that it
# cannot.
_FOREIGN_MANIFESTS = {
    "a later version": (4, 3), "an unknown mode": (8, 4), "no examples to evaluate": (20, 0),
    "another learner's settings": (68, 1), "more settings": (72, 25), "an unknown flag": (76, 8),
    "another size of state": (84, 4), "no steps": (88, 0), "too many steps": (88, 2**31),
    "another first slot": (96, 1 << 20), "another second slot": (100, 1 << 22),
    "a setting out of range": (108, 2**31 - 1), "too many slots": (204, 31),
}  # fmt: skip


def check_foreign_manifests(virtual: VirtualBoard) -> None:
    """The board must hold a job. It must leave alone any job that it cannot be sure to read."""
    client, sound = virtual.client, virtual.read(0, 2 * MANIFESTS[1])
    job = client.status().job

    def expect(what: str, state: str) -> None:
        virtual.restart()
        status = client.status()
        when = f"with {what} in the manifest"
        require(check_fields(when, vars(status), job=state, guarded=status.guarded or state != job))
        virtual.write(0, sound)

    try:
        for what, (at, word) in _FOREIGN_MANIFESTS.items():
            virtual.rewrite_record(MANIFESTS[0], at, word)
            expect(what, "unknown")
        for verb in ("job", "load"):
            if (code := answer(client, verb)) != "guarded":
                require([f"`{verb}` of a job of another version is answered {code}, not guarded"])
        virtual.flip_bit(MANIFESTS[0] + 30)
        expect("a damaged bit in one copy", job)
        virtual.flip_bit(MANIFESTS[0])
        virtual.flip_bit(MANIFESTS[1] + 30)
        expect("a different damaged bit in each copy", "damaged")
        for at in (30, 0):  # Only its checkpoints show that a job with no magic was there.
            for manifest in MANIFESTS:
                virtual.flip_bit(manifest + at)
            expect("a damaged bit in both copies", "damaged")
    finally:
        virtual.write(0, sound)
        virtual.restart()


def _save_steps(job: StoredTestJob, steps: int) -> list[str]:
    """Writes a checkpoint after each step. Returns the weights' hash at each step, from 0."""
    hashes = [job.client.hash().sha256]
    for _ in range(steps):
        job.train(1)
        job.checkpoint()
        hashes.append(job.client.hash().sha256)
    return hashes


def _expect_load(virtual: VirtualBoard, when: str, hashes: list[str], *steps: int) -> int:
    """Loads a trial from flash. It must be whole, and at one of these steps."""
    client = virtual.client
    client.release()
    if (code := answer(client, "load")) != "ok":
        require([f"{when}, `load` is answered {code}"])
    found = client.hash()
    if found.step not in steps or found.sha256 != hashes[found.step]:
        expected = " or ".join(map(str, steps))
        require([f"{when}, the job at step {found.step} lacks the weights of step {expected}"])
    return found.step


def damage_checkpoints(virtual: VirtualBoard, fixture: JobFixture, spec: JobSpec) -> None:
    with fixture.stored(spec, _TRIAL) as job:
        hashes = _save_steps(job, 2)
        check_foreign_manifests(virtual)
        for step, (slot, at) in zip(
            (1, 0), zip(virtual.slots(), (ARRAYS_AT, HISTORY_AT + 16), strict=True), strict=True
        ):
            virtual.flip_bit(slot + at)
            when = f"with the checkpoint of step {step + 1} damaged"
            for _ in range(2):  # The second boot finds it revoked.
                virtual.restart()
                _expect_load(virtual, when, hashes, step)
                job.expect(when, fallback=True, resumed_step=step)


def lose_written_weights(
    virtual: VirtualBoard, fixture: JobFixture, spec: JobSpec, init: Init
) -> None:
    with fixture.stored(spec, _TRIAL, init) as job:
        virtual.flip_bit(virtual.slots()[0] + ARRAYS_AT)
        job.client.release()
        answer(job.client, "load")
        job.expect("with its written weights damaged", job="failed", error="no-checkpoint")


def damage_dataset(
    virtual: VirtualBoard, fixture: JobFixture, spec: JobSpec, data: Dataset
) -> None:
    client, when = virtual.client, "with its dataset damaged"
    with fixture.stored(spec, StoreOptions("attached", 2, eval_windows=1)) as job:
        job.train(2)
        weights = client.hash()
        virtual.flip_bit(DATASET_AT)
        virtual.restart()
        client.wait()
        job.expect(when, error="corrupt", corpus_damaged=True, guarded=True, saved_step=2)
        client.load(salvage=True)
        if client.hash() != weights or answer(client, "eval") != "corrupt":
            require([f"{when}, `load salvage=1` must give the weights, and refuse to evaluate"])
        require(spec.check_export(client))
        virtual.flip_bit(_SPARE_HEADER_AT)
        if not list(spec.check_export(client)):
            require([f"{when}, and its spare header too, the export still looks sound"])
        client.upload(data)
        client.load()
        virtual.restart()
        job.status = client.status()
        job.expect_to_start_itself()
        job.expect("once the dataset was uploaded again", corpus_damaged=False, resumed_step=2)


def crash_repeatedly(virtual: VirtualBoard, fixture: JobFixture, spec: JobSpec) -> None:
    with fixture.stored(spec, StoreOptions("detached", 10**9, eval_windows=1)) as job:
        for count, reason in enumerate(("panic", "panic", "watchdog", "panic"), 1):
            virtual.restart(reason)
            when = f"after {count} crashes"
            job.expect(when, crashes=min(count, 3), job="failed" if count >= 3 else "unfinished")
        job.expect(when, error="crash-loop", crash_reason="watchdog", state="failed", guarded=True)
        job.client.load()
        job.expect("once a job that kept crashing was loaded", crashes=0, job="unfinished")
        virtual.restart("panic")
        job.client.checkpoint()
        virtual.restart("panic")
        job.expect("after a crash, a checkpoint and another crash", crashes=1)


def fail_flash(virtual: VirtualBoard, fixture: JobFixture, spec: JobSpec) -> None:
    """Fails each flash call of storing, saving, loading and booting in turn."""
    client, failing = virtual.client, virtual.with_each_flash_failure
    virtual.restart(weak_flash=True)
    fixture.configure(spec)
    hashes = [client.hash().sha256]

    def expect(when: str, code: str, *allowed: str) -> None:
        if code not in allowed:
            require([f"when {when}, the answer was {code}, not {' or '.join(allowed)}"])

    for when, code in failing(lambda: answer(client, "store", **vars(_TRIAL)), silently=True):
        expect(f"{when} of `store`", code, "ok", "flash")
        if code == "ok":
            virtual.restart()
            _expect_load(virtual, f"after {when} of `store`", hashes, 0)
    for calls, allowed in ((1, ["ok"]), (_FOR_GOOD, ["ok", "flash"])):
        del hashes[1:]
        fixture.configure(spec)
        client.store(**vars(_TRIAL))
        saved = 0
        _train_one(virtual, hashes)
        for when, code in failing(lambda: answer(client, "checkpoint"), calls=calls):
            expect(f"{when} of a checkpoint", code, *allowed)
            steps = (saved + 1,) if code == "ok" else (saved, saved + 1)
            saved = _expect_load(virtual, f"after {when} of a checkpoint", hashes, *steps)
            del hashes[saved + 1 :]
            _train_one(virtual, hashes)

    def load_all() -> str:
        """Announcing another dataset makes the board read the job's own from flash again."""
        answer(client, "dataset", bytes=1, examples=0, heldout=0, sha256="0" * 64)
        return answer(client, "load")

    for when, code in failing(load_all):
        expect(f"{when} of `load`", code, "ok", "flash")
        _expect_load(virtual, f"after {when} of `load`", hashes, saved)
    for when, _ in failing(virtual.restart):
        if (status := client.status()).job != "unfinished" and not status.guarded:
            require([f"when {when} of a boot, the job was taken for {status.job}, and not guarded"])
    _expect_load(virtual, "after flash calls failed at boot", hashes, saved)


def _train_one(virtual: VirtualBoard, hashes: list[str]) -> None:
    virtual.client.train(1)
    virtual.client.wait()
    hashes.append(virtual.client.hash().sha256)
