"""The states in which the radio is tried, each with what the modem then answers."""

from collections.abc import Iterator
from typing import Any

from hil.suite.stream.dialogues import (
    DATA_RATE,
    UPLINK,
    Exchange,
    Try,
    accepted,
    join,
    retried,
    time_request,
    uplink,
    with_downlink,
)
from hil.suite.stream.journal import Alarm
from hil.suite.stream.radio_model import DAY_S, RESERVE_MS, SPARE_MS, refill_s

SOON_S = 2  # so long after the boot, the allowance of downlinks gains a tick
AGE_S = 500 * DAY_S
_EU868, _US915, _AU915, _AS923 = 1, 2, 3, 4
_BUSY = "LoRaWAN modem is busy"
_SETTING = "10A9B0C1DEF234"  # a downlink that changes no learner's setting

_SENT = uplink("Start|Done", "done", "MSGHEX")
_ACKNOWLEDGED = uplink("Start|Wait ACK|ACK Received|RXWIN1, RSSI -97|Done", "acknowledged")
_UNANSWERED = uplink("Start|Wait ACK|Done", "unanswered", "CMSG")
_JOINED = join("Start|NORMAL|Network joined|Done")
_JOIN_FAILED = join("Start|Join failed|Done", "unanswered")


class Case:
    """`state` has fields of the journal, whose times count from the boot; None stands for 0. Unless
    it says otherwise, the board has joined in US915 at SF10, and has nothing to send. It may
    also give the reason of the `boot`, and the `seconds` to run for, besides the modem's waits."""

    def __init__(self, name: str, *tries: Try, **state: Any) -> None:
        self.name, self.tries, self.state = name, tries, state
        self.boot: str = state.pop("boot", "deep-sleep")
        seconds: int = state.pop("seconds", SOON_S)
        self.seconds = seconds + sum(step.takes_s for each in tries for step in each.dialogue)


def alarm(age_s: int = 0, sends: int = 0, repeat_min: int = 0) -> Alarm:
    return Alarm(-age_s, 0, 0, 0, b"", sends, repeat_min)


def _leaves_soon(kept_ms: int) -> int:
    """Returns when the allowance must be whole, for an uplink to leave this much in SOON_S."""
    return refill_s(9000 - 371 - kept_ms) + SOON_S


def _heartbeats() -> Iterator[Case]:
    day_ago = {"acknowledged_s": SOON_S - DAY_S}
    due: dict[str, Any] = {"heartbeat_due_s": SOON_S}
    yield Case("a heartbeat with troubles", _SENT, troubles=0b11011, skew_s=10**6, **due)
    yield Case("the day's first heartbeat", _ACKNOWLEDGED, region=_EU868, sf=7, unanswered=3,
               failures=2, downlink_debt=91, **due | day_ago)  # fmt: skip
    yield Case("a heartbeat within a day of an answer", _SENT, region=_AS923, sf=8,
               acknowledged_s=SOON_S + 1 - DAY_S, **due)  # fmt: skip
    yield Case("a heartbeat with two downlinks left", _SENT, region=_EU868, sf=12, downlink_debt=91,
               heartbeat_due_s=None, acknowledged_s=None)  # fmt: skip
    yield Case("the sixth uplink with no answer", _UNANSWERED, region=_AU915, sf=11, unanswered=5,
               troubles=2, **due | day_ago)  # fmt: skip
    yield Case("a heartbeat with little airtime", refilled_at_s=38_000, sf=9, **due)
    yield Case("a heartbeat that needs a join", must_join=1, downlink_debt=170, **due)
    yield Case("a job with no radio", region=0, outbox=[alarm()], **due)


def _alarms() -> Iterator[Case]:
    new = [alarm()]
    yield Case("three new alarms", _ACKNOWLEDGED, _ACKNOWLEDGED, _UNANSWERED, unanswered=5,
               outbox=[alarm(7000), alarm(61), alarm()], heartbeat_due_s=0)  # fmt: skip
    yield Case("a new alarm with no airtime", _ACKNOWLEDGED, outbox=new,
               refilled_at_s=_leaves_soon(0))  # fmt: skip
    yield Case("an alarm's second try", _ACKNOWLEDGED, outbox=new, failures=1,
               refilled_at_s=_leaves_soon(RESERVE_MS))  # fmt: skip
    yield Case("a new alarm with one downlink left", _SENT, _ACKNOWLEDGED, downlink_debt=121,
               outbox=[alarm(100, 2, 50), alarm(6000)])  # fmt: skip
    yield Case("a new alarm with no downlink for its join", _JOINED, _SENT, must_join=1,
               unanswered=6, outbox=new, downlink_debt=151)  # fmt: skip
    yield Case("an alarm that was sent, and little airtime", outbox=[alarm(9, 1, 20)],
               refilled_at_s=30_000)  # fmt: skip
    yield Case("repeats that wait for airtime", _SENT, refilled_at_s=_leaves_soon(SPARE_MS),
               outbox=[alarm(900, sends) for sends in (3, 4, 2, 2)], downlink_debt=200)  # fmt: skip
    yield Case("late repeats", _SENT, _SENT, _SENT, downlink_debt=255, outbox=[
        alarm(50 * DAY_S, 7, 0xFFFF), alarm(2 * DAY_S, 6, 2000), alarm(90_000 - SOON_S, 5, 1500)
    ], unanswered=0, refilled_at_s=_leaves_soon(SPARE_MS) - 2 * refill_s(371) - 9)  # fmt: skip
    for state in ("unanswered", "must_join"):
        yield Case(f"a repeat with `{state}` set", outbox=[alarm(900, 1)], downlink_debt=200,
                   **{state: 1})  # fmt: skip
    yield Case("no answer after unconfirmed alarms", _UNANSWERED, unanswered=4,
               outbox=[alarm(900, 3, 90), alarm(800, 2, 50), alarm(), alarm()])  # fmt: skip
    yield Case("alarms after a power cut", _ACKNOWLEDGED, _UNANSWERED, boot="poweron",
               outbox=[alarm(900), alarm()], failed_syncs=3)  # fmt: skip
    for ages_s in ((60, 90, 120, 180), (60 << 11, 90 << 13, 90 << 14, 60 << 15)):
        outbox = [alarm(age_s - less) for age_s in ages_s for less in (0, 1)]
        yield Case("waiting alarms", outbox=outbox, quiet_until_s=9, seconds=0)


def _joins() -> Iterator[Case]:
    due: dict[str, Any] = {"must_join": 1, "heartbeat_due_s": 0}
    yield Case("a join in EU868", join("NetID 000013|Done"), region=_EU868, sf=7, **due)
    yield Case("a join in AS923", join("Joined already"), region=_AS923, sf=9, **due)
    for region, failures in ((_US915, 0), (_US915, 255), (_AU915, 10), (_EU868, 11)):
        yield Case(f"a join after {failures} failures", _JOIN_FAILED, region=region,
                   failures=failures, downlink_debt=40, **due)  # fmt: skip
    yield Case("a join that is refused", join("Please join", "not-joined"), **due)
    busy = Try([*_JOINED.dialogue[:-1], *retried(DATA_RATE[1:], *[f"+DR: {_BUSY}"] * 4)], "error")
    yield Case("a modem that is busy after a join", busy, **due)


def _troubles_of_the_modem() -> Iterator[Case]:
    new: dict[str, Any] = {"outbox": [alarm()], "failures": 3}
    forgot, no_room = uplink("Please join first", "not-joined"), uplink("Length error 0", "no-room")
    yield Case("a modem that has to join", forgot, _JOINED, _ACKNOWLEDGED, **new)
    yield Case("a modem with no room", no_room, _SENT, _ACKNOWLEDGED, **new)
    yield Case("a modem with no room at all", no_room, no_room, heartbeat_due_s=0)
    for answer, outcome in (
        (_BUSY, "busy"), ("No band in 900ms", "busy"), ("No free channel", "busy"),
        ("DR error", "error"), ("+AT: ERROR(-21)", "error"), ("Start", "silent"),
    ):  # fmt: skip
        yield Case(f"the answer `{answer}`", uplink(answer, outcome), seconds=0,
                   heartbeat_due_s=0, acknowledged_s=None, failures=len(answer))  # fmt: skip
    yield Case("a modem that has gone", Try(retried("VER", *[""] * 4), "silent"), **new)
    stale = retried("VER", "+VER: 4...", "+VER: ERROR(-1)", "+VER: 4.0.11|+CMSGHEX: Done")
    junk = f"+{'x' * 300}|+JOIN: Done|CMSG: Done|+CMSGHEX Done|+MSGHEX: ACK Received|+MSG: Done"
    yield Case(
        "stale and stray lines", Try([*stale, Exchange(UPLINK, junk)], "acknowledged"), **new
    )


def _downlinks() -> Iterator[Case]:
    due: dict[str, Any] = {"heartbeat_due_s": 0, "downlink_debt": 10}
    ignored = [
        with_downlink(digits, _SENT, is_valid=False) for digits in (_SETTING + "56", "", "7")
    ]
    ignored += [with_downlink("FE", _SENT, port=12, is_valid=False), with_downlink("FE", _SENT)]
    yield Case("downlinks that mean nothing", *ignored, with_downlink(_SETTING[:-2], _SENT),
               outbox=[alarm()] * 6, downlink_debt=200, refilled_at_s=20_000)  # fmt: skip
    yield Case("a downlink with an answer", with_downlink(_SETTING, _SENT), _ACKNOWLEDGED, **due)
    for sent in (0, 1, 8):
        yield Case("a ninth alarm", with_downlink(_SETTING, _ACKNOWLEDGED), region=_EU868,
                   outbox=[alarm(99 - n, int(n < sent), 30 * (n < sent)) for n in range(8)],
                   troubles=8)  # fmt: skip


def of_every_learner() -> Iterator[Case]:
    for group in (_heartbeats, _alarms, _joins, _troubles_of_the_modem, _downlinks):
        yield from group()


def of_the_clock() -> Iterator[Case]:
    """`ahead_s` is by how much the network's answer is ahead of the board."""
    due: dict[str, Any] = {"sync_due_s": 0, "time_lost": 1, "seconds": 0, "downlink_debt": 5}
    for clock, ahead_s in (
        ("2099-12-31 23:59:59.999", 366 * DAY_S), ("2028-02-29 12:30:49.465", 366 * DAY_S + 1),
        ("2028-03-01 00:00:00.000", 1), ("2031-01-01 09:08:07.000", -DAY_S // 2),
        ("2030-07-19 19:09:50.000", -DAY_S // 2 - 1), ("2027-10-10 10:10:10.100", -AGE_S),
        ("2027-04-30 01:02:03.000", -AGE_S - 1), ("2033-03-31 04:05:06.000", DAY_S),
    ):  # fmt: skip
        yield Case(f"the time {clock}, {ahead_s:,} s ahead", time_request(clock), ahead_s=ahead_s,
                   failed_syncs=1, **due)  # fmt: skip
    for failed_syncs, clock in zip((0, 1, 5, 9, 10, 15, 16, 2, 3), (
        "2100-01-01 00:00:00.0", "2090-13-01 00:00:00.0", "2090-01-32 00:00:00.0",
        "2090-01-01 24:00:00.0", "2090-01-01 00:60:00.0", "2090-01-01 00:00:60.0",
        "2090-00-01 00:00:00.0", "2090-01-00 00:00:00.0", "2090-01-01T00:00:00.0",
    ), strict=True):  # fmt: skip
        yield Case(f"the time {clock}", time_request(clock, is_valid=False),
                   failed_syncs=failed_syncs, **due)  # fmt: skip
    unset = time_request("2000-01-01 00:00:07.000")
    yield Case("a heartbeat, and a request for the time", _SENT, unset, sync_due_s=0,
               heartbeat_due_s=0)  # fmt: skip
    yield Case("the time after a power cut", unset, boot="poweron", seconds=11, failed_syncs=9)
    yield Case("the time with little airtime", refilled_at_s=20_000, **due)
    yield Case("the time with two downlinks left", **due | {"downlink_debt": 100})
    yield Case("a reset of a job that has no time zone", boot="software", sync_due_s=None)
    for name, dialogue, outcome in (
        ("lacks", retried("LW=DTR", *["+LW: ERROR(-1)"] * 4), "done"),
        ("is too busy for", retried("LW=DTR", *[f"+LW: {_BUSY}"] * 4), "busy"),
        ("fails to send", [accepted("~LW=DTR"), Exchange("~MSGHEX", "+MSG: ERROR")], "error"),
        ("does not give", [*unset.dialogue[:-1], *retried("RTC=UTCMS", *[""] * 4)], "done"),
    ):
        yield Case(f"a modem that {name} the request for the time", Try(dialogue, outcome), **due)
