"""How training starts, pauses, fails and goes on, as docs/reference/protocol.md says."""

import pytest

from hil.checks.continuity import check_fields
from hil.learners.text.suite import job_specs
from hil.learners.text.trials import noise_corpus
from hil.procedures.job_fixture import JobFixture, StoreOptions, require
from hil.procedures.raw_requests import (
    READ_AHEAD_BYTES,
    ask,
    ask_all,
    expect_answers,
    framed,
    frames_after,
)
from hil.procedures.store_format import (
    ARRAYS_AT,
    CRASHES_AT,
    DATASET_AT,
    DIVERGED_AT,
    MARK,
    Checkpoint,
)
from hil.procedures.virtual_board import VirtualBoard
from hil.protocol.frames import Value
from hil.protocol.state import read_array
from hil.results.job_mark import TEST_JOB_MARK
from hil.suite.virtual import OnVirtual

_FOR_GOOD = 10**6
_NAN = b"\xff" * 4
_LIMITS = "limits data=" + "A" * 16


@pytest.fixture
def virtual(on_virtual: OnVirtual) -> VirtualBoard:
    virtual = on_virtual("pausing and failing in training")
    virtual.restart(weak_flash=True, stepped=True)
    return virtual


def _train(virtual: VirtualBoard, steps: int, when: str, **expected: object) -> None:
    virtual.client.train(steps)
    require(check_fields(when, vars(virtual.client.wait()), **expected))


def test_reading_weights_pauses_it(virtual: VirtualBoard, job_fixture: JobFixture) -> None:
    """The checkpoints make time pass, without which the board would not listen as it trains."""
    client = virtual.client
    with job_fixture.stored(job_specs.least(1), StoreOptions("trial", 1)) as job:
        virtual.impose(weak_flash=False)
        client.weights(0)
        client.train(1)
        assert client.hash().step == 1, "`train` does not end the pause"
        client.train()
        for _ in range(2):
            _, step = client.weights(0)
            virtual.run_for(2.9)
            job.expect("2.9 s after `weights`", state="training", step=step)
        expect_answers(client, "in a pause", {"ok": ["load", "stop", "hash"]})
        job.expect("after `stop` in a pause", state="ready", step=step)


def test_no_other_model_is_saved_as_the_jobs(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    client = on_virtual("replacing a stored job's model").client
    with job_fixture.stored(job_specs.least(1), StoreOptions("trial")) as job:
        for command in ("write offset=0 data=AAAAAA==", "configure width=2 context=2", "release"):
            when = f"after `{command}`"
            expect_answers(
                client, when, {"ok": ["load", command], "no-job": ["checkpoint", _LIMITS]}
            )
            job.expect(when, loaded=False)


def test_a_checkpoint_counts_the_time_of_its_step(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    virtual, spec = on_virtual("the format of a stored job"), job_specs.small(1, steps=9)
    with job_fixture.stored(spec, StoreOptions("trial", 1)) as job:
        job.train(1)
        saved = Checkpoint.read(virtual, virtual.slots()[0], spec.array_bytes)
        assert saved.elapsed_us >= saved.step_us + saved.us, (
            f"a step took {saved.step_us:,} µs and its checkpoint {saved.us:,}, but that records "
            f"{saved.elapsed_us:,} in all"
        )


def test_it_goes_on_after_the_flash_has_failed(
    virtual: VirtualBoard, job_fixture: JobFixture
) -> None:
    client, sound = virtual.client, {"state": "ready", "error": "none"}

    def fail_to_save(step: int) -> None:
        virtual.impose(sound_flash_calls=0, failing_flash_calls=_FOR_GOOD)
        _train(virtual, 9, "with a flash that fails", state="failed", error="flash", step=step)
        virtual.impose(failing_flash_calls=0)

    with job_fixture.stored(job_specs.small(1, steps=5), StoreOptions("trial", 2)) as job:
        fail_to_save(2)
        _train(virtual, 1, "when it tries again", **sound, step=3, saved_step=0)
        fail_to_save(4)
        client.checkpoint()
        job.expect("after a checkpoint that worked", **sound, saved_step=4)
        fail_to_save(5)
        _, during = ask_all(client, ["train", "status"])
        require(check_fields("as it tries again", during.keys, error="none"))
        client.wait()
        job.expect("when only its last checkpoint was left", **sound, job="finished")
        virtual.impose()
        _train(virtual, 1, "when it has finished", **sound, step=5)
        assert not virtual.chip.calls(), "a job that has finished is saved again"
        expect_answers(client, "when it has finished", {"no-job": [_LIMITS]})


def test_it_ends_at_what_is_not_finite(virtual: VirtualBoard, job_fixture: JobFixture) -> None:
    client, spec = virtual.client, job_specs.diverging()
    failed = {"state": "failed", "error": "not-finite"}
    with job_fixture.stored(spec, StoreOptions("trial", 1, eval_every=1)):
        _train(virtual, 9, "when an evaluation overflows", **failed, step=1, saved_step=0)
    client.configure(spec.job, step=spec.steps)
    client.request("write", offset=0, data=_NAN)
    _train(virtual, 1, "with a NaN that no later step can show", **failed)
    expect_answers(client, "after it has failed", {
        "not-finite": ["train"], "bad-argument": [f"store mode=trial eval_every={TEST_JOB_MARK}"],
    })  # fmt: skip


def test_it_rewinds_only_to_a_sound_checkpoint(
    virtual: VirtualBoard, job_fixture: JobFixture
) -> None:
    client = virtual.client
    with job_fixture.stored(job_specs.least(1), StoreOptions("trial", 1)) as job:
        _train(virtual, 1, "after a step", saved_step=1)
        older, weights = client.status(), read_array(client, 0)
        _train(virtual, 1, "after two steps", saved_step=2)
        virtual.write(DIVERGED_AT, MARK)
        virtual.restart()
        client.load()
        require(check_fields("in `rewind`", ask(client, "rewind").keys, step=1))
        job.expect("after `rewind`", step=1, loss=older.loss, saved_step=2)
        assert read_array(client, 0) == weights, "`rewind` gave the wrong weights"
        virtual.impose(sound_flash_calls=0, failing_flash_calls=1)
        expect_answers(client, "with a flash that fails", {"flash": ["rewind"]})
        virtual.flip_bit(virtual.slots()[1] + ARRAYS_AT)
        expect_answers(client, "with the older checkpoint damaged", {
            "corrupt": ["rewind"], "no-model": ["hash"], "no-job": ["checkpoint"],
        })  # fmt: skip


def test_a_job_that_is_being_loaded_shows_its_checkpoint(
    virtual: VirtualBoard, job_fixture: JobFixture
) -> None:
    """Each `status` lies past what the board reads at once, so it is met at a later yield."""
    client, gap = virtual.client, b"\n" * (READ_AHEAD_BYTES + 200)
    with job_fixture.stored(job_specs.large(1, steps=9), StoreOptions("trial", 1)) as job:
        virtual.impose(weak_flash=False)
        client.train(1)
        client.wait()
        client.release()
        lines = gap.join([framed("@>7 load"), *(framed(f"@>{n} status") for n in range(8, 12))])
        for reply in frames_after(client, lines):
            if reply.number > 7 and not reply.is_event:
                state = "ready" if reply.keys["loaded"] == "1" else "idle"
                require(check_fields("during `load`", reply.keys, state=state, step=1, steps=9))
        job.expect("after `load`", loaded=True)


def test_status_takes_little_stack_within_other_work(
    virtual: VirtualBoard, job_fixture: JobFixture
) -> None:
    """Its frames lie on top of that work's, and only if it happens to come then."""
    client, gap = virtual.client, b"\n" * (READ_AHEAD_BYTES + 200)
    with job_fixture.stored(job_specs.large(1, steps=9), StoreOptions("trial", 1)):
        virtual.impose(weak_flash=False)
        client.train(1)
        client.wait()
        free = []
        for polls in (0, 40):
            virtual.restart()
            statuses = (framed(f"@>{8 + n} status") for n in range(polls))
            frames_after(client, gap.join([framed("@>7 load"), *statuses]))
            free.append(client.memory().stack0_free_min)
        assert free[0] - free[1] < 512, (
            f"`status` during `load` takes {free[0] - free[1]:,} more bytes of stack"
        )


def test_a_crash_is_remembered(virtual: VirtualBoard, job_fixture: JobFixture) -> None:
    client, rows = virtual.client, bytearray(b"\xff" * 32)
    virtual.impose(stepped=False)
    with job_fixture.stored(job_specs.least(1), StoreOptions("detached", 10**9)) as job:
        for at, reason in ((4, "brownout"), (8, "panic"), (19, "watchdog")):
            virtual.restart(reason)
            job.expect(f"after a reset by {reason}", crash_reason=reason)
            rows[at] = 0
        assert virtual.read(CRASHES_AT, 32) == rows, "the crashes are not stored as the format says"
        for command in ("load", "discard confirm=1"):
            virtual.impose(sound_flash_calls=1, failing_flash_calls=1)
            expect_answers(client, "with a flash that fails", {"flash": [command]})
            job.expect(f"after `{command}` has failed", crashes=3, error="crash-loop")


def test_a_repair_of_the_corpus_fails_with_the_flash(
    virtual: VirtualBoard, job_fixture: JobFixture
) -> None:
    client, spec = virtual.client, job_specs.least(1)
    with job_fixture.stored(spec, StoreOptions("trial", 1)) as job:
        _train(virtual, 1, "after a step", saved_step=1)
        virtual.flip_bit(DATASET_AT)
        virtual.restart()
        expect_answers(client, "with its corpus damaged", {"corrupt": ["load"]})
        expect_answers(client, "with its corpus damaged", {"ok": ["load salvage=1"]})
        expect_answers(client, "once it is salvaged", {"corrupt": ["load"]})
        client.upload(spec.corpus)
        for when in virtual.failing_at([(1, False), (2, False)]):
            expect_answers(client, f"when {when} of the repair", {"flash": ["load"]})
            job.expect(f"after {when} of the repair", corpus_damaged=True, loaded=False)
        client.load()
        job.expect("after the repair", corpus_damaged=False, loaded=True, error="none")


def test_an_upload_replaces_the_model_and_the_corpus(
    virtual: VirtualBoard, job_fixture: JobFixture
) -> None:
    client, corpus = virtual.client, noise_corpus(2, 100_000)
    job_fixture.configure(job_specs.least(1))
    keys = {**corpus.announcement[1], "sha256": corpus.sha256}
    require(check_fields("in `corpus`", client.request("corpus", **keys).keys, have=0))
    found = client.request("chunk", offset=0, data=corpus.blob[:9]).keys
    require(check_fields("in `chunk`", found, received=9))
    expect_answers(client, "with part of a corpus", {
        "no-model": ["hash"], "bad-corpus": ["commit"], "no-corpus": ["chunk offset=9 data=AA=="],
    })  # fmt: skip
    pieces = range(0, len(corpus.blob), 512)
    chunks: list[dict[str, Value]] = [
        {"offset": at, "data": corpus.blob[at : at + 512]} for at in pieces
    ]
    # The board looks at the tokens only if the hash is right.
    for sha256, code, passes in (("0" * 64, "bad-corpus", 1), (corpus.sha256, "ok", 2)):
        client.request("corpus", **keys | {"sha256": sha256})
        list(client.request_each("chunk", chunks))
        virtual.impose()
        replies = ask_all(client, ["memory", "commit", "memory"])
        require(check_fields("in `commit`", {"code": "ok", **replies[1].keys}, code=code))
        before, after = (call.watchdog_feeds for call in virtual.chip.calls())
        assert after - before >= passes * (len(corpus.blob) // 4096), "`commit` seldom yields"
    require(check_fields("in `corpus` again", client.request("corpus", **keys).keys, have=1))


def test_an_evaluation_is_counted_only_if_asked(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    client = on_virtual("the counters").client
    job_fixture.configure(job_specs.small(1, steps=9))
    expect_answers(client, "after `eval`", {"ok": ["eval"], "no-probe": ["counters first=0"]})
    expect_answers(client, "after `eval count=1`", {"ok": ["eval count=1", "counters first=0"]})
