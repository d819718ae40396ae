"""A stored job is written and read as docs/reference/checkpoints.md says, to the byte."""

import hashlib
import itertools
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pytest

from hil.checks.continuity import check_fields
from hil.procedures import store_format
from hil.procedures.job_fixture import NO_JOB, answer, require
from hil.procedures.raw_requests import (
    READ_AHEAD_BYTES,
    ask,
    ask_all,
    check_beats,
    expect_answers,
    framed,
    frames_after,
    frames_since,
)
from hil.procedures.store_format import (
    ARRAYS_AT,
    BLOCK_BYTES,
    DATASET_AT,
    HISTORY_AT,
    HISTORY_BYTES,
    HISTORY_POINTS,
    MARK,
    MORE_SLOTS_AT,
    SECTOR_BYTES,
    SETTINGS_AT,
    SUPERSEDED_AT,
    Change,
    Checkpoint,
    Layout,
    erases,
    history,
)
from hil.procedures.virtual_board import MANIFESTS, RECORD_BYTES, VirtualBoard
from hil.protocol.settings import MAX_STEPS
from hil.protocol.state import read_array, read_state
from hil.suite.library.small_job import SmallJob
from hil.suite.virtual import OnVirtual
from hil.virtual.conditions import Call

_TIMED_BYTES = 12_288  # how much of a slot `store` writes, to estimate a checkpoint's time
_PIECE_BYTES = 1024  # how much it writes at a time
_OLD_STEP = 900_000_000
_STRAY_WORD = b"\x55" * 4


class Store:
    """The data partition of a board on which only the flash takes time."""

    def __init__(self, virtual: VirtualBoard, job: SmallJob) -> None:
        self.virtual, self.job, self.client = virtual, job, virtual.client
        virtual.restart(weak_flash=True, flash_clock=True, stepped=True)
        job.configure(self.client)
        self.state = read_state(self.client)
        dataset_bytes = len(job.data.blob) if job.data else 0
        self.layout = Layout.of(self.state, dataset_bytes, virtual.board.identity.store_bytes)

    def prepare(self, *, written: bool) -> None:
        """Leaves a new model, and no job. One that is written is stored with a checkpoint."""
        self.client.discard()
        self.job.configure(self.client, step=_OLD_STEP * written)
        if written:
            self.client.request("write", offset=0, data=self.state[0][:4])

    def create(self, *, written: bool = False) -> Mapping[str, str]:
        self.prepare(written=written)
        return self.store_prepared()

    def store_prepared(self) -> Mapping[str, str]:
        self.virtual.impose()
        reply = ask(self.client, self.job.store_command).keys
        require(check_fields("asked to store a new model", reply, code=None))
        return reply

    def count_feeds(self, command: str) -> int:
        """Returns how often the firmware feeds the watchdog in a command, or a few more."""
        self.virtual.impose()
        ask_all(self.client, ["memory", command, "memory"])
        first, *_, last = self.virtual.chip.calls()
        return last.watchdog_feeds - first.watchdog_feeds

    def unload(self) -> None:
        if self.job.is_endless:
            self.client.request("preflight", **self.job.keys)
        else:
            self.client.release()

    def calls(self) -> list[Call]:
        """Returns the calls of the flash, but for those of an endless job's journal."""
        journal = range(DATASET_AT, BLOCK_BYTES * self.job.is_endless)
        calls = self.virtual.chip.calls()
        return [call for call in calls if call.kind in "rwe" and call.offset not in journal]

    def read(self, slot: int) -> Checkpoint:
        return Checkpoint.read(self.virtual, slot, list(map(len, self.state)))

    def writes(self, slot: int) -> list[Change]:
        parts = Checkpoint(0, 0, bytes(HISTORY_BYTES), self.state).parts
        return [("w", slot + at, len(part)) for at, part in parts.items()]


@pytest.fixture
def store(on_virtual: OnVirtual, small_job: SmallJob) -> Store:
    return Store(on_virtual("the format of a stored job"), small_job)


def _first(calls: Sequence[Call], kind: str, offset: int) -> int:
    found = [n for n, call in enumerate(calls) if (call.kind, call.offset) == (kind, offset)]
    assert found, f"the flash was never {'erased' if kind == 'e' else 'written'} at {offset:,}"
    return found[0]


def _estimate_us(calls: Sequence[Call], layout: Layout) -> int:
    """Scales up the times of erasing one block of the second slot, and of writing its start."""
    start, slot = _first(calls, "e", layout.slots[1]), layout.slots[1]
    end = next(call for call in calls[start:] if not slot <= call.offset < slot + BLOCK_BYTES)
    erase_us, write_us = (
        b.clock_us - a.clock_us for a, b in (calls[start : start + 2], (calls[start + 1], end))
    )
    whole, part = layout.slot_bytes - HISTORY_AT, min(layout.slot_bytes, _TIMED_BYTES) - HISTORY_AT
    return erase_us * layout.slots.step // BLOCK_BYTES + write_us * whole // part


@pytest.mark.parametrize("written", [False, True], ids=["seeded", "written"])
def test_a_job_is_stored_as_the_format_says(store: Store, written: bool) -> None:
    virtual, client, job, layout = store.virtual, store.client, store.job, store.layout
    first, second, *more = layout.slots
    store.prepare(written=written)
    log_bytes = client.exchange.link.log.size_bytes
    reply = store.store_prepared()
    client.memory()  # whose call gives the clock at the end
    began, *_, ended = every_call = virtual.chip.calls()
    calls, described = store.calls(), dict(ask(client, "job").keys)
    del described["boot"]
    asked = {key: value for key, value in job.keys.items() if not isinstance(value, float)}
    init_hash = hashlib.sha256(store.state[0]).hexdigest()[:32] if written else None
    require(check_fields(
        "in its reply to `job`", described, **asked, **job.options, seeded=int(not written),
        init_hash=init_hash, first_heldout="nan", exported=0, limits_crc=None,
        verdict_on_limits=None, dataset_bytes=len(job.data.blob) if job.data else 0,
    ))  # fmt: skip
    for key in job.keys.keys() - asked.keys():
        stored, given = (struct.pack("f", float(keys[key])) for keys in (described, job.keys))
        assert stored == given, f"{key}={job.keys[key]!r} was stored as {described[key]}"

    estimate_us, learner = _estimate_us(calls, layout), virtual.board.identity.learner
    sizes = {"state_bytes": sum(map(len, store.state)), "estimate_us": estimate_us}
    dataset_keys = list(job.data.announcement[1]) if job.data else []
    due = store_format.manifest(
        described, learner, client.settings(), layout, dataset_keys=dataset_keys, **sizes
    )
    for copy in MANIFESTS:
        found = virtual.read(copy, RECORD_BYTES)
        wrong = [at for at in range(0, RECORD_BYTES, 4) if found[at : at + 4] != due[at : at + 4]]
        assert not wrong, f"the manifest at {copy} has wrong words at the offsets {wrong}"
    due_erases = [
        ("e", 0, SECTOR_BYTES), *erases(0, first, BLOCK_BYTES), ("e", first, SECTOR_BYTES),
        ("e", second, BLOCK_BYTES), *(("e", slot, SECTOR_BYTES) for slot in more),
        *erases(first, layout.slot_bytes * written, BLOCK_BYTES),
    ]  # fmt: skip
    require(store_format.check_changes("storing", [c for c in calls if c.kind == "e"], due_erases))

    writes = [call for call in calls if call.kind == "w" and call.length > len(MARK)]
    assert [call.offset for call in writes[-2:]] == [*MANIFESTS], "the manifest is not written last"
    timed = max(
        c.offset + c.length - second
        for c in writes
        if c.offset in range(second, second + layout.slots.step)
    )
    assert 0 <= min(layout.slot_bytes, _TIMED_BYTES) - timed < _PIECE_BYTES, (
        f"it times the writing of {timed:,} bytes, to estimate that of {layout.slot_bytes:,}"
    )
    if not job.is_endless:
        require(check_fields("in `store`", reply, us=ended.clock_us - began.clock_us))
        blocks = range(BLOCK_BYTES, layout.slot_bytes, BLOCK_BYTES)
        marks = {virtual.read(slot + at, 4) for slot in layout.slots[written:] for at in blocks}
        assert marks == {MARK}, "a trial's empty slots do not start out as used ones"

    work_ms = math.ceil((ended.clock_us - began.clock_us) / 1000)
    longest_ms = max(b.clock_us - a.clock_us for a, b in itertools.pairwise(every_call)) // 1000
    require(check_beats(frames_since(client, log_bytes), work_ms, longest_ms))

    us = estimate_us
    if written:
        erased = max(n for n, call in enumerate(calls) if (call.kind, call.offset) == ("e", first))
        us = calls[_first(calls, "w", first)].clock_us - calls[erased].clock_us
        assert 0.85 < estimate_us / us < 1.15, f"it estimated {estimate_us:,} µs, and took {us:,}"
        due_first = Checkpoint(1, _OLD_STEP, history([], origin=_OLD_STEP), store.state, us)
        assert store.read(first).parts == replace(due_first, elapsed_us=us).parts, (
            "the first checkpoint does not hold the state that was written, its step and its time"
        )
    for when in ("after it was stored", "after a restart"):
        require(check_fields(when, ask(client, "job").keys, **described))
        require(check_fields(
            when, vars(client.status()), job="endless" if job.is_endless else "unfinished",
            steps=MAX_STEPS, saved_step=_OLD_STEP * written, checkpoint_us=us, fallback=False,
            checkpoint_every=job.options["checkpoint_every"], loaded=True, error="none",
        ))  # fmt: skip
        if when == "after it was stored":
            virtual.restart(weak_flash=False)
            client.load()


def test_long_work_feeds_the_watchdog(store: Store) -> None:
    client, size = store.client, len(store.state[0])
    client.request("write", offset=size - 4, data=b"\xff" * 4)  # NaN, which storing stops at
    feeds = {command: store.count_feeds(command) for command in ("hash", store.job.store_command)}
    store.create(written=True)
    store.unload()
    for command, count in {**feeds, "load": store.count_feeds("load")}.items():
        assert count > size // 2048, f"`{command}` yields {count} times in {size:,} bytes"
    store.virtual.impose()
    require(check_fields("in `load`", ask(client, "load").keys, step=_OLD_STEP))
    assert all(call.offset < BLOCK_BYTES for call in store.calls()), (
        "`load` of a job that is loaded reads its checkpoint, and so loses the work since"
    )
    client.discard()
    require(check_fields("after `discard`", vars(client.status()), **NO_JOB, loaded=False))


def test_a_job_has_the_documented_defaults(store: Store) -> None:
    client = store.client
    client.request("configure", **store.job.settings)
    ask(client, store.job.store_command)
    found = ask(client, "job").keys
    steps = MAX_STEPS if store.job.is_endless else 1000
    require(check_fields("with no such keys given", found, seed=1, steps=steps, workers=2))
    if store.job.is_endless:
        commands = ["configure", "release", "write offset=0 data=AAAAAA=="]
        expect_answers(client, "with an endless job", {"guarded": commands})
    for what, at, word, job in (
        ("a schedule of one step", 88, 1, "endless" if store.job.is_endless else "unfinished"),
        ("the mode of another kind of app", 8, 2 if store.job.is_endless else 3, "unknown"),
    ):
        store.virtual.rewrite_record(MANIFESTS[1], at, word)
        store.virtual.restart()
        require(check_fields(f"with {what} in the manifest", vars(client.status()), job=job))


@pytest.mark.parametrize("written", [False, True], ids=["seeded", "written"])
def test_a_checkpoint_changes_only_its_slot(store: Store, written: bool) -> None:
    """An endless job erases sector by sector beforehand, and does not count that time. Nor does
    any job count the time in which it answers `job`, which reads the flash."""
    client, layout = store.client, store.layout
    store.create(written=written)
    unit = SECTOR_BYTES if store.job.is_endless else BLOCK_BYTES
    lines = framed("@>7 checkpoint") + b"\n" * (READ_AHEAD_BYTES + 200) + framed("@>8 job")
    for index in (1, 2) if written else (0, 1):
        slot, older = (layout.slots[n % len(layout.slots)] for n in (index, index - 1))
        store.virtual.impose()
        frames, calls = frames_after(client, lines), store.calls()
        due = [*erases(slot, layout.slot_bytes, unit), *store.writes(slot)]
        due += [("w", older + SUPERSEDED_AT, len(MARK))]
        require(store_format.check_changes(f"checkpoint {index + 1}", calls, due))
        began = ("w", slot + HISTORY_AT) if store.job.is_endless else ("e", slot)
        timed = calls[_first(calls, *began) : _first(calls, "w", slot) + 1]
        us = sum(b.clock_us - a.clock_us for a, b in itertools.pairwise(timed) if a.offset >= slot)
        found, when = store.read(slot), f"in checkpoint {index + 1}"
        require(check_fields(when, vars(found), sequence=index + 1, us=us))
        for frame in (frame for frame in frames if frame.word == "saved" or frame.number == 7):
            if frame.word != "beat":
                require(
                    check_fields(f"{when}'s `{frame.word}`", frame.keys, step=found.step, us=us)
                )
        require(check_fields(when, vars(client.status()), checkpoint_us=us, saved_step=found.step))


def _damaged(sound: Checkpoint) -> Iterator[tuple[str, dict[int, bytes]]]:
    """Yields each kind of damage, and the parts of a checkpoint that has it."""
    parts, step = sound.parts, sound.step
    for what, at in (("history", HISTORY_AT), ("weights", ARRAYS_AT), ("last array", max(parts))):
        yield (
            f"a flipped bit in its {what}",
            parts | {at: parts[at][:-1] + bytes([parts[at][-1] ^ 1])},
        )
    for what, points in {
        "no stride": history([step], stride=0),
        "too long a stride": history([step], stride=MAX_STEPS + 1),
        "too many points": history(range(step - 255, step + 1), count=HISTORY_POINTS + 1),
        "two points at one step": history([step, step]),
        "a point at its origin": history([step], origin=step),
        "another last step": history([step - 2**16]),
    }.items():
        yield f"{what} in its history", replace(sound, history=points).parts


def test_it_resumes_from_the_newest_sound_checkpoint(store: Store) -> None:
    """The checkpoints are written here, and are those of a job that has run for years."""
    virtual, client, slots = store.virtual, store.client, store.layout.slots
    store.create()
    virtual.impose(weak_flash=False)
    step = _OLD_STEP + 2**16
    older = Checkpoint(2**16 - 1, _OLD_STEP, history([_OLD_STEP], stride=MAX_STEPS), store.state)
    newer = Checkpoint(
        2**16, step, history(range(step - 255, step + 1), origin=70_000), store.state,
        us=2**31, loss=1.5, heldout=2.5, step_us=3_000_000, elapsed_us=2**50,
    )  # fmt: skip

    def boot(when: str, parts: dict[int, bytes], **expected: object) -> None:
        for slot in {*slots[:2], slots[-1]}:
            virtual.write(slot, b"\xff" * HISTORY_AT)
        older.write(virtual, slots[-1])
        for at, content in parts.items():
            virtual.write(slots[0] + at, content)
        virtual.restart()
        if "has gone" in when:
            require(check_fields(f"{when}, at boot", vars(client.status()), fallback=True))
        answer(client, "load")
        require(check_fields(when, vars(client.status()), **expected))

    when = "with two sound checkpoints"
    boot(when, newer.parts, resumed_step=step, fallback=False, checkpoint_us=newer.us, loaded=True)
    points = [point.step for point in client.history()][:9]
    assert points == [*range(step - 255, step - 246)], f"{when}, its history begins with {points}"
    if not store.job.is_endless:
        progress = {
            key: getattr(newer, key) for key in ("loss", "heldout", "step_us", "elapsed_us")
        }
        require(check_fields(when, vars(client.status()), **progress))
    client.checkpoint()
    require(check_fields("in the next checkpoint", vars(store.read(slots[1])), sequence=2**16 + 1))

    for what, parts in _damaged(newer):
        when = f"when the newest checkpoint has {what}"
        boot(when, parts, resumed_step=older.step, saved_step=older.step, fallback=True)
        assert virtual.read(slots[0], len(MARK)) == MARK, f"{when}, it is left for the next boot"
    past = replace(newer, step=MAX_STEPS + 1, history=history([MAX_STEPS + 1]))
    boot("with a checkpoint past the schedule", past.parts, resumed_step=older.step, fallback=False)
    mark = {slots[-1] - slots[0] + SUPERSEDED_AT: MARK}
    boot("when the newest checkpoint has gone", mark, resumed_step=older.step, fallback=True)
    no_older = {slots[-1] - slots[0]: MARK}
    for marked in (mark, {SUPERSEDED_AT: MARK}):
        when = "when every checkpoint has gone"
        boot(when, marked | no_older, resumed_step=0, fallback=True, error="none")
    spoiled = newer.parts | {ARRAYS_AT: _STRAY_WORD * 4}
    boot(when := "when its only checkpoint is damaged", spoiled | no_older, resumed_step=0)
    assert _STRAY_WORD not in read_array(client, 0)[:16], f"{when}, it keeps those weights"
    later = {0: store_format.record(b"HILC", 3)}
    boot("with a checkpoint of a later version", later, job="unknown", guarded=True)


def test_storing_fails_with_the_flash(store: Store) -> None:
    virtual, client = store.virtual, store.client
    store.create(written=True)
    calls = virtual.chip.calls()
    calls = calls[: max(n for n, c in enumerate(calls) if c.offset == MANIFESTS[1]) + 1]
    failures = virtual.failing_at(
        store_format.telling_calls(calls), lambda: store.prepare(written=True)
    )
    for when in failures:
        expect_answers(client, f"when {when}", {"flash": [store.job.store_command]})
        is_stored = virtual.read(0, 4) == b"HILJ"
        assert (client.status().job != "none") == is_stored, (
            f"after {when}, `status` does not say whether the flash holds a job"
        )

    store.create(written=True)
    virtual.flip_bit(store.layout.slots[0] + ARRAYS_AT)
    virtual.restart(weak_flash=False)
    when = "when its written state is damaged"
    expect_answers(client, when, {"no-checkpoint": ["load"]})
    require(check_fields(when, vars(client.status()), job="failed", error="no-checkpoint"))


def test_one_failure_of_the_flash_costs_no_checkpoint(store: Store) -> None:
    virtual, client = store.virtual, store.client
    store.create()
    virtual.impose()
    client.checkpoint()
    calls, slots = virtual.chip.calls(), iter(store.layout.slots[1:])
    for when in virtual.failing_at(store_format.telling_calls(calls)):
        expect_answers(client, f"when {when}", {"ok": ["checkpoint"]})
        store.read(next(slots))

    virtual.impose(sound_flash_calls=0, failing_flash_calls=10**6)
    expect_answers(client, "with a worn slot", {"flash": ["checkpoint"]})
    virtual.impose(failing_flash_calls=0)
    _, slot, saved = next(slots), next(slots), client.request("checkpoint")
    require(check_fields("after a slot has failed", saved.keys, slot=slot))


def test_a_slot_that_fails_costs_no_other_checkpoint(store: Store) -> None:
    """The flash fails as each checkpoint's record is read back, which leaves that record whole."""
    virtual, client, slots = store.virtual, store.client, store.layout.slots[:3]
    virtual.restart(store_bytes=slots.stop)
    store.create()
    virtual.impose()
    client.checkpoint()
    calls = [call for call in virtual.chip.calls() if call.kind in "rwe"]
    first, sound_calls = store.read(slots[0]), _first(calls, "w", slots[0]) + 1
    for _ in range(3):
        virtual.impose(sound_flash_calls=sound_calls, failing_flash_calls=10**6)
        expect_answers(client, "with a flash that fails", {"flash": ["checkpoint"]})
    assert store.read(slots[0]).parts == first.parts, "it gave up its only checkpoint's slot"
    virtual.impose(failing_flash_calls=0)
    for slot in (slots[2], slots[0]):
        client.checkpoint()
        newest, older = (store.read(at).sequence for at in virtual.slots()[:2])
        assert (virtual.slots()[0], newest) == (slot, older + 1), (
            f"after a slot has failed, the checkpoint at {slot:,} is not the next in sequence"
        )


def test_a_job_needs_room_for_two_slots(store: Store) -> None:
    virtual, client, job, slots = store.virtual, store.client, store.job, store.layout.slots
    needed = slots[1] + slots.step
    virtual.restart(store_bytes=needed - SECTOR_BYTES, weak_flash=False)
    store.prepare(written=False)
    preflight = " ".join(["preflight", *(f"{key}={value!s}" for key, value in job.keys.items())])
    for command in (job.store_command, *[preflight] * job.is_endless):
        require(check_fields(
            f"in `{command.split()[0]}` on a data partition that is too small",
            ask(client, command).keys, code="no-flash", needed=needed, free=needed - SECTOR_BYTES,
        ))  # fmt: skip
    virtual.restart(store_bytes=needed)
    store.prepare(written=False)
    commands = [*[preflight] * job.is_endless, job.store_command, "checkpoint", "checkpoint"]
    expect_answers(client, "on a data partition that is just large enough", {"ok": commands})
    for size, is_readable in ((needed - SECTOR_BYTES, False), (needed, True)):
        virtual.restart(store_bytes=size)
        assert client.status().readable == is_readable, (
            f"on a partition of {size:,} bytes, a job of {needed:,} is {client.status().job}"
        )


def test_a_stored_setting_is_held_to_its_range(store: Store) -> None:
    """This tries the last setting of each type, with the values just outside its range."""
    virtual, client = store.virtual, store.client
    store.create()
    replies = ask_all(client, [f"setting index={index}" for index in range(24)])
    for index, row in {
        each.keys.get("type"): (n, each.keys) for n, each in enumerate(replies)
    }.values():
        at = SETTINGS_AT + 4 * index
        sound, words = virtual.read_word(at), []
        if "word" in row:
            words = [len(client.settings()[index].choices)]
        elif "min" in row:
            dtype = np.float32 if row["type"] == "real" else np.uint32
            least, most = np.array([dtype(row["min"]), dtype(row["max"])]).view(np.uint32).tolist()
            words = [most + 1, *[least - 1] * (0 < least < most)]
        for word in words:
            virtual.rewrite_record(MANIFESTS[0], at, word)
            virtual.restart(weak_flash=False)
            when = f"with the bits {word:#x} for {row['name']} in the manifest"
            require(check_fields(when, vars(client.status()), job="unknown"))
        virtual.rewrite_record(MANIFESTS[0], at, sound)


def test_a_failed_read_revokes_no_checkpoint(store: Store) -> None:
    """A weak supply may cause a misread bit, so the firmware reads again before it gives up."""
    virtual, client = store.virtual, store.client
    store.create(written=True)
    store.unload()
    slot = virtual.slots()[0]
    virtual.impose()
    client.load()
    calls = [call for call in virtual.chip.calls() if call.kind in "rwe"]
    numbers = [_first(calls, "r", slot + at) for at in (0, HISTORY_AT, ARRAYS_AT)]
    failures = [*((number, False) for number in numbers), (numbers[-1], True)]
    for when in virtual.failing_at(failures, store.unload):
        expect_answers(client, f"when {when}", {"ok" if "silently" in when else "flash": ["load"]})
        client.load()
        found = vars(client.status())
        require(check_fields(f"after {when} of `load`", found, fallback=False, loaded=True))


def test_the_rotation_spares_the_checkpoint_that_a_restart_keeps(store: Store) -> None:
    """The job is given three slots, of which the last is kept."""
    virtual, client, slots = store.virtual, store.client, store.layout.slots[:3]
    store.create(written=True)
    for manifest in MANIFESTS:
        virtual.rewrite_record(manifest, MORE_SLOTS_AT, 1)
    virtual.restart(weak_flash=False)
    client.checkpoint()
    used = []
    client.request("order", what="restart")
    kept = client.request("checkpoint", kept=True).integer("slot")
    for _ in range(2):
        used += [client.request("checkpoint").integer("slot") for _ in range(3)]
        virtual.restart()
    others = [slot for slot in slots if slot != kept]
    assert used in (others * 3, others[::-1] * 3), f"it keeps {kept:,}, and wrote {used}"
    assert store.read(kept).step >= _OLD_STEP, "the kept checkpoint is not from before the restart"
