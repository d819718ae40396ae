"""A live job outlives damaged flash, failing flash, crashes and upgrades."""

from hil.checks.continuity import check_fields
from hil.procedures import damage, earlier_jobs, endless
from hil.procedures.job_fixture import answer, require
from hil.procedures.raw_requests import expect_answers
from hil.procedures.store_format import HISTORY_AT
from hil.procedures.virtual_board import RECORD_BYTES
from hil.results.job_mark import TEST_JOB_MARK
from hil.suite.stream.field import YEAR_2065_S, InField
from hil.suite.stream.journal import RECORDS

_FOR_GOOD, _FLASH_FAILED = 10**6, 8

# The offset of a word in a record, and a value that this firmware cannot understand.
_FOREIGN_CHANGES = {
    "a kept slot that does not exist": (52, 33), "a change of unknown settings": (56, 24),
    "a change to a setting out of range": (60, 2**31 - 1),
}  # fmt: skip


def test_it_goes_on_from_the_checkpoint_before_a_damaged_one(in_field: InField) -> None:
    field = in_field("damaged checkpoints", of_library=True, stepped=True, fault="no-sensor")
    virtual, client = field.virtual, field.client
    field.deploy()
    client.request("change", checkpoint_s=604_800)
    client.request("preflight")  # which pauses the job
    newest, older, *_ = virtual.slots()
    virtual.flip_bit(newest + HISTORY_AT + 16)
    step = virtual.read_word(older + 24)
    virtual.restart("panic", fault=None)
    when = "with its newest checkpoint damaged"
    assert field.live().checkpoint_s == 604_800, f"{when}, it lost a change of its settings"
    require(check_fields(when, vars(client.status()), resumed_step=step, fallback=True))
    assert "crashed" in field.troubles(), "it does not report that it crashed"
    field.expect_scores(when)

    damage.check_foreign_manifests(virtual)


def test_it_leaves_alone_what_it_cannot_read(in_field: InField) -> None:
    field = in_field("damaged checkpoints", of_library=True, stepped=True, fault="no-sensor")
    virtual, client = field.virtual, field.client
    field.deploy()
    client.request("change", checkpoint_s=604_800)
    client.request("preflight")  # which pauses the job
    record = virtual.slots()[0]
    sound = virtual.read(record, RECORD_BYTES)
    for what, (at, word) in _FOREIGN_CHANGES.items():
        virtual.rewrite_record(record, at, word)
        virtual.restart()
        assert client.status().job == "unknown", f"it took {what}"
        virtual.write(record, sound)
    virtual.restart(fault=None)
    field.expect_scores("once its records were sound again")


def test_a_failed_flash_call_does_not_end_it(in_field: InField) -> None:
    field = in_field("failing flash", of_library=True, stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client
    field.deploy_old()
    for command in ("radio region=none change=1", "change", "order what=restart", "checkpoint",
                    "saved slot=0 offset=0"):  # fmt: skip
        virtual.impose(sound_flash_calls=0, failing_flash_calls=_FOR_GOOD)
        expect_answers(client, "with a flash that fails", {"flash": [command]})
        virtual.impose(failing_flash_calls=0)
    field.expect("after orders that the flash refused", restarted_s=0, troubles=_FLASH_FAILED)
    saved_step = client.checkpoint().step
    for when, _ in virtual.with_each_flash_failure(virtual.restart, dense=2):
        assert client.status().guarded, f"when {when} of a boot, the job was not guarded"
        if client.status().job == "endless" and (live := endless.read_live(client)).failure:
            assert live.error == "flash", f"when {when} of a boot, its error was {live.error}"
    virtual.wait_for(lambda: not endless.read_live(client).failure, "it does not try again")
    assert client.status().resumed_step >= saved_step, "a flash call that failed lost a checkpoint"


def test_deploy_says_when_it_has_failed(in_field: InField) -> None:
    """The flash fails from each call on that reads or writes the journal. Then each allocation
    fails."""
    field = in_field("failures in `deploy`", of_library=True, stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client

    def deploy(**conditions: int) -> str:
        virtual.impose(failing_flash_calls=0, failing_allocation=None)
        client.discard()
        client.request("configure", **field.example.settings.settings())
        virtual.impose(**conditions)
        return answer(client, "deploy", time_s=YEAR_2065_S, eval_windows=TEST_JOB_MARK)

    field.deploy()
    deploy()
    kinds = [call.kind for call in virtual.chip.calls()]
    calls, allocations = sum(kind in "rwem" for kind in kinds), kinds.count("a")
    for left in (1, 2, 3, 4, 5, RECORDS):
        code = deploy(sound_flash_calls=calls - left, failing_flash_calls=_FOR_GOOD)
        assert code == "flash", f"when its last {left} flash calls fail, `deploy` answers {code}"
    for number in range(allocations):
        code = deploy(failing_allocation=number)
        assert code == "no-memory", f"when allocation {number + 1} fails, `deploy` answers {code}"
    virtual.impose(failing_allocation=None)


def test_a_job_of_an_earlier_release_goes_on(in_field: InField) -> None:
    field = in_field("resuming a job of an earlier release", of_library=True, stepped=True)
    for when, job in earlier_jobs.boot_each(field.virtual):
        live = field.live()
        assert live.region == job.region and live.alarms >= job.alarms, (  # noqa: PT018
            f"{when}, the journal's radio or its count of alarms was lost"
        )
        field.expect_scores(when)
