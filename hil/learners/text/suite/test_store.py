"""The library's checks of a stored job, and those that need a job that trains."""

import zlib
from dataclasses import replace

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
from hil.procedures.raw_requests import ask
from hil.procedures.store_format import BLOCK_BYTES, Checkpoint, history
from hil.results.job_mark import TEST_JOB_MARK
from hil.suite.library.test_store import (  # noqa: F401
    store,
    test_a_checkpoint_changes_only_its_slot,
    test_a_failed_read_revokes_no_checkpoint,
    test_a_job_has_the_documented_defaults,
    test_a_job_is_stored_as_the_format_says,
    test_it_resumes_from_the_newest_sound_checkpoint,
    test_long_work_feeds_the_watchdog,
)
from hil.suite.virtual import OnVirtual

_MOST_BOUNDS = 20


def test_the_forecast_holds_for_a_run_of_years(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    """The checkpoints are written here, with the times of large models on a real board."""
    virtual, spec = on_virtual("a run of years"), job_specs.least(seed=1)
    arrays = [bytes(size) for size in spec.array_bytes]
    for options in (StoreOptions("trial", eval_every=70_000), StoreOptions("trial", 70_001)):
        with job_fixture.stored(spec, options) as job:
            for step, step_us, us in ((70_000, 70_000, 2**31), (spec.steps - 9, 2**29, 24_000_000)):
                checkpoint = Checkpoint(1, step, history([step]), arrays, us, step_us=step_us)
                for at, content in checkpoint.parts.items():
                    virtual.write(BLOCK_BYTES + at, content)
                job.client.release()
                job.client.load()
                status = job.expect("from a checkpoint", step=step, step_us=step_us)
                require(cadence.check_interval(status, job.cadence))
                require(cadence.check_time_left(status, job.cadence))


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
    assert max(record.us for record in records) > 2**16, "the times of its steps are cut short"
    assert client.steps(2**16 + 1) == [], "`steps` gives steps that have not been done"


def test_a_figure_that_never_arrives_misses_its_limit(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    client = on_virtual("limits that the board judges").client
    for must_arrive, verdict in ((False, None), (True, "missed")):
        bounds = bytes(12 * _MOST_BOUNDS - 1) + bytes([must_arrive])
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
    for length, free in ((empty.psram_free + 1, empty.psram_free), (70_000, empty.psram_largest)):
        virtual.impose(failing_allocation=0)
        require(check_fields(
            "with no room for a dataset", ask(client, f"dataset bytes={length} {upload}").keys,
            code="no-memory", heap="psram", needed=length, free=free,
        ))  # fmt: skip
