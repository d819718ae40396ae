"""The generic tests of the protocol, and a stream's answers to requests that it cannot serve."""

import base64
import hashlib
import struct
from itertools import pairwise

import numpy as np
import pytest

from hil.board import Board
from hil.procedures.raw_requests import ask, expect_answers, expect_keys
from hil.procedures.signals import split
from hil.protocol.tensors import array_bytes, list_tensors
from hil.suite.stream.example import Example, ReferenceReplay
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

_SHORT_SIGNAL_FRAMES = 15_000


def _scores(*points: tuple[int, float]) -> str:
    packed = b"".join(struct.pack("<If", *point) for point in points)
    return f"scores data={base64.b64encode(packed).decode()}"


@pytest.fixture
def own_verbs() -> list[str]:
    return [
        "replay", "feed", "fed", "order", "orders", "phase", "radio", "preflight", "scores",
        "deploy", "change", "changeable", "live", "saved",
    ]  # fmt: skip


@pytest.fixture
def unrepeatable(board: Board, example: Example) -> str:
    example.start(board.client)
    return _scores((5, 1))


def test_a_command_says_what_it_lacks(
    on_virtual: OnVirtual, example: Example, reference_replay: ReferenceReplay
) -> None:
    virtual, deploy = on_virtual("refusing bad requests"), "deploy time_s=2000000000"
    client = virtual.client
    virtual.restart()
    expect_answers(client, "with no model", {
        "no-model": ["replay", "phase", "order what=restart", _scores((5, 1)), deploy, "hash",
                     "steps first=1", "history first=0", "saved slot=65536 offset=0"],
        "no-job": ["live", "checkpoint", "change", "job", "load", "radio region=none change=1",
                   "exported"],
        "unknown-command": ["train", "eval", "store"],
        "bad-argument": ["radio region=none", "radio region=US915 sf=11", "radio region=MARS",
                         "radio region=US915 keys=1 dev_eui=00", "exported what=all"],
    })  # fmt: skip
    example.start(client)
    size = len(reference_replay.state[0])
    expect_answers(client, "at the ends of the weights", {
        "ok": [f"weights offset={size}"],
        "bad-argument": [f"weights offset={size + 4}", f"write offset={size} data=AAAAAA==",
                         "weights offset=0 array=5", "write offset=0 array=4 data=AAAAAA==",
                         "configure steps=2 step=3", "configure seeded=0 step=1", "steps first=0",
                         "feed ms=1000", "feed flags=4", "tensor", "setting", "history"],
    })  # fmt: skip
    expect_answers(client, "with a new model", {
        "bad-argument": [_scores((0, 1)), _scores((5, 1), (5, 1)), _scores((10**9, 1)),
                         _scores((5, float("inf"))), "scores data=AAAA", "feed data=AA==",
                         "deploy time_s=999999999", "deploy time_s=3900000001",
                         f"{deploy} radio=1", f"{deploy} checkpoint_s=59", "weights offset=2"],
    })  # fmt: skip
    client.request("configure", **example.settings.settings())
    expect_answers(client, "before `replay`", {"no-model": ["feed data=AAAAAA=="], "ok": ["stop"]})
    expect_keys(client, {
        "plan": "params internal_bytes psram_bytes weights_bytes checkpoint_bytes flash_needed",
        "weights offset=0": "data step total", "steps first=1": "first data examples",
        "replay": "channels rate_hz period_s sleeps", "fed": "us at data",
    })  # fmt: skip
    secret = ask(client, "radio region=US915 0123456789abcdef")
    assert "key" not in secret.keys, "the reply to `radio` repeats a stray word, which may be a key"
    tensors, planned = list_tensors(client), client.plan(example.settings)
    sizes = [len(array) for array in reference_replay.state]
    listed = [array_bytes(tensors, array) for array in range(len(sizes))]
    assert not tensors or listed[0] == sizes[0], f"its tensors name {listed}, of {sizes} bytes"
    assert planned.checkpoint_bytes > sum(sizes), "`plan` leaves too little room for a checkpoint"


def test_it_reports_its_latest_scores_and_its_weights(board: Board, example: Example) -> None:
    client = board.client
    replay = example.start(client)
    scores = replay.play_all(split(example.signal, [_SHORT_SIGNAL_FRAMES])[:1]).scores
    recent = [step.loss for step in client.steps(1)]
    assert recent == scores[-128:][:64], "`steps` does not give the oldest of the last 128 scores"
    newest = [step.loss for step in client.steps(max(1, len(scores) - 1))]
    assert newest == scores[-2:], "`steps` does not give the scores from `first` on"
    history = client.history()
    ends = [0, *(point.step for point in history)]
    means = [np.mean(scores[start:end]) for start, end in pairwise(ends)]
    close = pytest.approx(means, abs=1e-3 * max(map(abs, [0, *scores])))
    assert ends[-1] == len(scores) and [point.train_loss for point in history] == close, (  # noqa: PT018
        "`history` does not give the means of the scores"
    )
    assert client.hash().sha256 == hashlib.sha256(replay.save()[0]).hexdigest(), (
        "`hash` is not that of the weights"
    )
    last = client.metrics()
    for name, (lowest, highest) in client.extremes().items():
        outside = last[name] < lowest or last[name] > highest  # NaN is neither
        assert not outside, f"{name} is outside the extremes that `metrics` gives"
