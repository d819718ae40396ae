"""What people are told, for each order in which uplinks can come."""

import random
import struct

import pytest

from hil.errors import UsageError
from hil.listen.config import Config, load_config
from hil.listen.fleet import Fleet
from hil.listen.store import open_store
from hil.radio import messages

HOUR_S, DAY_S, START_S = 3600, 86400, 1_800_000_000
ALARM, CLEARED, NO_SENSOR = (bytes.fromhex(x) for x in ("820103860104011ead", "83", "84c0"))
PHASES = ("learning", "watching", "alarm", "sensor-fault")
UNKNOWN_AGE = None


def alarm(content, number, age_s=0):
    codes = [
        code for code in range(1, 31) if (60 if code % 2 else 90) << (code - 1) // 2 <= (age_s or 0)
    ]
    return content + bytes([number % 8 << 5 | (31 if age_s is None else len(codes))])


def heartbeat(phase="watching", number=0, volts=None, troubles=0):
    fields = struct.pack(">BHH", PHASES.index(phase) << 6 | 1, 50, 50)
    battery = struct.pack(">H", round(100 * volts)) if volts else b""
    return bytes([5 if volts else 1]) + fields + battery + bytes([number % 8 << 5 | troubles])


class Site:
    """A listener that is started again for each thing that happens, so all state must be stored."""

    def __init__(self, store, folder, uplink):
        self.store, self.folder, self.uplink, self.now_s = store, folder, uplink, START_S
        self.config = Config(network="chirpstack", host="localhost", application="mill@ttn")
        self.read = 0

    def fleet(self):
        return Fleet(self.config, self.store, self.folder, lambda _: None)

    def told(self):
        notices = []
        while waiting := self.store.notice_after(self.read):
            self.read, notice = waiting
            notices.append(f"{notice.kind}: {notice.text}")
        return "\n".join(notices)

    def hear(self, payload, after_s=60, sent_s=None, **device):
        self.now_s += after_s
        _, body = self.uplink("chirpstack", payload, sent_s or self.now_s, **device)
        self.fleet().receive(body, self.now_s)
        return self.told()

    def wait(self, seconds, connected=True):
        self.now_s += seconds
        self.fleet().pass_time(seconds, connected=connected)
        return self.told()


@pytest.fixture
def site(tmp_path, uplink):
    with open_store(":memory:") as store:
        yield Site(store, tmp_path, uplink)


def test_an_alarm_is_told_once_and_its_end_as_good_news(site):
    assert site.hear(heartbeat()) == ""
    assert site.hear(alarm(ALARM, 1)).startswith(
        "alarm: pump-3 is running abnormally: its level between 65.0 and 71.5 Hz has changed by 45"
    )
    assert site.hear(alarm(ALARM, 1), HOUR_S) == site.hear(heartbeat("alarm", 1)) == ""
    assert site.hear(heartbeat(), sent_s=START_S) == ""  # from before the alarm
    assert site.hear(alarm(CLEARED, 2)).startswith("good news: pump-3 is running normally")
    assert site.hear(alarm(ALARM, 1, HOUR_S)) == site.hear(alarm(ALARM, 1, UNKNOWN_AGE)) == ""
    assert site.hear(heartbeat("watching", 2)) == ""


def test_the_same_alarm_on_a_board_that_was_deployed_again_is_new(site):
    for _ in range(2):
        site.hear(heartbeat("learning"), HOUR_S)
        assert site.hear(alarm(ALARM, 1), HOUR_S).startswith("alarm")


def test_a_heartbeat_makes_up_for_an_alarm_or_an_end_that_was_not_heard(site):
    site.hear(heartbeat())
    assert site.hear(heartbeat("alarm", 1)).startswith("alarm: pump-3 is running abnormally.")
    assert site.hear(alarm(ALARM, 1, 1200)) == ""
    assert site.hear(heartbeat("watching", 2)).startswith("good news")
    assert site.hear(alarm(CLEARED, 2, 1200)) == ""


@pytest.mark.parametrize(
    ("newer", "start", "conditions"),
    [
        (CLEARED, "warning: This came late, and has since ended", []),
        (NO_SENSOR, "alarm: pump-3 is running abnormally", ["sensor-fault", "abnormal"]),
    ],
)
def test_an_alarm_that_comes_after_a_newer_one_is_told_as_it_stands(site, newer, start, conditions):
    site.hear(heartbeat())
    site.hear(alarm(newer, 2))
    told = site.hear(alarm(ALARM, 1, 1260), 1200)
    assert told.startswith(start)
    assert told.endswith("at least 16 minutes ago.")
    assert list(site.fleet().find("pump-3").conditions) == conditions


def test_whatever_is_lost_or_repeated_each_alarm_is_told_exactly_once(site):
    """As on a board, the last eight are repeated. Each alarm's level is its own, to find it by."""
    draw, raised, told = random.Random(5), [], site.hear(heartbeat())
    for number in range(1, 61):
        site.now_s += draw.choice([300, 2 * HOUR_S])
        content = ALARM[:-1] + bytes([128 + number]) if number % 2 else CLEARED
        raised.append((content, number, site.now_s))
        first_try = [raised[-1]] * (number % 5 > 0)
        for content, sent, raised_s in [*first_try, *raised[-2:-1], draw.choice(raised[-8:])]:
            told += site.hear(alarm(content, sent, site.now_s - raised_s), 0)
    assert [told.count(f"by {number} dB") for number in range(1, 61, 2)] == [1] * 30


@pytest.mark.parametrize("are_ages_known", [True, False])
def test_two_waiting_alarms_with_the_same_number_are_each_told_once(site, are_ages_known):
    """After an outage, a full outbox holds its first seven alarms and the latest."""
    told = site.hear(heartbeat())
    site.now_s += DAY_S
    waiting = [*range(1, 8), 15]
    for number in waiting + 3 * waiting[-3:]:
        content = ALARM[:-1] + bytes([128 + number]) if number % 2 else CLEARED
        age_s = site.now_s - START_S - number * HOUR_S if are_ages_known else UNKNOWN_AGE
        told += site.hear(alarm(content, number, age_s), 300)
    assert [told.count(f"by {number} dB") for number in (1, 3, 5, 7, 15)] == [1] * 5


def test_while_an_alarm_is_on_another_is_told_only_if_it_says_something_new(site):
    """A board raises an alarm again if its power fails before the next checkpoint."""
    assert "still on" not in site.hear(alarm(ALARM, 1))
    assert site.hear(alarm(ALARM, 2)) == ""
    louder = site.hear(alarm(ALARM[:-1] + bytes([128 + 55]), 3))
    assert "by 55 dB" in louder
    assert louder.endswith("Its earlier alarm is still on.")


def test_a_board_is_not_silent_because_its_heartbeats_were_made_rarer(site):
    for _ in range(6):
        site.hear(heartbeat(), HOUR_S)
    fleet = site.fleet()
    change = fleet.downlink(fleet.find("pump-3"), f"heartbeat_s={DAY_S}")
    site.hear(alarm(b"\x80" + change[1:] + b"\x80", 1))
    for gap_s in (HOUR_S, *[DAY_S] * 6):
        assert site.wait(gap_s) + site.hear(heartbeat(number=1), 0) == ""
    assert "has been silent" in site.wait(3 * DAY_S)


def test_a_board_is_not_silent_because_it_waits_for_airtime(site):
    for gap_s in [600] * 16 + [27 * 60] * 4:
        assert site.wait(gap_s) + site.hear(heartbeat(), 0) == ""


def test_a_silent_board_is_told_by_its_own_rhythm_and_not_while_nothing_could_be_heard(site):
    site.hear(heartbeat())
    assert site.wait(8 * HOUR_S) == ""
    for _ in range(6):
        site.hear(heartbeat(), HOUR_S)
    assert site.wait(2 * HOUR_S) == ""
    assert "has had no connection to localhost for 2 days" in site.wait(2 * DAY_S, connected=False)
    assert site.wait(60) == "good news: hil listen is connected to localhost again."
    assert site.wait(HOUR_S).startswith("warning: pump-3 has been silent for 3 hours")
    assert site.wait(DAY_S) == ""
    assert site.hear(heartbeat()) == "good news: pump-3 is reporting again."


def test_a_low_battery_and_a_crash_are_told_once(site):
    told = [site.hear(heartbeat(volts=volts)) for volts in (3.9, 3.39, 3.45, 3.3, 4.1)]
    assert told == [
        "",
        "warning: The battery of pump-3 is down to 3.39 V. Charge or replace it.",
        "",
        "",
        "good news: The battery of pump-3 is back at 4.10 V.",
    ]
    told = [site.hear(heartbeat(troubles=bits)) for bits in (1, 2, 2, 0, 2)]
    assert ["crashed" in each for each in told] == [False, True, False, False, True]


def test_a_plot_is_told_to_be_watered_and_takes_only_its_own_settings(site):
    def soil_alarm(phase):
        return b"\x91" + ((phase << 22 | 1600 << 10 | 40) << 7).to_bytes(4)

    assert "pump-3 needs water soon. Its moisture is 30.0%" in site.hear(alarm(soil_alarm(2), 1))
    assert site.hear(alarm(soil_alarm(1), 2)).startswith("good news: pump-3 no longer needs water")
    fleet = site.fleet()
    board = fleet.find("pump-3")
    change = fleet.downlink(board, "dry_at=25")
    answer = site.hear(alarm(b"\x80" + change[1:] + b"\x80", 3))
    assert answer == "note: pump-3 has changed dry_at to 25."
    assert "refused to change dry_at" in site.hear(alarm(b"\x80" + change[1:] + b"\0", 4))
    for order, problem in [("margin=2", "dry_at=NUMBER"), ("dry_at=0.3", "from 1 to 99")]:
        with pytest.raises(UsageError, match=problem):
            fleet.downlink(board, order)


def test_a_projects_alarm_is_told_in_its_own_words_or_else_by_its_fields(site, root):
    leaning = b"\xa1" + ((1 << 11 | 72) << 4).to_bytes(2)
    with pytest.raises(ValueError, match="--project"):
        site.hear(alarm(leaning, 1))
    table = (root / "hil/project/templates/stream" / messages.TABLE).read_text()
    (site.folder / messages.TABLE).write_text(table)
    assert site.hear(alarm(leaning, 1)) == "alarm: pump-3 leans by 7.2 degrees. Go and look at it."
    (site.folder / messages.TABLE).write_text(table.partition("[[notices]]")[0])
    assert "reports tilt-alarm: leaning yes, tilt_deg 7.2" in site.hear(alarm(leaning, 2))
    for old, new, problem in [
        ("{tilt_deg}", "{tilt.__class__}", "which tilt-alarm lacks"),
        ('["learning", "watching"] }', '["learning", "wathcing"] }', "no message can match"),
    ]:
        (site.folder / messages.TABLE).write_text(table.replace(old, new))
        with pytest.raises(UsageError, match=problem):
            site.fleet()


def test_a_damaged_uplink_raises_only_the_error_that_is_logged(site, uplink):
    draw, fleet, refused = random.Random(2), site.fleet(), 0
    _, whole = uplink("chirpstack", alarm(ALARM, 1), START_S)
    bodies = [b"", b"[]", b"null", b"[" * 100_000, b" " * 300_000]
    for at in range(len(whole)):
        bodies.append(whole[:at] + draw.choice([b"\xff", b"9", b'"', b""]) + whole[at + 1 :])
    for length in [*range(1, 13)] * 40:
        payload = bytes([draw.choice([0, 1, 2, 4, 5, 17, 18]) | draw.choice([0, 128])])
        bodies.append(uplink("chirpstack", payload + draw.randbytes(length), START_S)[1])
    for body in bodies:
        try:
            fleet.receive(body, START_S)
        except ValueError:
            refused += 1
    assert 300 < refused < len(bodies) - 100


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("password = hunter2", "line 4"),
        ('password = ["hunter2"]', "password"),
        ('pasword = "hunter2"', "Did you mean password"),
        ('notify = [["tgram://hunter2"]]', "notify"),
        ('port = "hunter2"', "port"),
        ("low_battery_v = true", "low_battery_v"),  # it is no switch, and must not mean 1 V
        ("silent_after_h = true", "silent_after_h"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_its_value(tmp_path, line, problem):
    path = tmp_path / "listen.toml"
    path.write_text(f'network = "chirpstack"\nhost = "localhost"\napplication = "mill"\n{line}\n')
    with pytest.raises(UsageError, match=problem) as refusal:
        load_config(path)
    assert "hunter2" not in str(refusal.value)
