"""The learner runs as an endless job, with its sensor, the network, sleep and power cuts.

A virtual board's sensor feels the example signal. A real board runs only what its own sensor
allows, since the suite cannot choose that signal, hear its radio or hurry its clock.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from hil.bench.session import Session
from hil.bench.startup import BOOT_S
from hil.board import Board
from hil.errors import FirmwareError
from hil.learner.stream import Battery
from hil.procedures import endless
from hil.procedures.virtual_sensor import board_clock_s, give_signal, heard_by_network, run_until
from hil.protocol.exchange import SilenceError
from hil.protocol.timeouts import Stopwatch
from hil.radio.messages import is_alarm
from hil.results.model import Gap
from hil.runner.limits import Limits
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run
from hil.suite.stream.example import Example, ReferenceReplay
from hil.suite.stream.field import NEW_JOB, RADIO, network_time_s
from hil.virtual.conditions import Conditions
from hil.virtual.serve import ServedChip
from hil.virtual.settings import Cut
from hil.virtual.signal import remove_signal

_CUTS = (Cut("write", 0), Cut("write", 1), Cut("erase", 0), Cut("write", 2))
_STUCK_S = _SLEEP_TIMEOUT_S = 60
_FIRST_SCORE_TIMEOUT_S = 10
_BATTERY = ("awake_s_a_day", "airtime_s_a_day", "battery_days")
_BATTERY_DAYS, _FEW_WAKES = 3, 24


@pytest.fixture
def session(board: Board, hil_run: Run) -> Session:
    assert hil_run.session
    return hil_run.session


def require_virtual(example: Example, reason: str) -> Path:
    """Returns the virtual board's flash, or skips the test."""
    if example.flash is None:
        pytest.skip(f"not run on this board: {reason}. `--bench virtual` runs it.")
    return example.flash


@contextlib.contextmanager
def deployed(session: Session, board: Board, example: Example, start_s: int = 0) -> Iterator[int]:
    """Stores the job, waits until it has started, and discards it afterwards. Yields the time on
    a virtual board's clock at which the signal began, which is `start_s` if that is given."""
    board.reboot()  # records the memory low-water marks, which sleep or a power cut would lose
    with contextlib.ExitStack() as cleanup:
        state = replace(NEW_JOB, time_s=start_s) if start_s else None
        if flash := example.flash:
            cleanup.callback(remove_signal, flash)
            bypass = example.learner.bypass_driver
            start_s = give_signal(
                flash, example.signal, example.plan, bypass_driver=bypass, start_s=start_s
            )
        radio = RADIO if flash else None
        endless.store(session, example.settings.settings(), radio, None, state, is_test=True)
        cleanup.callback(session.attach)  # which discards a test's job
        trouble = endless.await_start(session.client)[1]
        if trouble and trouble.cause == "sensor":
            if not flash:
                pytest.skip("not run: no sensor answers on this board, so there was no live job.")
            pytest.fail(
                "the driver got no samples from the virtual board's sensors. If your sensor is not "
                "one of those, set `bypass_driver = True` in the StreamLearner.",
                pytrace=False,
            )
        if trouble:
            pytest.fail(f"the live job did not start: {trouble}", pytrace=False)
        yield start_s


def reach(session: Session) -> None:
    assert session.ping(BOOT_S), "the board does not answer after a restart"


def let_sleep(session: Session, wakes: int) -> None:
    """Leaves a board with a fast clock alone until it has woken this often."""
    link, chip = session.connection.link, session.claimed
    assert isinstance(chip, ServedChip)
    link.clear()
    with contextlib.suppress(SilenceError):
        session.client.request("reboot")  # otherwise it would wait for this host's next request
    chip.impose(Conditions(host_is_away=True))
    while wakes > 0:
        link.clear()
        if not link.wait(lambda: "boot" in link.events, _SLEEP_TIMEOUT_S):
            session.client.exchange.check()
            raise FirmwareError("the board stays awake between readings", cause="no-sleep")
        wakes -= link.events["boot"].keys.get("reset") == "deep-sleep"
    chip.impose(Conditions())
    reach(session)


def cut_power_in_checkpoints(chip: ServedChip, interval_s: float) -> bool:
    """Returns False if the job stopped writing to its flash, so that a cut could not happen."""
    status, stopwatch = chip.status(), Stopwatch()
    last_cut, wanted = status, status.cuts + len(_CUTS)
    chip.impose(Conditions(fast_world=True))
    chip.power_cycle(_CUTS)
    while (now := chip.status()).cuts < wanted:
        if now.world_s > status.world_s:
            status, stopwatch = now, Stopwatch()
        if now.cuts > last_cut.cuts:
            last_cut = now
        if now.world_s - last_cut.world_s > 4 * interval_s or stopwatch.read_s() > _STUCK_S:
            chip.power_cycle()  # which cancels the remaining cuts
            return False
        time.sleep(0.02)
    return True


def test_an_alarm_reaches_the_network(
    session: Session,
    board: Board,
    example: Example,
    reference_replay: ReferenceReplay,
    hil_run: Run,
) -> None:
    flash = require_virtual(
        example, "it needs a sensor that reads the example, a modem and a network"
    )
    if (fault_s := example.learner.fault_s) is None:
        pytest.skip("the example signal has no fault: add one, and set `fault_s`")
    if example.learner.bypass_driver:
        reason = "the virtual board does not imitate its sensor"
        hil_run.record(not_checked=[Gap(kind="code", name="the sensor's driver", reason=reason)])
    with deployed(session, board, example) as start_s:
        alarmed_s: list[int] = []

        def has_alarmed(live: endless.Live) -> bool:
            alarmed_s.extend([board_clock_s(session) - start_s] if live.alarms else [])
            return bool(live.alarms)

        live = run_until(session, start_s + example.plan.seconds(example.signal), has_alarmed)
        # A live reading falls anywhere on the line between two of the example's, so it may already
        # show a fault that begins at the second.
        assert not alarmed_s or alarmed_s[0] + 1 + example.plan.period_s >= fault_s, (
            f"the live job raised an alarm within {alarmed_s[0]:,} s, and the fault begins at "
            f"{fault_s:,g} s. Is the example signal in the sensor's unit, and within its range?"
        )
        assert not live.failure, live.failure
        assert live.alarms, (
            "the live job raised no alarm. Is the example signal in the sensor's unit, and within "
            "its range?"
        )
        assert not live.gaps, f"the live job lost samples {live.gaps} times"
        heard = [uplink.message for uplink in heard_by_network(flash)]
    alarms = example.decode(filter(is_alarm, heard))
    assert alarms, f"its alarm never reached the network, which heard {example.decode(heard)}"
    for expected in example.decode(each.message for each in reference_replay.played.alarms[:1]):
        assert expected["type"] == alarms[0]["type"], (
            f"live, its first alarm is {alarms[0]}; in a replay it is {expected}"
        )


def test_the_live_job_goes_on_after_power_cuts(
    session: Session,
    board: Board,
    example: Example,
    reference_replay: ReferenceReplay,
    limits: Limits,
) -> None:
    """A virtual board loses power in the middle of writes and erases. A real one is reset."""
    client, chip = board.client, session.claimed
    step_s = example.plan.seconds(example.signal) / max(1, len(reference_replay.played.scores))
    with deployed(session, board, example) as start_s:
        if example.flash:
            run_until(session, start_s + 2 * step_s)
        deadline = time.monotonic() + _FIRST_SCORE_TIMEOUT_S
        while not client.status().step and time.monotonic() < deadline:
            client.exchange.wait(lambda: False, 0.1)
        saved = client.request("checkpoint").integer("step")
        wrote = True
        if isinstance(chip, ServedChip):
            interval_s = max(endless.read_live(client).checkpoint_s, example.plan.period_s, step_s)
            session.connection.link.clear()  # these restarts are expected
            wrote = cut_power_in_checkpoints(chip, interval_s)
            chip.impose(Conditions())
        else:
            session.reboot()
        reach(session)
        live = endless.await_sensor(session.client)
        assert not live.failure, f"after a power cut, {live.failure}"
        assert live.sensor, "after a power cut, the sensor no longer answers"
        assert wrote, "after a power cut it never wrote a checkpoint"
        # The present step would prove nothing, since a job that began again soon catches up.
        step = session.client.status().resumed_step
        assert step >= saved, f"it went back to step {step}, from a checkpoint of {saved}"
    if isinstance(chip, ServedChip) and limits.has("flash_years"):
        # A board that sleeps writes a checkpoint after every reading.
        often = min(1, example.plan.period_s / live.checkpoint_s) if example.plan.sleeps else 1
        limits.check("flash_years", round(live.flash_years * often, 1))


def test_it_sleeps_between_readings(
    session: Session, board: Board, example: Example, reference_replay: ReferenceReplay,
    limits: Limits, hil_run: Run,
) -> None:  # fmt: skip
    if not example.plan.sleeps:
        raise NotApplicable
    require_virtual(example, "sleep takes days on a real clock, and `hil status` shows its count")
    for_battery = any(map(limits.has, _BATTERY))
    wakes = _BATTERY_DAYS * 86_400 // example.plan.period_s if for_battery else _FEW_WAKES
    assert isinstance(session.claimed, ServedChip)
    session.claimed.impose(Conditions(fast_world=True))
    # A correction of the job's clock would add days in which it gave no scores.
    with deployed(session, board, example, network_time_s(session.claimed)) as start_s:
        let_sleep(session, wakes)
        age_s = board_clock_s(session) - start_s
        live, steps = endless.read_live(session.client), session.client.status().step
    assert (live.power_cuts, live.troubles) == (0, 0), "it took a wake from sleep for a fault"
    # Beyond the example's end, scores are expected at its own rate.
    times_s = reference_replay.played.times_s or [0]
    per_s = (len(times_s) - 1) / max(1, times_s[-1] - times_s[0])
    replayed = sum(time_s < age_s for time_s in times_s)
    replayed += int(per_s * max(0, age_s - times_s[-1]))
    assert replayed - steps <= 1 + per_s * live.asleep_ms / 1000 / 2, (
        f"with sleep it gave {steps} scores in {age_s:,} s, and a replay gives {replayed}. "
        "Waking is a restart, which keeps only the declared weights and state."
    )
    if for_battery:
        assert live.day, f"it slept for only {live.asleep_ms // 1000:,} s of {_BATTERY_DAYS} days"
        battery = Battery.choose(hil_run.assignment.request.settings.given)
        limits.check_those_set(
            awake_s_a_day=round(live.day.awake_s, 1),
            airtime_s_a_day=round(live.day.airtime_s, 2),
            battery_days=round(live.day.battery_days(battery.battery_mah, battery.sleep_ua)),
        )
