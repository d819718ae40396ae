"""The library's checks of a stored job, and those that need a job that trains."""

import struct
import zlib
from dataclasses import replace

import numpy as np

from hil.checks import cadence
from hil.checks.continuity import check_fields
from hil.learners.text.job_spec import TextJobSpec
from hil.learners.text.settings import Job
from hil.learners.text.suite import job_specs
from hil.learners.text.suite.small import (
    small_corpus,
    small_job,  # noqa: F401
)
from hil.learners.text.trials import noise_corpus
from hil.procedures.job_fixture import JobFixture, StoreOptions, require
from hil.procedures.raw_requests import ask, ask_all
from hil.procedures.store_format import BLOCK_BYTES, Checkpoint, history, record
from hil.results.job_mark import TEST_JOB_MARK
from hil.suite.library.test_scores import awkward_reals, expect_real
from hil.suite.library.test_store import (  # noqa: F401
    store,
    test_a_checkpoint_changes_only_its_slot,
    test_a_failed_read_revokes_no_checkpoint,
    test_a_job_has_the_documented_defaults,
    test_a_job_is_stored_as_the_format_says,
    test_a_job_needs_room_for_two_slots,
    test_a_stored_setting_is_held_to_its_range,
    test_it_resumes_from_the_newest_sound_checkpoint,
    test_long_work_feeds_the_watchdog,
    test_storing_fails_with_the_flash,
)
from hil.suite.virtual import OnVirtual

_MOST_BOUNDS = 20


def test_the_forecast_holds_for_a_run_of_years(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    """The checkpoints are written here, with the times of large models on a real board."""
    virtual = on_virtual("a run of years")
    spec = replace(job_specs.least(seed=1), corpus=noise_corpus(2, 300))
    arrays = [bytes(size) for size in spec.array_bytes]
    # The last two intervals divide the schedule, and the schedule less one step.
    for options in (
        StoreOptions("trial", eval_every=70_000),
        *(StoreOptions("trial", every) for every in (100_000, 333_667)),
    ):
        with job_fixture.stored(spec, options) as job:
            for step, step_us, us in ((70_000, 70_000, 2**31), (spec.steps - 9, 2**29, 24_000_000)):
                checkpoint = Checkpoint(1, step, history([step]), arrays, us, step_us=step_us)
                checkpoint.write(virtual, BLOCK_BYTES)
                job.client.release()
                job.client.load()
                status = job.expect("from a checkpoint", step=step, step_us=step_us)
                require(cadence.check_interval(status, job.cadence))
                require(cadence.check_time_left(status, job.cadence, tolerance=0))


def test_an_automatic_checkpoint_comes_at_its_very_step(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    """Steps take no time on this clock, so their average falls, and the interval grows."""
    virtual, spec = on_virtual("a run of years"), job_specs.least(seed=1)
    virtual.restart(flash_clock=True)
    step, arrays = 70_000, [bytes(size) for size in spec.array_bytes]
    saved = Checkpoint(1, step, history([step]), arrays, us=100_000, step_us=2_000_000)
    with job_fixture.stored(spec, StoreOptions("trial")) as job:
        saved.write(virtual, BLOCK_BYTES)
        job.client.release()
        job.client.load()
        for unsaved in (1, 2, 3):
            job.client.train(1)
            interval = job.cadence.interval(step, saved.us, job.client.wait().step_us)
            when = f"{unsaved} steps into an interval of {interval}"
            job.expect(when, saved_step=step + unsaved * (unsaved == interval))
        assert job.status.saved_step > step, "no automatic checkpoint fell due"


def test_a_loss_keeps_every_bit(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    virtual, spec = on_virtual("real numbers of any size"), job_specs.least(seed=1)
    numbers, arrays = awkward_reals(), [bytes(size) for size in spec.array_bytes]
    with job_fixture.stored(spec, StoreOptions("trial")):
        for loss, heldout in zip(numbers[::2], numbers[1::2], strict=False):
            Checkpoint(1, 1, history([1]), arrays, 1, loss, heldout).write(virtual, BLOCK_BYTES)
            found = ask_all(virtual.client, ["release", "load", "status"])[-1].keys
            expect_real(found.get("loss", ""), loss)
            expect_real(found.get("heldout", ""), heldout)


def test_it_reads_every_field_of_the_first_manifest(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    """The jobs that were kept from an earlier release are small, and have none of the flags."""
    virtual, spec = on_virtual("resuming a job of an earlier release"), job_specs.small(1, 9)
    job, corpus = spec.job, spec.corpus
    job_fixture.configure(spec)
    virtual.client.store(**vars(StoreOptions("trial")))
    for flags, heldout in ((1, 0.0), (2, 0.5), (4, 1.5), (7, 2.5), (8, 0.0)):
        virtual.write(0, 2 * record(b"HILJ", 1, struct.pack(
            "<6I32s7If3If", 2, 70_001, 70_002, TEST_JOB_MARK, len(corpus.tokens), corpus.vocab,
            bytes.fromhex(corpus.sha256), job.context, job.width, 7, flags, 70_003, 300, 70_004,
            0.25, BLOCK_BYTES, 2 * BLOCK_BYTES, 70_005, heldout,
        )))  # fmt: skip
        virtual.restart()
        found = {**ask(virtual.client, "status").keys, **ask(virtual.client, "job").keys}
        due = {
            "mode": "trial", "checkpoint_every": 70_001, "eval_every": 70_002, "seed": 70_003,
            "steps": 70_004, "checkpoint_us": 70_005, "eval_windows": TEST_JOB_MARK,
            "tokens": len(corpus.tokens), "vocab": corpus.vocab, "sha256": corpus.sha256,
            "context": job.context, "width": job.width, "ffn": 7, "batch": 300, "lr": "2.5e-1",
            "compact": flags & 1, "plain": flags >> 1 & 1, "workers": 1 if flags & 4 else 2,
            "seeded": 1, "first_heldout": np.float32(heldout or "nan"),
        }  # fmt: skip
        found["first_heldout"] = str(np.float32(found.get("first_heldout", "inf")))
        when = f"from a manifest of version 1 with the flags {flags}"
        require(check_fields(when, found, **due if flags < 8 else {"job": "unknown"}))


def test_slow_steps_are_timed_and_averaged(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    """The slow clock runs 10,000 times as fast, and no CPU does such a step in 7 µs."""
    virtual = on_virtual("a run of years")
    client = virtual.client
    virtual.restart(fault="slow")
    job_fixture.configure(TextJobSpec(Job(width=48, context=8, batch=2, steps=30), small_corpus()))
    before = client.status()
    client.train()
    after, records = client.wait(), client.steps(1)
    require(cadence.check_averages(before, after, records))
    assert max(each.us for each in records) > 2**16, "the times of its steps are cut short"
    assert client.steps(2**16 + 1) == [], "`steps` gives steps that have not been done"


def test_a_figure_that_never_arrives_misses_its_limit(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    client = on_virtual("limits that the board judges").client
    for must_arrive, verdict in ((None, None), (0, "missed"), (_MOST_BOUNDS - 1, "missed")):
        bounds = b"".join(bytes(11) + bytes([n == must_arrive]) for n in range(_MOST_BOUNDS))
        with job_fixture.stored(job_specs.small(1, steps=2), StoreOptions("trial", 1)) as job:
            client.request("limits", data=bounds)
            for due in (None, verdict):
                step = job.train(1).step
                require(check_fields(
                    f"after step {step} of 2", client.request("job").keys,
                    limits_crc=zlib.crc32(bounds), verdict_on_limits=due,
                ))  # fmt: skip


def test_a_run_counts_its_own_time_and_no_other(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    """Only the flash takes time on this clock, so steps and evaluations take none."""
    virtual = on_virtual("the format of a stored job")
    client, spec = virtual.client, replace(job_specs.least(1), corpus=noise_corpus(2, 3000))
    virtual.restart(weak_flash=True, flash_clock=True)
    job_fixture.configure(spec)
    for keys, windows in (({}, 128), ({"windows": 2**16 + 1}, spec.heldout)):
        found = client.request("eval", **keys).keys
        require(check_fields(f"in `eval` with {keys}", found, windows=windows, us=0))
    client.request("store", mode="trial", eval_every=TEST_JOB_MARK)
    found = client.request("job").keys
    require(check_fields("by default", found, checkpoint_every=0, eval_windows=128))
    client.request("store", mode="trial", checkpoint_every=2, eval_windows=TEST_JOB_MARK)
    elapsed_us = 0
    for steps in (1, 4, 2):
        require(check_fields("by default", client.request("job").keys, eval_every=0))
        virtual.impose()
        client.memory()
        client.train(steps)
        status = client.wait()
        client.memory()
        first, *_, last = virtual.chip.calls()
        elapsed_us += last.clock_us - first.clock_us
        when = f"at step {status.step}"
        require(check_fields(when, vars(status), elapsed_us=elapsed_us, step_us=0))


def test_large_numbers_reach_their_commands(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    virtual, spec = on_virtual("a run of years"), job_specs.least(1)
    client, events = virtual.client, virtual.client.exchange.link.events
    virtual.restart(weak_flash=True)
    client.upload(spec.corpus)
    client.configure(spec.job, step=70_000)
    client.train(1, count=True)
    client.wait()
    require(check_fields("in the event of its first step", events["step"].keys, step=70_001))
    counters = client.request("counters", first=2**16).keys
    assert counters.keys() == {"boot", "next"}, "`counters` gives some past the last"
    require(check_fields("in `train`", client.request("train", steps=70_000).keys, until=140_001))
    client.stop()
    client.wait()

    upload = f"examples=1 heldout=1 sha256={'0' * 64}"
    ask(client, f"dataset bytes={2**31 - 1} {upload}")  # which frees the model and the corpus
    empty = client.memory()
    for length in (empty.psram_free + 1, empty.psram_free, 70_000):
        free = empty.psram_free if length > empty.psram_free else empty.psram_largest
        virtual.impose(failing_allocation=0)
        require(check_fields(
            "with no room for a dataset", ask(client, f"dataset bytes={length} {upload}").keys,
            code="no-memory", heap="psram", needed=length, free=free,
        ))  # fmt: skip
