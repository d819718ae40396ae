"""`hil deploy --calibrate` reads the probe's voltage."""

import numpy as np

from hil.files.samples import Samples
from hil.suite.stream.example import example  # noqa: F401
from hil.suite.stream.field import InField, in_field  # noqa: F401
from hil.suite.virtual import on_virtual  # noqa: F401


def test_it_reads_the_probe_in_millivolts(in_field: InField) -> None:  # noqa: F811
    field = in_field("calibrating the probe")
    for given_mv, expected_mv in ((1234, 1234), (3000, 3000), (105, 105), (95, 0)):
        field.deploy(signal=Samples(np.full((1, 1), given_mv, np.float32), times_s=np.zeros(1)))
        mv = field.client.request("millivolts").integer("mv")
        assert abs(mv - expected_mv) <= 4, f"a probe that gives {given_mv} mV is read as {mv}"
