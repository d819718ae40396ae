"""A board that sleeps between readings does so when docs/soil.md says, and counts its time."""

from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example
from hil.suite.stream.field import RADIO, Field, InField
from hil.suite.stream.journal import read_journal, rewrite_journal

_WAIT_FOR_HOST_S, _HOST_QUIET_S, _LONGEST_WAKE_S = 60, 10, 3


def _expect_sleep_after(field: Field, seconds: float, when: str) -> float:
    """Returns the time at which it fell asleep."""
    virtual = field.virtual
    assert not virtual.run_for(seconds - 0.1).asleep, f"{when}, it sleeps in under {seconds} s"
    status = virtual.run_for(0.101)
    assert status.asleep, f"{when}, it is awake after {seconds} s"
    return status.board_ms / 1000


def _wake_by_button(field: Field) -> None:
    field.virtual.chip.press_boot()
    field.virtual.run_for(0)  # Its wait for a host begins now, and not after the first request.
    field.virtual.session.ping(60)


def test_it_sleeps_and_wakes_on_time(in_field: InField, example: Example) -> None:
    if not example.plan.sleeps:
        raise NotApplicable
    field = in_field("the times of sleep", of_library=True, stepped=True)
    virtual, chip, link = field.virtual, field.virtual.chip, field.client.exchange.link
    field.deploy_old()
    assert not virtual.run_for(100).asleep, "it sleeps while a host is attached"
    field.client.request("checkpoint")
    stored = read_journal(virtual)
    try:
        link.clear()  # The boots from here on are expected.
        virtual.impose(host_is_away=True)
        chip.reset("software")
        sync_due_s = chip.status().board_s + 10
        _expect_sleep_after(field, _WAIT_FOR_HOST_S, "after a reset")
        chip.press_boot()
        slept_s = _expect_sleep_after(field, _WAIT_FOR_HOST_S, "after a press of BOOT")
        assert 0 <= slept_s - read_journal(virtual).time_s < 1.1, "it sleeps with its time unsaved"

        awake_s = asleep_s = 0.0
        for wakes in (1, 2, 3):
            reading_s, boots = field.next_reading_s(int(slept_s)), chip.status().boots
            field.run_to(reading_s - 0.01)
            assert chip.status().boots == boots, "it wakes before its next reading is due"
            status = virtual.run_for(0.02)
            asleep_s += reading_s - slept_s
            slept_s = status.board_ms / 1000
            awake_s += slept_s - reading_s
            assert (status.boots, status.asleep) == (boots + 1, True), (
                f"at reading {wakes}, it does not wake once and go back to sleep"
            )
            assert slept_s - reading_s < _LONGEST_WAKE_S, "it stays awake after a reading"
        journal = read_journal(virtual)
        assert (journal.sync_due_s, journal.skew_s) == (sync_due_s, stored.skew_s), (
            "it takes a wake from sleep for a loss of time"
        )

        for _ in range(2):  # A wake by the button must not count towards the battery's life.
            _wake_by_button(field)
            for seconds in (_WAIT_FOR_HOST_S - 1, _HOST_QUIET_S - 1):  # to an uptime past 2¹⁶ ms
                field.client.status()
                virtual.run_for(seconds)
            live = field.expect("after three readings", checkpoints=4, power_cuts=0, troubles=0)
            link.clear()
            _expect_sleep_after(field, _HOST_QUIET_S, "after a host's last request")
            assert (
                abs(live.awake_ms - 1000 * awake_s) + abs(live.asleep_ms - 1000 * asleep_s) < 12
            ), (
                f"it was awake for {awake_s:.3f} s and asleep for {asleep_s:.3f} s, and counts "
                f"{live.awake_ms} and {live.asleep_ms} ms"
            )
    finally:
        virtual.restart(host_is_away=False)


def test_it_counts_the_airtime_of_its_wakes(in_field: InField, example: Example) -> None:
    """The job is an old one that has been restored, so its age says nothing about its airtime."""
    if not example.plan.sleeps:
        raise NotApplicable
    field = in_field("the airtime of a board that sleeps", of_library=True, stepped=True)
    virtual, period_s = field.virtual, example.plan.period_s
    field.deploy_old(RADIO)
    virtual.run_for(_WAIT_FOR_HOST_S)
    stored = rewrite_journal(virtual, airtime_ms=70_000, heartbeat_due_s=field.start_s + 200)
    try:
        field.client.exchange.link.clear()  # The boots from here on are expected.
        virtual.impose(host_is_away=True)
        virtual.chip.reset("deep-sleep")
        _expect_sleep_after(field, _WAIT_FOR_HOST_S, "after a reset")
        virtual.run_for(period_s + 200)
        _wake_by_button(field)
        live = field.expect("after a sleep", transmissions=stored.transmissions + 1)
        field.expect("after one heartbeat", awake_airtime_ms=live.airtime_ms - stored.airtime_ms)
    finally:
        virtual.restart(host_is_away=False)
