"""The generic tests of the protocol, and the answers to requests that come at the wrong time."""

import pytest

from hil.checks.continuity import check_fields
from hil.checks.picture import Picture
from hil.learners.llama.suite.models import GPT, Shelf
from hil.procedures import earlier_jobs
from hil.procedures.job_fixture import NO_JOB, require
from hil.procedures.raw_requests import expect_answers
from hil.procedures.virtual_board import MANIFESTS
from hil.suite.test_protocol import (  # noqa: F401
    test_a_damaged_request_is_ignored,
    test_a_request_that_comes_twice_runs_once,
    test_every_command_refuses_a_key_that_it_does_not_know,
    test_requests_that_pile_up_are_all_answered,
    test_the_baud_rate_rises_and_falls_back,
)
from hil.suite.virtual import OnVirtual


@pytest.fixture
def own_verbs() -> list[str]:
    return [
        "model", "reload", "prompt", "generate", "next", "tokens", "logits", "counters", "selftest",
    ]  # fmt: skip


@pytest.fixture
def unrepeatable(shelf: Shelf) -> str:
    shelf.put(GPT, "float32")[2].start("", 9, 1)
    return "next most=1"


def test_a_command_says_what_it_lacks(on_virtual: OnVirtual, shelf: Shelf) -> None:
    client = on_virtual("refusing bad requests").client
    generator = shelf.put(GPT, "float32")[2]
    generator.reload()
    expect_answers(client, "with no text under way", {
        "no-job": ["next", "tokens first=0", "logits first=0"],
        "bad-argument": ["generate temperature=101", "generate temperature=x", "next most=65",
                         "generate prompt_bytes=1", "prompt offset=1 data=AA==", "reload memory=x"],
    })  # fmt: skip
    generator.start("", 5, 1, count=True)
    generator.finish()
    counted = client.counters()
    assert any(counted.values()), "a text that was generated with count=1 has no counters"


def test_it_guards_another_apps_job(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("guarding another app's job")
    client = virtual.client
    earlier_jobs.boot_from(virtual, "text-manifest-2")
    for job in ("unknown", "damaged"):
        require(
            check_fields("with a text job in flash", vars(client.status()), job=job, guarded=True)
        )
        for manifest in MANIFESTS * (job == "unknown"):
            virtual.flip_bit(manifest)
        virtual.restart(display=True, fast_uptime=True)
    assert Picture.read(virtual.look()).title == ["idle"], "the display keeps the job's picture"
    client.discard()
    require(check_fields("after `discard`", vars(client.status()), **NO_JOB))
