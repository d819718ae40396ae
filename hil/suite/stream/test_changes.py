"""A change of a live job's settings or radio alters what it names, and keeps all else."""

import json
import math
import struct
from collections.abc import Iterator

import numpy as np

from hil.checks.continuity import check_fields
from hil.procedures import endless
from hil.procedures.job_fixture import answer, require
from hil.procedures.raw_requests import expect_answers, frames_since, refused_key
from hil.protocol.frames import Value
from hil.protocol.settings import Scalar, SettingSpec
from hil.radio import messages
from hil.suite.stream.field import FAST_RADIO, SENDING_S, WEEK_S, Field, InField
from hil.suite.stream.journal import (
    Alarm,
    Journal,
    outbox_of,
    read_journal,
    read_ring,
    rewrite_journal,
)

_MUST_CONFIGURE, _FOR_GOOD, _RETRY_S = 2, 10**6, 10


def _other_values(row: SettingSpec, value: Value) -> Iterator[Scalar]:
    if row.choices:
        yield from (word for word in reversed(row.choices) if word != value)
        return
    assert isinstance(value, int | float) and row.min is not None and row.max is not None  # noqa: PT018
    step = 1 if row.kind is int else min(max(abs(value), 1), row.max - row.min) / 64
    yield from (other for other in (value + step, value - step) if row.min <= other <= row.max)


def other_settings(field: Field) -> dict[str, Scalar]:
    """Returns a value other than the job's for each setting that has one."""
    now = endless.read_settings(field.client)
    rows = (row for row in field.client.settings() if row.name in now)
    return {row.name: other for row in rows for other in [*_other_values(row, now[row.name])][:1]}


def _records_since(field: Field, journal: Journal) -> list[Journal]:
    return [j for j in read_ring(field.virtual).values() if j.sequence > journal.sequence]


def test_a_changed_setting_outlives_a_power_cut(in_field: InField) -> None:
    field = in_field("changing a live job", stepped=True)
    client, is_built_in = field.client, not field.example.project
    field.deploy_old(step=70_000)
    changeable = endless.changeable_settings(client)
    assert changeable or not is_built_in, "none of its settings is changeable"
    for name, value in {**other_settings(field), "seed": 77, "steps": 5, "workers": 1}.items():
        settings, before = endless.read_settings(client), field.live()
        if value == settings.get(name):
            continue
        refused = refused_key(client, f"change {name}={value}".replace("e+", "e"))
        assert refused or name in changeable, f"{name} was changed, though it is not changeable"
        if is_built_in:  # A project's `resolve` may refuse a value, or adjust it.
            assert refused == (None if name in changeable else name), (
                f"a change of {name} was refused because of {refused}"
            )
            assert field.has_settings(settings | ({} if refused else {name: value})), (
                f"after a change of {name}, its settings are {endless.read_settings(client)}"
            )
            # The first holds the old settings, and the next two the new ones.
            field.expect(
                f"after changing {name}", checkpoints=before.checkpoints + 3 * (not refused)
            )
    expected, before = endless.read_settings(client), field.live()
    deploy = "deploy time_s=2000000000"
    expect_answers(client, "with a live job", {
        "bad-argument": ["change checkpoint_s=59", "change checkpoint_s=604801", "order what=none",
                         "change utc_s=999999999", "change utc_s=3900000001", "order"],
        "ok": ["change", "change checkpoint_s=604800"],
        "guarded": ["configure", "replay", deploy],
    })  # fmt: skip
    field.expect("after changes of nothing", checkpoints=before.checkpoints, checkpoint_s=WEEK_S)
    keys = field.example.settings.settings()
    assert client.request("preflight", **keys).flag("sensor"), "`preflight` finds no sensor"
    client.load()
    field.expect_scores("after `preflight` and `load`")
    client.request("change", checkpoint_s=60)
    assert client.status().resumed_step > 70_000, "a change does not load the job's model again"
    field.virtual.restart("poweron")
    field.expect("after its changes and a power cut", checkpoint_s=60)
    assert field.has_settings(expected), (
        f"after its changes and a power cut, the job's settings are not {expected}"
    )


def test_a_change_that_the_flash_refuses_is_undone(in_field: InField) -> None:
    field = in_field("changes with a failing flash", of_library=True, stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client
    field.deploy_old()
    settings, interval_s = endless.read_settings(client), WEEK_S
    name = min(name for name in endless.changeable_settings(client) if type(settings[name]) is int)
    step = int(other_settings(field)[name]) - int(settings[name])

    def change() -> str:
        keys = {name: int(settings[name]) + step, "checkpoint_s": interval_s - 1}
        return answer(client, "change", **keys)

    for when, code in virtual.with_each_flash_failure(change, calls=_FOR_GOOD, dense=2):
        when = f"when {when} of `change`, which was answered {code}"
        assert code in ("ok", "flash"), when
        if code == "ok":
            settings[name], interval_s, step = int(settings[name]) + step, interval_s - 1, -step
        else:
            troubles = messages.troubles(endless.read_live(client).troubles)
            assert "flash-failed" in troubles, f"{when}, it reports {troubles}"
            virtual.run_for(_RETRY_S)
            client.request("checkpoint")  # which stores the settings that it goes on with
        virtual.restart()
        field.expect(when, checkpoint_s=interval_s)
        found = client.job().keys[name]
        assert int(found) == settings[name], f"{when}, {name} is {found}, not {settings[name]!r}"


def test_a_new_radio_starts_afresh(in_field: InField) -> None:
    """It gets whole allowances, and joins. The alarms that are waiting stay."""
    field = in_field("changing the radio", of_library=True, stepped=True, weak_flash=True)
    virtual, client = field.virtual, field.client
    field.deploy_old(FAST_RADIO)
    virtual.run_for(SENDING_S)
    later_s = field.start_s + 10**5
    waits = ("heartbeat_due_s", "acknowledged_s", "quiet_until_s", "refilled_at_s")
    counts = ("failures", "unanswered", "downlink_debt", "outcome")
    alarm = Alarm(field.start_s, 1, 8, 0, bytes(8), 0, 0)
    stored = rewrite_journal(
        virtual, **dict.fromkeys(waits, later_s), **dict.fromkeys(counts, 3), waiting=1,
        outbox=outbox_of(alarm),
    )  # fmt: skip
    virtual.restart()

    virtual.impose(sound_flash_calls=0, failing_flash_calls=_FOR_GOOD)
    expect_answers(client, "with a flash that fails", {"flash": ["radio region=none change=1"]})
    virtual.impose(failing_flash_calls=0)
    field.expect("after a change that failed", region="US915", sf=7, acknowledged_s=later_s)

    client.request("radio", region="AU915", change=True)
    first, *_ = (j for j in _records_since(field, stored) if j.region != stored.region)
    require(check_fields(
        "after a change of its radio, in its journal", first._asdict(), region=3, sf=10, sub_band=2,
        **dict.fromkeys(waits + counts, 0), must_join=1, waiting=1, alarms=stored.alarms,
        transmissions=stored.transmissions, deployed_s=stored.deployed_s,
    ))  # fmt: skip
    # That join has begun, and the next change must let it end.
    client.request("radio", region="none", change=True)
    client.request("radio", region="EU868")  # which is for the next job
    live = field.expect("with its radio switched off", region="none", sf=0, must_join=False)
    virtual.run_for(SENDING_S)
    field.expect("a little later", outcome="none", transmissions=live.transmissions, sub_band=0)


def test_a_transmission_ends_before_the_modem_is_set_up(in_field: InField) -> None:
    field = in_field("setting a busy modem up", of_library=True, stepped=True)
    field.deploy_old(FAST_RADIO)
    field.virtual.run_for(SENDING_S)
    field.client.request("radio", region="US915", change=True)
    field.virtual.run_for(0.1)
    field.expect("as it begins to join", must_join=True, outcome="none")
    stored = read_journal(field.virtual)
    field.client.request("radio", region="EU868")
    found = [journal.must_join for journal in _records_since(field, stored)][:2]
    assert found == [0, _MUST_CONFIGURE], "it sets the modem up in the middle of a join"


def test_the_modem_gets_the_jobs_settings_back(in_field: InField) -> None:
    """A host may set the modem up for a new job, and then never store that."""
    field = in_field("restoring the modem's settings", of_library=True, stepped=True)
    virtual, client = field.virtual, field.client
    field.deploy_old(FAST_RADIO)
    for when in ("at once", "a second time", "after a power cut", "once the modem is back"):
        virtual.run_for(SENDING_S)
        stored = rewrite_journal(virtual)
        if when == "after a power cut":
            client.request("preflight")
        if when == "once the modem is back":
            virtual.impose(fault="no-modem")
        client.request("radio", region="EU868")
        virtual.run_for(0)
        assert _MUST_CONFIGURE in [j.must_join for j in _records_since(field, stored)], (
            "it gives the modem other settings, and does not note that in its journal"
        )
        if when in ("after a power cut", "once the modem is back"):
            virtual.restart("poweron", fault=None)
        virtual.run_for(0)
        band = json.loads(virtual.flash.with_suffix(".modem").read_bytes())["BAND"]
        assert band == "US915", f"it does not give the modem its own region back {when}"
        client.request("change")
        assert rewrite_journal(virtual).must_join == 1, f"it does not join again {when}"

    virtual.run_for(SENDING_S)
    virtual.impose(modem_script=[])
    start = client.exchange.link.log.size_bytes
    client.request("radio", region="EU868")
    beats = sum(frame.word == "beat" for frame in frames_since(client, start))
    assert beats >= 40, f"in the 12 s that it waits for a silent modem, it sends {beats} beats"
    virtual.run_for(30)
    restorations = sum("AT+VER" in command for _, command in virtual.chip.dialogue()) // 4 - 1
    assert restorations == 1, f"it tries {restorations} times to restore a silent modem, not once"
    expect_answers(client, "at the limits of a radio's settings", {
        "bad-argument": ["radio region=US915 sf=6", "radio region=US915 sub_band=0",
                         "radio region=US915 sub_band=9", "radio", "radio change=1"],
    })  # fmt: skip


def test_a_downlink_changes_a_setting(in_field: InField) -> None:
    field = in_field("changes by radio", stepped=True)
    client, is_built_in = field.client, not field.example.project
    field.deploy_old(FAST_RADIO)
    field.virtual.run_for(SENDING_S)
    changeable, others = endless.changeable_settings(client), other_settings(field)
    rows = [row for row in client.settings() if row.name in others and not row.choices]
    cases = [(row.name, others[row.name], False) for row in rows if row.name not in changeable][:1]
    rows = [row for row in rows if row.name in changeable]
    for row in {row.kind: row for row in rows}.values():
        other = float(others[row.name])
        wrong = [math.nan, -1e30, 1e30, *[other + 0.5] * (row.kind is int and abs(other) < 2**23)]
        cases += [(row.name, value, False) for value in wrong] + [(row.name, other, True)] * 2
    if is_built_in:
        ends = [(end or 0, r.name) for r in rows if r.kind is int for end in (r.min, r.max)]
        cases += [(name, value, True) for value, name in (min(ends), max(ends))]
    settings = endless.read_settings(client)
    for name, value, is_right in cases:
        before = field.live()
        key = messages.setting_key(name)
        heard = field.send_downlink(struct.pack(">BHf", 16, key, value))
        answers = [each for each in heard if each["type"] == "hil-setting"]
        assert answers, f"it does not answer a downlink that sets {name}"
        is_taken = answers[0]["outcome"] == "changed"
        assert is_taken == is_right or (is_right and not is_built_in), (
            f"to {name}={value} by radio, it answers {answers[0]['outcome']}"
        )
        assert answers[0]["key"] == key, f"its answer to a change of {name} has another key"
        is_new = is_taken and np.float32(value) != np.float32(settings[name])
        if is_new:
            settings[name] = int(value) if isinstance(settings[name], int) else float(value)
            assert any("troubles" in each for each in heard), "no heartbeat follows a change"
        if is_built_in:
            assert not is_new or field.has_settings(settings), f"{name}={value} was not stored"
            live = field.expect(f"after {name}={value} by radio", checkpoint_s=WEEK_S)
            saves = live.checkpoints - before.checkpoints
            assert (saves >= 3) == is_new, f"for {name}={value}, it wrote {saves} checkpoints"
    assert field.has_settings(settings), f"by its answers, the job's settings should be {settings}"


def test_a_downlink_gives_an_order(in_field: InField) -> None:
    """A checkpoint follows, and a heartbeat that shows the effect."""
    field = in_field("orders by radio", stepped=True)
    client = field.client
    field.deploy_old(FAST_RADIO, step=70_000)
    field.virtual.run_for(SENDING_S)
    orders = endless.read_orders(client)
    if not field.example.project:
        due = messages.orders()
        assert orders in (due, {"restart": due["restart"]}), f"its orders are numbered {orders}"
    unknown = [bytes([n]) for n in (1, 3, 4, 15, 16, 255) if n not in orders.values()]
    for payload in (*unknown, b"\x10\x00", b"\x02\x00", b"\x02" + bytes(6), bytes(range(16, 40))):
        before, heard = field.live(), field.send_downlink(payload)
        if not field.example.project:  # whose learner might raise an alarm
            assert not heard, f"it answers the downlink {payload.hex()} with {heard}"
            field.expect(f"after the downlink {payload.hex()}", checkpoints=before.checkpoints)
    assert client.status().step >= 70_000, "a downlink that means nothing restarted the job"
    can_keep = field.live().ten_year_s <= 3000  # It has a slot to spare.
    for name in sorted(orders, key=lambda name: name == "restart"):
        before, heard = field.live(), field.send_downlink(bytes([orders[name]]))
        assert any("troubles" in each for each in heard), f"no heartbeat follows the order {name}"
        if not field.example.project:
            saves = 2 if name == "restart" else 1
            field.expect(f"after `{name}` by radio", checkpoints=before.checkpoints + saves)
    assert (client.status().step < 70_000) == can_keep, "it ignores the downlink `restart`"
    if "watch" in orders and not field.example.project:
        client.request("order", what="restart")
        assert refused_key(client, "order what=watch") == "what", "it watches with nothing learned"
    stored = rewrite_journal(field.virtual)
    client.request("order", what="restart")
    assert 0 in [j.heartbeat_due_s for j in _records_since(field, stored)], (
        "no heartbeat follows a host's order"
    )
