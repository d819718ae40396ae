"""The live job works with the other sensor too, and refuses settings that neither can serve."""

from dataclasses import replace

import numpy as np

from hil.files.samples import Samples
from hil.procedures.raw_requests import expect_answers
from hil.procedures.replay import StreamPlan
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import InField, in_field  # noqa: F401
from hil.suite.stream.test_field import check_live_samples
from hil.suite.virtual import on_virtual  # noqa: F401

_RATE_HZ = 8000


def test_it_hears_through_the_microphone(in_field: InField) -> None:  # noqa: F811
    field = in_field("the microphone", fast_world=False)
    expect_answers(field.client, "with settings that the sensor lacks", {
        "bad-argument": [
            "preflight rate=100", "preflight sensor=microphone channels=2 rate=8000",
            *(f"preflight sensor=microphone channels=1 rate={hz}" for hz in (7999, 8000.5, 16001)),
        ],
    })  # fmt: skip
    noise = np.random.default_rng(1).uniform(-0.5, 0.5, (4 * _RATE_HZ, 1)).astype(np.float32)
    settings = field.example.settings.changed(
        sensor="microphone", channels=1, rate=float(_RATE_HZ), window=0.1
    )
    plan = StreamPlan(channels=1, rate_hz=_RATE_HZ)
    field.example = replace(field.example, settings=settings, plan=plan, signal=Samples(noise))
    check_live_samples(field)
    assert field.live().sensor, "it takes a microphone that hears noise to be missing"
    field.virtual.restart(fault="no-sensor")
    field.run_until(lambda live: not live.sensor, "it takes a silent line for a microphone")
