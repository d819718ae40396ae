"""The accelerometer's driver gives the right axes at each rate that docs/vibration.md lists."""

from dataclasses import replace

import numpy as np
import pytest

from hil.files.samples import Samples
from hil.procedures.replay import StreamPlan
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import InField, in_field  # noqa: F401
from hil.suite.virtual import on_virtual  # noqa: F401

_G_PER_COUNT = 0.122e-3
_SECONDS, _SIGNAL_S = 1, 4


def test_each_rate_of_the_accelerometer(in_field: InField) -> None:  # noqa: F811
    """The signal counts its own frames, from another number on each axis. The sensor is at the
    address that no other test uses."""
    field = in_field("each rate of the accelerometer", stepped=True, sa0_is_low=True)
    for rate, channels in ((104, 1), (208, 3), (416, 2), (833, 1), (1666, 3), (3332, 2)):
        settings = field.example.settings.changed(
            sensor="accelerometer", rate=float(rate), channels=channels
        )
        field.example = replace(field.example, settings=settings, plan=StreamPlan(channels, rate))
        starts = np.array([-30_000, 0, 15_000][:channels])
        counts = starts + np.arange(_SIGNAL_S * rate)[:, None]
        field.deploy_old(signal=Samples(counts.astype(np.int16), _G_PER_COUNT))
        readings = []
        for _ in range(2):
            field.virtual.run_for(_SECONDS)
            reply = field.client.request("live")
            frame = np.rint(np.frombuffer(reply.data("last_frame"), "<f4") / _G_PER_COUNT)
            readings.append(np.append(frame - starts, reply.integer("frames")))
        *advanced, fed = readings[1] - readings[0]
        assert fed / rate == pytest.approx(_SECONDS, abs=0.26), (
            f"at {rate} Hz, it was fed {fed:.0f} frames in {_SECONDS} s"
        )
        assert set(advanced) == {fed} and len(set(readings[1][:-1])) == 1, (  # noqa: PT018
            f"at {rate} Hz on {channels} axes, frames are lost or repeated, or axes are mixed up"
        )
