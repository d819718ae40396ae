"""What the harness needs to know of the sensor learner in main/main.c."""

from dataclasses import dataclass

import numpy as np

from hil.learner import StreamLearner, setting

RATE_HZ = 104


class Tilt(StreamLearner):
    """Learns which way is down, and raises an alarm when the board leans."""

    @dataclass(frozen=True)
    class Settings:
        """Each is an option of the commands, and a row of the table in main/main.c."""

        learn_s: int = setting(60, "Seconds to learn for.", min=1, max=86_400)
        hold_s: int = setting(5, "Seconds that a lean must last to alarm.", min=1, max=3600)
        limit_deg: float = setting(3.0, "The tilt that counts as leaning.", min=0.5, max=45)

    fault_s = 90  # when the example's fault begins: an alarm must follow, and none come before
    recovery_s = 10  # the alarm ends this soon after the fault does, and comes back with the next
    example_settings = {"learn_s": 60}  # noqa: RUF012

    def example(self, settings):
        """Two minutes of x, y and z in g: a pole that sways in the wind, and then leans."""
        time_s = np.arange(120 * RATE_HZ) / RATE_HZ
        tilt = np.radians(0.5 * np.sin(2 * time_s) + 8 * (time_s >= self.fault_s))
        g = np.column_stack([np.sin(tilt), 0 * tilt, np.cos(tilt)])
        return g + np.random.default_rng(settings.seed).normal(0, 0.01, g.shape)
