"""Stored jobs outlive damaged flash, failing flash, crashes and upgrades."""

from hil.checks.continuity import workers_used
from hil.learners.text.suite import job_specs
from hil.procedures import damage, earlier_jobs
from hil.procedures.job_fixture import JobFixture
from hil.protocol.dataset import Init
from hil.suite.virtual import OnVirtual


def test_a_damaged_checkpoint_or_manifest_is_never_trusted(
    on_virtual: OnVirtual, job_fixture: JobFixture, seed: int
) -> None:
    virtual, spec = on_virtual("damaged checkpoints"), job_specs.least(seed)
    damage.damage_checkpoints(virtual, job_fixture, spec)
    init = Init("another seed's", job_specs.least(seed ^ 1).fresh_weights)
    damage.lose_written_weights(virtual, job_fixture, spec, init)


def test_a_damaged_corpus_loses_no_weights(
    on_virtual: OnVirtual, job_fixture: JobFixture, seed: int
) -> None:
    spec = job_specs.least(seed)
    damage.damage_dataset(on_virtual("a damaged corpus"), job_fixture, spec, spec.corpus)


def test_a_failed_flash_call_loses_no_checkpoint(
    on_virtual: OnVirtual, job_fixture: JobFixture, seed: int
) -> None:
    damage.fail_flash(on_virtual("failing flash"), job_fixture, job_specs.least(seed))


def test_a_job_that_keeps_crashing_is_stopped(
    on_virtual: OnVirtual, job_fixture: JobFixture, seed: int
) -> None:
    damage.crash_repeatedly(on_virtual("a crash loop"), job_fixture, job_specs.least(seed))


def test_a_job_of_an_earlier_release_goes_on(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("resuming a job of an earlier release")
    client = virtual.client
    for when, job in earlier_jobs.boot_each(virtual):
        assert client.hash().sha256 == job.sha256, f"{when}, the weights have changed"
        stored = client.job()
        client.train(1, count=True)
        client.wait()
        workers = workers_used(client.counters())
        assert str(workers) == stored.keys["workers"], f"{when}, {workers} of the workers train"
        client.train()
        end = client.wait()
        assert end.job == "finished" and end.heldout < stored.first_heldout, (  # noqa: PT018
            f"{when}, training ended as {end.job}, with a held-out loss of {end.heldout:.3f}"
        )
        client.request("release")
        client.load()
        assert client.status().step == end.step, f"{when}, the last checkpoint does not load"
