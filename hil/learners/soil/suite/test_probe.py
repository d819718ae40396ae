"""`hil deploy --calibrate` reads the probe's voltage, and powers the probe only for that."""

import numpy as np

from hil.files.samples import Samples
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import InField, in_field  # noqa: F401
from hil.suite.virtual import on_virtual  # noqa: F401

_SETTLE_US, _CONVERSION_US, _SAMPLES = 250_000, 50, 32


def _noise_mv(world_us: int) -> int:
    """The virtual ADC's, as in ports/virtual/low_power.c."""
    return (world_us * 2_654_435_761 % 2**32 >> 16) % 9 - 4


def test_it_reads_the_probe_in_millivolts(in_field: InField) -> None:  # noqa: F811
    """A reading is the mean of its samples, without the highest and the lowest."""
    field = in_field("calibrating the probe", stepped=True)
    virtual, client = field.virtual, field.client
    for given_mv in (1234, 3000, 105, 95):
        field.deploy_old(signal=Samples(np.full((1, 1), given_mv, np.float32), times_s=np.zeros(1)))
        for _ in range(3):
            before = virtual.run_for(0.01)
            mv, after = client.request("millivolts").integer("mv"), virtual.run_for(1)
            times_us = round(1000 * before.world_ms) + _SETTLE_US
            samples = [_noise_mv(times_us + _CONVERSION_US * n) for n in range(1, _SAMPLES + 1)]
            due_mv = (given_mv + np.mean(sorted(samples)[1:-1])) * (given_mv >= 100)
            assert abs(mv - due_mv) < 0.6, f"a probe that gives {due_mv:.1f} mV is read as {mv}"
            powered_s = after.probe_on_s - before.probe_on_s
            assert abs(powered_s - _SETTLE_US / 1e6) < 0.01, (
                f"for one reading, the probe was powered for {powered_s:.2f} s"
            )


def test_asking_for_its_state_costs_one_reading_a_boot(in_field: InField) -> None:  # noqa: F811
    """That reading tells a host whether the probe answers, unless one has been due since."""
    field = in_field("the probe's time under power", stepped=True)
    virtual, period_s = field.virtual, field.example.plan.period_s
    field.deploy_old()
    field.client.request("checkpoint")
    for seconds in (0, period_s):
        before_s = virtual.chip.status().probe_on_s
        virtual.restart()
        virtual.run_for(seconds)
        for _ in range(2):
            field.expect("after a reset", sensor=True)
        readings = round((virtual.run_for(0).probe_on_s - before_s) * 1e6 / _SETTLE_US)
        assert readings == 1, f"{seconds} s after a reset, it has read the probe {readings} times"
