"""The requests that store an endless job, change it, give it orders, and read its state."""

import contextlib
import json
import re
import struct
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hil.bench.session import Session
from hil.checks.battery import Day
from hil.errors import BenchError, FirmwareError, HilError, UsageError
from hil.protocol.client import Client
from hil.protocol.error_codes import RefusedError
from hil.protocol.frames import Value
from hil.protocol.settings import MAX_STEPS
from hil.protocol.state import ARRAYS, write_state
from hil.protocol.timeouts import Stopwatch
from hil.radio import messages
from hil.radio.keys import Keys
from hil.results.job_mark import TEST_JOB_MARK

REGIONS = ("EU868", "US915", "AU915", "AS923")  # in the order of their numbers in the journal
SLOWEST_SF = 10
CHECK_WIRING = "Check its wiring against docs/field.md."
_NOT_COUNTED = -1  # by a board that was deployed with an earlier release
_SCORES_PER_REQUEST = 64
_SENSOR_WAIT_S = 3  # on the board's clock
_JOIN_WAIT_S = 120.0
_POLL_S = 0.1
_READ_TRIES = 4
_STILL_STORED = "The job is stored, and keeps trying."


@dataclass(frozen=True)
class Radio:
    region: str
    sf: int = SLOWEST_SF
    sub_band: int = 2
    keys: Keys | None = None  # without them, the modem keeps those that it has

    @classmethod
    def stored(cls, region: str, sf: int, sub_band: int) -> "Radio | None":
        """Returns the radio that a board or a file describes, or None for a job without one."""
        return cls(region, sf, sub_band or cls.sub_band) if region in REGIONS else None

    def __str__(self) -> str:
        sub_band = f", sub-band {self.sub_band}" if self.region in ("US915", "AU915") else ""
        return f"{self.region} at SF{self.sf}{sub_band}"


@dataclass(frozen=True)
class Live:
    """The reply to `live`. Times are the board's: local, in seconds since 1970."""

    phase: str
    error: str
    sensor: bool
    time_s: int
    deployed_s: int
    saved_s: int
    checkpoints: int
    checkpoint_s: int
    ten_year_s: int
    power_cuts: int
    gaps: int
    alarms: int
    troubles: int
    awake_ms: int  # since power-on, while no host was attached
    asleep_ms: int
    region: str
    sf: int
    outcome: str
    must_join: bool
    acknowledged_s: int
    transmit_s: int
    transmissions: int
    airtime_ms: int
    last_uplink: str
    sub_band: int = 0
    awake_airtime_ms: int = _NOT_COUNTED  # the airtime within `awake_ms`
    restarted_s: int = 0  # the time of the checkpoint that the last restart kept, if there is one
    waiting: tuple[bytes, ...] = ()
    measurements: Mapping[str, float] = field(default_factory=dict)

    @property
    def radio(self) -> Radio | None:
        return Radio.stored(self.region, self.sf, self.sub_band)

    @property
    def flash_years(self) -> float:
        """The flash's shortest lifetime, which assumes that alarms never stop."""
        return 10 * self.checkpoint_s / self.ten_year_s

    @property
    def day(self) -> Day | None:
        """An average day's use of the battery, once the board has slept for a whole day."""
        if self.asleep_ms < 86_400_000:
            return None
        airtime_ms, over_s = self.awake_airtime_ms, (self.awake_ms + self.asleep_ms) // 1000
        if airtime_ms == _NOT_COUNTED:
            airtime_ms, over_s = self.airtime_ms, self.time_s - self.deployed_s
        return Day.counted(self.awake_ms, self.asleep_ms, airtime_ms, over_s)

    @property
    def failure(self) -> FirmwareError | None:
        if self.phase != "failed":
            return None
        return FirmwareError(
            f"the job has stopped ({self.error}), and tries its last checkpoint again every 10 s. "
            "If it persists, start a new job with `hil deploy --force`, which saves a copy.",
            cause=self.error,
        )


@dataclass(frozen=True)
class Saved:
    step: int
    arrays: tuple[bytes, ...]


@dataclass(frozen=True)
class JobState:
    """The state from which a restored job continues."""

    arrays: tuple[bytes, ...]
    step: int
    history: Sequence[tuple[int, float]]  # each a step, and the mean score since the one before
    age_s: int
    time_s: int  # the job's local time when it was saved


def read_live(client: Client) -> Live:
    reply = client.request("live")
    client.expect_clock_to_run(reply.integer("time_s"))
    rows = struct.iter_unpack("<B11s", reply.data(item_bytes=12))
    waiting = tuple(message[:length] for length, message in rows)
    return replace(reply.into(Live), waiting=waiting, measurements=client.metrics())


def require_endless(client: Client) -> None:
    if client.status().job != "endless":
        raise UsageError(
            "the board holds no endless job. Store one with `hil deploy`.", cause="no-job"
        )


def read_settings(client: Client) -> dict[str, Value]:
    """Returns the stored job's settings, as `configure` takes them."""
    job = client.job()
    own = {
        row.name: row.kind(job.keys[row.name]) for row in client.settings() if row.name in job.keys
    }
    return own | {"seed": job.seed, "steps": job.steps}


def changeable_settings(client: Client) -> set[str]:
    try:
        reply = client.request("changeable")
    except RefusedError as error:
        raise explain_error(error) from None
    return {name for name in reply.keys if name != "boot" and reply.flag(name)}


def explain_error(error: RefusedError) -> HilError:
    """Returns a usage error if the firmware rejected a job's settings, or else `error` itself."""
    key = error.reply.keys.get("key", "")
    if error.cause == "unknown-command":
        return UsageError("that build is too old for this. Build it again, with this release.")
    if error.cause != "bad-argument":
        return error
    if key == "sensor":
        message = "the learner has no live sensor that can provide these settings."
    else:
        message = f"the firmware refused the value of --{key.replace('_', '-')}. Give another."
    return UsageError(message, cause="settings")


def store(
    session: Session,
    settings: Mapping[str, Value],
    radio: Radio | None,
    checkpoint_s: int | None,
    state: JobState | None = None,
    *,
    is_test: bool = False,
) -> None:
    """Stores a job on a board that holds none. It starts from `state`, or else from nothing. The
    next command discards a test's job, should the test be killed."""
    client, utc_s = session.client, int(time.time())
    local_s = utc_s + time.localtime(utc_s).tm_gmtoff
    keys: dict[str, Value] = {"checkpoint_s": checkpoint_s} if checkpoint_s else {}
    keys |= {"eval_windows": TEST_JOB_MARK} if is_test else {}
    try:
        if state:
            _write_state(client, settings, state)
            # A learner's time must not go back, and a virtual board's runs ahead of the host's.
            ahead_s = max(0, state.time_s - local_s)
            local_s, utc_s, keys["age_s"] = local_s + ahead_s, utc_s + ahead_s, state.age_s
        else:
            client.request("configure", **settings)
        if radio:
            configure_modem(session, radio, "No job was stored.")
        client.request("deploy", time_s=local_s, utc_s=utc_s, radio=radio is not None, **keys)
    except RefusedError as error:
        raise explain_error(error) from None


def _write_state(client: Client, settings: Mapping[str, Value], state: JobState) -> None:
    first_step = 0 if state.history else state.step
    client.request("configure", **{**settings, "steps": MAX_STEPS, "step": first_step})
    write_state(client, state.arrays)
    for at in range(0, len(state.history), _SCORES_PER_REQUEST):
        points = state.history[at : at + _SCORES_PER_REQUEST]
        client.request("scores", data=b"".join(struct.pack("<If", *point) for point in points))


def configure_modem(session: Session, radio: Radio, if_it_fails: str, **more: Value) -> None:
    """Sets up the modem. `if_it_fails` tells the user what became of the job after an error."""
    if radio.sf > SLOWEST_SF:
        raise UsageError(f"the job's SF{radio.sf} is no longer allowed. Add --sf {SLOWEST_SF}.")
    keys: dict[str, Value] = {"region": radio.region, "sf": radio.sf, "sub_band": radio.sub_band}
    if radio.keys:
        keys |= {"keys": True, **vars(radio.keys)}
    try:
        with session.log.withheld("the modem is given its settings"):  # a line might echo the key
            outcome = session.client.request("radio", **keys, **more).text("outcome")
    except RefusedError as error:
        if error.reply.keys.get("key") != "region":
            raise explain_error(error) from None
        message = f"the firmware has no modem. Add --no-radio. {if_it_fails}"
        raise UsageError(message, cause="modem") from None
    if outcome != "done":
        what = "does not answer" if outcome == "silent" else f"refused its settings ({outcome})"
        raise BenchError(
            f"the modem {what}. {CHECK_WIRING} Or add --no-radio. {if_it_fails}", cause="modem"
        )


def change_radio(session: Session, radio: Radio | None, if_it_fails: str) -> None:
    if radio:
        configure_modem(session, radio, if_it_fails, change=True)
    else:
        session.client.request("radio", region="none", change=True)


def change_settings(client: Client, keys: Mapping[str, Value], *, set_clock: bool = False) -> None:
    """Changes the job's settings, which are in flash when this returns."""
    try:
        client.request("change", **keys, **({"utc_s": int(time.time())} if set_clock else {}))
    except RefusedError as error:
        raise explain_error(error) from None


def await_sensor(client: Client) -> Live:
    """Waits for a board that has just booted to hear from its sensor, and returns its state."""
    stopwatch, first = Stopwatch(), read_live(client)
    live = first
    while not (live.sensor or live.failure or live.time_s - first.time_s > _SENSOR_WAIT_S):
        if stopwatch.read_s() > _JOIN_WAIT_S:
            break
        client.exchange.wait(lambda: False, _POLL_S)
        live = read_live(client)
    return live


def await_start(client: Client) -> tuple[Live, HilError | None]:
    """Waits for samples and for the network's answer. Returns the job's state, and the error to
    report if either did not come."""
    stopwatch, live = Stopwatch(), await_sensor(client)
    if not (live.sensor or live.failure):
        message = f"the sensor does not answer. {CHECK_WIRING} {_STILL_STORED}"
        return live, BenchError(message, cause="sensor")
    while not (live.failure or live.region == "none" or live.acknowledged_s):
        # Where a duty cycle holds the first heartbeat back for minutes, the join is proof enough.
        if live.outcome == "done" and live.transmit_s - live.time_s > 10:
            break
        if live.outcome in ("unanswered", "silent", "error") or stopwatch.read_s() > _JOIN_WAIT_S:
            return live, BenchError(
                f"the modem has not reached the network ({live.outcome}). Check the keys, the "
                f"region, the antenna and that a gateway is in range. {_STILL_STORED}",
                cause="join",
            )
        client.exchange.wait(lambda: False, _POLL_S)
        live = read_live(client)
    return live, live.failure


def read_orders(client: Client) -> dict[str, int]:
    """Returns the orders that the learner takes, each with the number of its downlink."""
    reply = client.request("orders")
    return {name: reply.integer(name) for name in reply.keys if name != "boot"}


def find_order_mismatch(client: Client, project: Path) -> str | None:
    """Returns a message if the firmware's own orders are not those of the project's table."""
    in_c, in_table = (
        [name for name, number in orders.items() if number > len(messages.ORDERS)]
        for orders in (read_orders(client), messages.orders(project))
    )
    if in_c == in_table:
        return None
    return (
        f"the firmware's own orders are {json.dumps(in_c)}, and {messages.TABLE} lists "
        f"{json.dumps(in_table)}, so a downlink would give the wrong order or none. Give both the "
        "same `orders`, in the same sequence."
    )


def give_order(client: Client, order: str) -> None:
    """Gives the job an order, whose effect is in flash when this returns."""
    require_endless(client)
    try:
        client.request("order", what=order if re.fullmatch(r"[a-z0-9_.]{1,31}", order) else "?")
    except RefusedError as error:
        if reason := error.reply.keys.get("reason"):
            message = f"the learner cannot obey `{order}` now: {reason.replace('_', ' ')}."
            raise UsageError(message, cause="order-refused") from None
        if error.cause not in ("bad-argument", "unknown-command"):
            raise read_live(client).failure or error from None
        known = ""
        with contextlib.suppress(RefusedError):
            known = f" It takes {', '.join(read_orders(client))}."
        message = f"this learner has no order `{order:.40}`.{known}"
        raise UsageError(message, cause="order-refused") from None


def read_saved(
    client: Client, progress: Callable[[int], None], *, before_restart: bool = False
) -> Saved:
    """Reads a new checkpoint, or the one that the last restart kept, while the job goes on."""
    if failure := (live := read_live(client)).failure:
        raise failure
    if before_restart and not live.restarted_s:
        raise UsageError(
            "the board has kept no checkpoint from before a restart.", cause="no-checkpoint"
        )
    # The board puts its checkpoints off while a host reads one, but not for a host that stalls.
    for _ in range(_READ_TRIES):
        checkpoint = client.request("checkpoint", **({"kept": True} if before_restart else {}))
        arrays = _read_slot(client, checkpoint.integer("slot"), progress)
        if zlib.crc32(b"".join(arrays)) == checkpoint.integer("crc"):
            return Saved(checkpoint.integer("step"), arrays)
    raise BenchError(
        f"the checkpoint changed while it was being read, {_READ_TRIES} times in a row. Export "
        "again when this computer is less busy.",
        cause="stalled",
    )


def _read_slot(client: Client, slot: int, progress: Callable[[int], None]) -> tuple[bytes, ...]:
    arrays = [bytearray() for _ in range(ARRAYS)]
    for array, content in enumerate(arrays):
        while piece := client.request("saved", slot=slot, array=array, offset=len(content)).data():
            content += piece
            progress(sum(map(len, arrays)))
    return tuple(map(bytes, arrays))
