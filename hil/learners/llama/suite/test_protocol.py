"""The generic tests of the protocol, and the answers to requests that come at the wrong time."""

import time
from dataclasses import replace

import pytest

from hil.checks.continuity import check_fields
from hil.checks.counters import check_counters
from hil.learners.llama.suite.models import GPT, SMALL, STORIES_260K, Shelf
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
    test_the_board_says_all_that_it_should_of_itself,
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
    expect_answers(client, "at the limits", {
        "ok": ["generate temperature=100", "generate temperature=0.01e+4", "next most=64",
               "generate temperature=1000000000000000000000e-19", "psram_test rounds=1"],
        "bad-argument": ["generate temperature=100.00001", "generate temperature=0.0101E4",
                         "generate seed=4294967296", "next most=0", "psram_test rounds=257"],
    })  # fmt: skip


def test_it_describes_its_model_and_its_work(on_virtual: OnVirtual, shelf: Shelf) -> None:
    client = on_virtual("the counters").client
    for shape, precision, workers in ((GPT, "float32", 1), (STORIES_260K, "int8", 2)):
        generator = shelf.put(shape, precision)[2]
        generator.client.request("reload", **{"workers": 1} if workers == 1 else {})
        held = generator.held()
        said = held.architecture, held.precision, held.vocab, held.context
        assert said == (shape.architecture, precision, shape.vocab, shape.context), f"it has {held}"
        generator.start("rust", 5, 1, endless=True, count=True)
        new = generator.finish()
        assert new.prompt_us > 0, "the prompt took no time"
        counters = client.counters()
        require(check_counters(counters, us=new.us))
        assert (counters["phases"] > 0) == (workers > 1), f"{workers} workers have {counters}"
        generator.start("rust", 0, 1)
        assert not any(client.counters().values()), "a new text begins with the last one's counters"
        assert generator.finish().us == 0, "a new text begins with the last one's time"


def test_absent_keys_take_their_defaults(on_virtual: OnVirtual, shelf: Shelf) -> None:
    client = on_virtual("the defaults").client
    generator = shelf.put(replace(GPT, width=8, ffn=8), "float32")[2]
    generator.start("", 256, 0.8, 1)
    expected = generator.finish().tokens
    generator.start("rust", 300, 1, 2)
    client.request("generate")
    assert generator.finish().tokens == expected, "`generate` has other defaults than it should"
    client.request("reload")
    expect_answers(client, "after `reload`", {"bad-argument": ["generate prompt_bytes=1"]})
    expect_answers(client, "with a text", {
        "ok": ["prompt offset=0 data=cg==", "generate prompt_bytes=1 length=4294967295 seed=0",
               "next most=1", "tokens first=2", f"logits first={GPT.vocab}", "selftest seed=0"],
        "bad-argument": ["tokens first=3", f"logits first={GPT.vocab + 1}", "tokens", "logits",
                         "prompt data=cg==", "reload workers=0", "reload workers=3",
                         "selftest name=x"],
    })  # fmt: skip
    default, one, other = (
        client.request("selftest", **keys).data("checksums")
        for keys in ({}, {"seed": 1}, {"seed": 2**16 + 1})
    )
    assert default == one != other, "`selftest` ignores its seed, or its default is not 1"
    past_the_end = client.request("tokens", first=2).data()
    assert not past_the_end, f"past the last token, `tokens` gives {past_the_end!r}"


def test_next_works_for_a_tenth_of_a_second(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("how much `next` does")
    generator = shelf.put(replace(SMALL, context=64), "float32")[2]
    virtual.restart()  # The uptime then starts just below 2^32 ms.

    def fills_a_reply() -> bool:
        generator.start("", 99, 1, endless=True)
        return len(generator.advance().tokens) == 64

    assert any(fills_a_reply() for _ in range(20)), "`next` never gives 64 quick tokens at once"
    generator = shelf.put(replace(GPT, context=2000), "float32")[2]
    virtual.restart(fast_uptime=True)
    generator.start("r" * 2000, 1, 1)
    assert not generator.advance().tokens, "`next` does not reply until a long prompt is through"


def test_the_time_of_a_prompt_is_kept_apart(on_virtual: OnVirtual, shelf: Shelf) -> None:
    on_virtual("the times of a text")
    generator = shelf.put(GPT, "float32")[2]
    for prompt in ("rust", "r"):
        began = time.monotonic()
        generator.start(prompt, 2 * GPT.context, 1)  # The window slides, which is not the prompt.
        new = generator.finish()
        most_us = 1e6 * (time.monotonic() - began)
        assert (new.prompt_us > 0) == (len(prompt) > 1), f"{prompt!r} took {new.prompt_us} µs"
        assert new.prompt_us + new.us <= most_us, f"a text of {most_us:.0f} µs says {new}"
        counters = generator.client.counters()
        assert not any(counters.values()), "a text was counted, though that was not asked for"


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
        virtual.restart()
    client.discard()
    require(check_fields("after `discard`", vars(client.status()), **NO_JOB))
