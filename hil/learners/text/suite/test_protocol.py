"""The generic tests of the protocol, and the answers to requests that come at the wrong time."""

import base64
import struct
import time

import numpy as np
import pytest

from hil.board import Board
from hil.learners.text.job_spec import TextJobSpec
from hil.learners.text.settings import Job
from hil.learners.text.suite import job_specs
from hil.learners.text.suite.small import SMALL_JOB, small_corpus
from hil.learners.text.trials import noise_corpus
from hil.procedures.job_fixture import JobFixture, StoreOptions
from hil.procedures.raw_requests import ask, expect_answers
from hil.protocol.frames import Frame
from hil.protocol.state import write_state
from hil.results.job_mark import TEST_JOB_MARK
from hil.suite.test_protocol import (  # noqa: F401
    test_a_damaged_request_is_ignored,
    test_a_request_that_comes_twice_runs_once,
    test_each_setting_is_refused_past_its_limits,
    test_every_command_refuses_a_key_that_it_does_not_know,
    test_requests_that_pile_up_are_all_answered,
    test_the_baud_rate_rises_and_falls_back,
    test_the_board_says_all_that_it_should_of_itself,
)
from hil.suite.virtual import OnVirtual

_BOUND = "AAAAAAAAAAAAAAAA"  # one limit, in base64
_STEP_EVENT_GAP_S = 0.05


@pytest.fixture
def own_verbs() -> list[str]:
    return ["corpus", "symbols", "sample", "probe", "counters", "selftest"]


@pytest.fixture
def unrepeatable(board: Board) -> str:
    board.configure(SMALL_JOB, data=small_corpus())
    return "train steps=1"


def test_a_command_says_what_it_lacks(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    virtual, spec = on_virtual("refusing bad requests"), job_specs.least(seed=1)
    client, stored = virtual.client, f"store mode=trial eval_every={TEST_JOB_MARK}"
    virtual.restart()
    expect_answers(client, "with no corpus", {
        "no-corpus": ["configure", "plan width=2", "commit", "chunk offset=0 data=AA==",
                      "symbols first=0"],
        "no-model": ["train", "eval", "hash", "steps first=1", "history first=0", stored,
                     "weights offset=0", "write offset=0 data=AAAAAA==", "sample prompt=AA==",
                     "probe what=change", "counters first=0", "tensor index=0"],
        "no-job": ["checkpoint", "load", "rewind", "job", "exported", f"limits data={_BOUND}"],
        "no-memory": [f"dataset bytes={2**31 - 1} examples=1 heldout=1 sha256={'0' * 64}"],
        "bad-argument": [f"corpus tokens=9 vocab=2 sha256={digits}"
                         for digits in ("0" * 63, "0" * 65, "0" * 63 + "g", "A" * 64)],
    })  # fmt: skip
    job_fixture.configure(spec)
    size = spec.array_bytes[0]
    expect_answers(client, "with a new model", {
        "no-probe": ["probe what=change", "counters first=0"],
        "bad-argument": ["weights offset=2", f"weights offset={size + 4}", "store mode=endless",
                         "write offset=0 data=AA==", f"write offset={size} data=AAAAAA==",
                         "sample prompt=Ag==", "sample prompt=AA== temperature=hot",
                         "configure seeded=0", "configure steps=2 step=3", "limits data=AA==",
                         "configure width=5 heads=2", "configure recipe=fast compact=1",
                         "configure recipe=fast width=1025", "configure recipe=fast batch=65"],
        "ok": ["sample prompt=AA== temperature=1e-45", "sample prompt=AA== temperature=1E-99",
               f"weights offset={size}", "history first=9", "commit", "train steps=0"],
    })  # fmt: skip
    client.train(1)
    client.wait()
    expect_answers(client, "with a model that has trained", {"bad-argument": [stored]})
    client.configure(spec.job, start="stressed")
    expect_answers(client, "with a perturbed model", {"bad-argument": [stored]})
    with job_fixture.stored(spec, StoreOptions("trial")):
        expect_answers(client, "with a stored job", {
            "ok": [f"limits data={_BOUND}"], "guarded": [f"limits data={_BOUND}"],
            "no-job": ["rewind", "exported"],
        })  # fmt: skip


def test_what_cannot_be_stored_is_refused(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    virtual, spec = on_virtual("refusing bad requests"), job_specs.least(seed=1)
    client, stored = virtual.client, f"store mode=trial eval_every={TEST_JOB_MARK}"
    blob = spec.corpus.blob
    for shape in ((60, 1), (60, 257), (61, 2)):  # The corpus's size does not match these.
        keys = f"bytes={len(blob)} examples={shape[0]} heldout={shape[1]}"
        upload = f"dataset {keys} sha256={spec.corpus.sha256}"
        first, second = (base64.b64encode(part).decode() for part in (blob[:9], blob[9:]))
        # A host repeats a chunk whose reply was lost, but not with other bytes.
        expect_answers(client, f"with {keys}", {
            "ok": [upload, *[f"chunk offset=0 data={first}"] * 2, f"chunk offset=9 data={second}"],
            "bad-argument": [f"chunk offset=1 data={first}", f"chunk offset=20 data={second}"],
            "bad-corpus": ["commit"],
        })  # fmt: skip
    job_fixture.configure(spec)
    write_state(client, (b"\xff" * spec.array_bytes[0],))
    expect_answers(client, "with weights that are NaN", {"not-finite": [stored, "eval"]})
    job_fixture.configure(job_specs.diverging())
    client.train(5)
    client.wait()
    expect_answers(client, "after training diverged", {"bad-argument": [stored]})
    with job_fixture.stored(job_specs.diverging(), StoreOptions("trial", 1, 0)):
        client.train()
        client.wait()
        expect_answers(client, "after a stored job diverged", {
            "not-finite": ["checkpoint"], "ok": ["load"], "no-checkpoint": ["rewind"],
        })  # fmt: skip
    with job_fixture.stored(spec, StoreOptions("trial", eval_every=0)):
        job_fixture.configure(spec)
        client.train()
        expect_answers(client, "while another model trains", {"busy": ["load"], "ok": ["stop"]})
        client.wait()


def test_a_real_setting_keeps_every_bit(on_virtual: OnVirtual, job_fixture: JobFixture) -> None:
    client, spec = on_virtual("real numbers of any size").client, job_specs.least(seed=1)
    job_fixture.configure(spec)
    # The whole numbers lie halfway between two floats, or just past that.
    for lr in ("1e-9", "0." + "3" * 30, "0.1", "9.9999999", "123.456789", "1e+3", "1" * 25, "1E-44",
               "3.4028234e38", "16777217", "16777219", "1073741889"):  # fmt: skip
        ask(client, f"configure width=2 context=2 batch=1 lr={lr}")
        client.store(**vars(StoreOptions("trial", eval_windows=1)))
        text = client.job().keys["lr"]
        assert struct.pack("f", float(text)) == struct.pack("f", float(lr)), (
            f"lr={lr} came back as {text}"
        )


def test_the_events_say_what_the_commands_do(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    virtual = on_virtual("events")
    client, events = virtual.client, virtual.client.exchange.link.events

    def train(steps: int) -> Frame:
        events.clear()
        client.train(steps)
        return virtual.wait_for(lambda: events.get("done"), "training ends with no `done` event")

    with job_fixture.stored(job_specs.least(seed=1), StoreOptions("trial", 2000)):
        time.sleep(2 * _STEP_EVENT_GAP_S)
        first, began = train(1).number, time.monotonic()
        (record,), step = client.steps(1), events["step"].keys
        said = int(step["step"]), float(np.float32(step["loss"])), int(step["us"])
        assert said == (1, record.loss, record.us), f"the event of {record} says {dict(step)}"
        done = train(1999)
        status, saved = client.request("status").keys, events["saved"].keys
        assert done.keys == status, f"`done` says {dict(done.keys)}, and `status` {dict(status)}"
        assert (saved["step"], saved["us"]) == ("2000", status["checkpoint_us"]), (
            f"the event of the checkpoint of step 2,000 says {dict(saved)}"
        )
        most = 6 + (time.monotonic() - began) / _STEP_EVENT_GAP_S
        assert done.number - first <= most, f"2,000 quick steps sent {done.number - first} events"


def test_a_job_that_diverged_goes_back_a_checkpoint(
    on_virtual: OnVirtual, job_fixture: JobFixture
) -> None:
    client = on_virtual("rewinding a job that diverged").client
    job = Job(width=4, context=2, batch=1, steps=99, lr=300, seed=1)
    with job_fixture.stored(TextJobSpec(job, noise_corpus(11, 407)), StoreOptions("detached", 1)):
        hashes = []
        while client.status().job == "unfinished":
            hashes.append(client.hash())
            client.train(1)
            saved_step = client.wait().saved_step
        assert saved_step >= 2, f"a job that should diverge slowly did so at step {saved_step}"
        client.load()
        client.rewind()
        assert client.hash() == hashes[saved_step - 1], "`rewind` gave the wrong weights"
