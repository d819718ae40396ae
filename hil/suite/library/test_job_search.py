"""Every app tells a job that it cannot run from stray data, guards it, and discards it safely."""

from collections.abc import Iterator

from hil.checks.continuity import check_fields
from hil.procedures import store_format
from hil.procedures.job_fixture import NO_JOB, answer, require
from hil.procedures.raw_requests import READ_AHEAD_BYTES, expect_answers, framed, frames_after
from hil.procedures.store_format import BLOCK_BYTES, DISCARDED_AT, MARK, SECTOR_BYTES, record
from hil.procedures.virtual_board import MANIFESTS, RECORD_BYTES
from hil.suite.virtual import OnVirtual

_FIRST, _SECOND = MANIFESTS
_LATER_JOB = record(b"HILJ", 99)


def _contents(last_block: int) -> Iterator[tuple[str, dict[int, bytes], str]]:
    """Yields what is in flash, its bytes by their offsets, and the `job` that `status` gives."""
    stray, checkpoint = {_FIRST: b"HILx", _SECOND: b"HILx"}, record(b"HILC", 1)
    yield "a manifest of version 0", {_FIRST: record(b"HILJ", 0)}, "unknown"
    yield "another learner's manifest of version 1", {_FIRST: record(b"HILJ", 1)}, "unknown"
    yield "only the second copy of a manifest", {_SECOND: _LATER_JOB}, "unknown"
    yield "a manifest whose first copy was being written", {_FIRST: _LATER_JOB[:-1]}, "none"
    for at in (_SECOND, _SECOND + RECORD_BYTES - 1):
        yield "two broken copies of a manifest", {_FIRST: b"HILJ", at: b"\0"}, "damaged"
    yield "a broken second copy of a manifest", {_SECOND: b"HILJ"}, "damaged"
    yield "a manifest that was being discarded", {_SECOND: b"HILJ", DISCARDED_AT: MARK}, "none"
    torn = {_SECOND: b"HILJ", DISCARDED_AT: MARK[:-1]}
    yield "a broken manifest, and half a mark of discarding", torn, "damaged"
    foreign = {_FIRST: record(b"HILx", 1), BLOCK_BYTES: checkpoint[:-1]}
    yield "another program's data", stray | foreign, "none"
    for at in (BLOCK_BYTES, last_block):
        yield f"a checkpoint at {at:,} and no manifest", stray | {at: checkpoint}, "damaged"


def test_it_knows_whether_the_flash_holds_a_job(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("guarding another app's job")
    blocks = range(BLOCK_BYTES, virtual.board.identity.store_bytes, BLOCK_BYTES)
    for block in blocks:
        virtual.write(block, b"\xff" * RECORD_BYTES)
    for what, contents, job in _contents(blocks[-1]):
        virtual.write(0, b"\xff" * 2 * SECTOR_BYTES)
        for at, content in contents.items():
            virtual.write(at, content)
        virtual.restart()
        found = vars(virtual.client.status())
        require(check_fields(f"with {what}", found, job=job, guarded=job != "none", error="none"))
        for at, content in contents.items():
            virtual.write(at, b"\xff" * len(content))


def test_it_discards_a_job_in_the_order_that_survives_a_power_cut(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("failing flash")
    client = virtual.client

    def plant_job() -> None:
        virtual.write(0, (_LATER_JOB * 2).ljust(2 * SECTOR_BYTES, b"\xff"))

    def discard() -> str:
        plant_job()
        return answer(client, "discard", confirm=True)

    plant_job()
    virtual.restart(weak_flash=True, stepped=True, sound_flash_calls=0, failing_flash_calls=9)
    found = vars(client.status())
    require(check_fields("when it cannot read the flash", found, guarded=True, error="flash"))
    virtual.impose(failing_flash_calls=0)
    client.memory()
    virtual.run_for(1)
    client.memory()
    before, after = (call.watchdog_feeds for call in virtual.chip.calls())
    assert after > before, "the firmware does not feed the watchdog while it is idle"

    plant_job()
    virtual.impose()
    said = [frame.word for frame in frames_after(client, framed("@>7 discard confirm=1"))]
    assert said == ["ok"], f"`discard`, which is too brief for a beat, brought {said}"
    calls = virtual.chip.calls()
    due = [("w", at, len(MARK)) for at in (DISCARDED_AT, *MANIFESTS)] + [("e", 0, SECTOR_BYTES)]
    require(store_format.check_changes("`discard`", calls, due))

    for when in virtual.failing_at(store_format.telling_calls(calls)):
        assert (code := discard()) == "flash", f"when {when}, `discard` was answered {code}"
        remains = _LATER_JOB in virtual.read(0, 2 * RECORD_BYTES)
        found = vars(client.status())
        require(check_fields(f"after {when} in `discard`", found, guarded=remains))

    # The line may split the two requests, and so hold the second back for too long.
    lines = (
        framed("@>7 discard confirm=1") + b"\n" * (READ_AHEAD_BYTES + 200) + framed("@>8 memory")
    )
    virtual.impose()
    assert any(frames_after(client, lines)[0].number == 8 for _ in range(20)), (
        "`memory` is not answered while the flash is being changed"
    )
    assert virtual.chip.calls()[0].kind != "c", "a flood of input holds a command back"


def test_it_runs_with_no_data_partition(on_virtual: OnVirtual) -> None:
    virtual, when = on_virtual("another size of data partition"), "with no data partition"
    virtual.restart(store_bytes=0)
    for _ in range(2):
        require(check_fields(when, vars(virtual.client.status()), **NO_JOB))
        expect_answers(virtual.client, when, {"ok": ["discard confirm=1"]})
