"""An endless job on the virtual board, for the tests of what it meets in the field."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pytest

from hil.checks.continuity import check_fields
from hil.files.samples import Samples
from hil.procedures import endless
from hil.procedures.endless import JobState, Live, Radio
from hil.procedures.job_fixture import require
from hil.procedures.signals import split
from hil.procedures.virtual_board import VirtualBoard
from hil.procedures.virtual_sensor import give_signal, heard_by_network
from hil.protocol.frames import Value
from hil.radio import messages
from hil.radio.keys import VIRTUAL_KEYS
from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example
from hil.suite.virtual import OnVirtual
from hil.virtual.serve import ServedChip
from hil.virtual.signal import remove_signal
from hil.virtual.world import queue_downlink

RADIO = Radio("US915", keys=VIRTUAL_KEYS)
FAST_RADIO = dataclasses.replace(RADIO, sf=7)
SENDING_S = 15  # for a join and a heartbeat at that rate
NEW_JOB = JobState(arrays=(), step=0, history=(), age_s=0, time_s=0)
WEEK_S = 7 * 86_400
YEAR_2065_S = 5000 * WEEK_S  # which does not fit in 31 bits

# With these, heartbeats are rare, and a signal of zeros raises an alarm.
_PINNED: Mapping[str, Value] = {"heartbeat_s": 86_400, "flat": "stuck"}
_LONGEST_WAIT_S = 3 * 3600  # on the world's clock; it allows for the radio's longest back-off


def network_time_s(chip: ServedChip) -> int:
    """Returns a local time for a new job, to which the network will add nothing. Earlier tests have
    put its clock ahead of the host's."""
    return max(chip.status().utc_s, int(time.time())) + time.localtime().tm_gmtoff


class Field:
    def __init__(self, virtual: VirtualBoard, example: Example) -> None:
        self.virtual, self.example, self.client = virtual, example, virtual.client
        self.start_s = 0  # when the job and its signal began, on the board's clock

    @property
    def healthy_signal(self) -> Samples:
        """The example before its fault. A virtual sensor goes on repeating the end of a signal."""
        signal, fault_s = self.example.signal, self.example.learner.fault_s
        share = 1 if fault_s is None else fault_s / self.example.plan.seconds(signal)
        return split(signal, [max(1, int(0.95 * share * len(signal.values)))])[0]

    def deploy(
        self,
        radio: Radio | None = None,
        signal: Samples | None = None,
        state: JobState = NEW_JOB,
        settings: Mapping[str, Value] | None = None,
        checkpoint_s: int | None = None,
    ) -> None:
        """Replaces any job. The signal is by default the healthy one."""
        virtual, example = self.virtual, self.example
        self.client.discard()
        self.start_s = max(state.time_s, network_time_s(virtual.chip), int(time.time()) + 86_400)
        give_signal(
            virtual.flash, signal or self.healthy_signal, example.plan,
            bypass_driver=example.learner.bypass_driver, start_s=self.start_s,
        )  # fmt: skip
        state = dataclasses.replace(state, time_s=self.start_s)
        keys = settings or example.settings.settings()
        endless.store(virtual.session, keys, radio, checkpoint_s, state, is_test=True)

    def deploy_old(
        self,
        radio: Radio | None = None,
        signal: Samples | None = None,
        checkpoint_s: int = WEEK_S,
        step: int = 0,
    ) -> None:
        """Deploys a job that is three years old. It starts 100 s after a day and a period have
        begun, so that nothing falls due by chance."""
        period_s = math.lcm(self.example.plan.period_s or 1, 86_400)
        start_s = YEAR_2065_S // period_s * period_s + 100
        settings = dict[str, Value](self.example.settings.settings())
        if not self.example.project:
            settings |= {name: value for name, value in _PINNED.items() if name in settings}
        state = JobState((), step, [(step, 1.0)] if step else [], 10**8, start_s)
        self.deploy(radio, signal, state, settings, checkpoint_s)

    def live(self) -> Live:
        live = endless.read_live(self.client)
        assert not live.failure, live.failure
        return live

    def expect(self, when: str, **fields: object) -> Live:
        """Checks some fields of `live`, whether or not the job is running."""
        live = endless.read_live(self.client)
        require(check_fields(when, vars(live), **fields))
        return live

    def run_to(self, board_s: float) -> None:
        """Runs a stepped world until this time on the board's own clock."""
        seconds = board_s - self.virtual.run_for(0).board_ms / 1000
        assert seconds < 3600 + 100 * self.example.plan.period_s, (
            f"the board's clock is {seconds:,.0f} s behind the time that it should have reached"
        )
        self.virtual.run_for(max(0, seconds))

    def next_reading_s(self, time_s: int) -> int:
        """Returns the second in which the learner is next fed after this one has begun."""
        period_s = self.example.plan.period_s
        return time_s if self.example.plan.rate_hz else (time_s // period_s + 1) * period_s

    def feed_a_while(self) -> None:
        """Runs a stepped world until the learner has been fed again."""
        time_s = self.live().time_s
        self.virtual.run_for(self.next_reading_s(time_s) - time_s + 1)

    def run_until(self, done: Callable[[Live], object], problem: str, more_s: float = 0) -> Live:
        """The board's time may leap while the host is busy, so `done` must stay true once it is."""
        example, chip = self.example, self.virtual.chip
        allowed_s = _LONGEST_WAIT_S + 100 * example.plan.period_s + more_s
        began_s = chip.status().world_s
        end_s = began_s + allowed_s + example.plan.seconds(example.signal)
        while True:
            now_s, live = chip.status().world_s, self.live()
            if done(live):
                return live
            assert now_s < end_s, problem
            self.virtual.pause(1 + (now_s - began_s) / 2)

    def expect_scores(self, when: str) -> None:
        step = self.client.status().step
        self.run_until(lambda _: self.client.status().step != step, f"{when}, it gives no scores")

    def has_settings(self, expected: Mapping[str, Value]) -> bool:
        def as_stored(settings: Mapping[str, Value]) -> dict[str, object]:
            return {k: np.float32(v) if isinstance(v, float) else v for k, v in settings.items()}

        return as_stored(endless.read_settings(self.client)) == as_stored(expected)

    def heard(self) -> list[bytes]:
        return [uplink.message for uplink in heard_by_network(self.virtual.flash)]

    def heard_fields(self) -> list[dict[str, Any]]:
        return self.example.decode(self.heard())

    def send_downlink(self, payload: bytes) -> list[dict[str, Any]]:
        """Has the board fetch this downlink. Returns the uplinks after the one that fetched it."""
        queue_downlink(self.virtual.flash, payload)
        earlier = len(self.heard())
        endless.change_radio(self.virtual.session, FAST_RADIO, "")
        self.virtual.run_for(SENDING_S)
        self.run_until(
            lambda live: live.acknowledged_s and live.transmit_s > live.time_s,
            f"given the downlink {payload.hex()}, it never stops transmitting",
        )
        return self.example.decode(self.heard()[earlier:])[1:]

    def troubles(self) -> list[str]:
        """Returns those that the board has reported by radio, or has yet to report."""
        unsent = messages.troubles(self.live().troubles)
        return unsent + [name for each in self.heard_fields() for name in each.get("troubles", ())]

    def repeated_signal(self, times: int) -> Samples:
        """Returns the example many times, with enough of its healthy part between the faults."""
        signal, healthy, plan = self.example.signal, self.healthy_signal, self.example.plan
        fillers = math.ceil((self.example.learner.recovery_s or 0) / plan.seconds(healthy)) - 1
        parts = [signal, *[healthy] * fillers] * times
        starts_s = np.cumsum([0, *map(plan.seconds, parts)]).astype(int)
        times_s = [
            p.times_s + s for p, s in zip(parts, starts_s, strict=False) if p.times_s is not None
        ]
        values = np.concatenate([part.values for part in parts])
        return Samples(values, signal.unit, np.concatenate(times_s) if times_s else None)


InField = Callable[..., Field]


@pytest.fixture
def in_field(on_virtual: OnVirtual, example: Example) -> Iterator[InField]:
    """Given what the test checks, and any `Conditions`, restarts the virtual board in those. A test
    that is `of_library` cannot depend on the learner, so a project's run leaves it out."""

    def open_field(name: str, *, of_library: bool = False, **conditions: Any) -> Field:
        if of_library and example.project:
            raise NotApplicable
        virtual = on_virtual(name)
        virtual.restart(**{"fast_world": True, **conditions})
        return Field(virtual, example)

    yield open_field
    if example.flash:
        remove_signal(example.flash)
