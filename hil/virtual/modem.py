"""Imitates a Wio-E5 modem's AT commands, and the LoRaWAN network behind it."""

import hashlib
import math
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

FAULTS = ("no-modem", "modem-busy", "join-failed", "radio-outage", "no-network-time")
NEVER_MS = 2**63
_WAKE = b"\xff" * 4
_DR0 = {"EU868": 12, "US915": 10, "AU915": 12, "AS923": 12}  # the spreading factor of DR0
_FACTORY = {"MODE": "LWABP", "BAND": "EU868", "DR": "0", "ADR": "ON", "PORT": "8", "RETRY": "3"}
_PLAIN_SETTINGS = {
    "MODE": "LWOTAA|LWABP", "CH": r"NUM,\d+-\d+", "ADR": "ON|OFF",
    "CLASS": "A|B|C", "PORT": r"\d+", "REPT": r"\d+", "RETRY": r"\d+",
}  # fmt: skip
_HEADER_BYTES, _JOIN_REQUEST_BYTES, _US915_DR0_BYTES = 13, 23, 11
_ANSWER_MS, _JOIN_MS, _RECEIVE_MS = 30, 6000, 2000
_OUTAGE_MS = 3_600_000
_LOGGED_COMMANDS = 100
_YEAR_2000_S = 946_684_800  # where the modem's clock starts
_HEX = r'"((?:[0-9A-F]{2})%s)"'


@dataclass(frozen=True)
class Transmission:
    time_ms: int
    airtime_ms: float
    payload: bytes | None  # None for a join request
    heard: bool
    confirmed: bool = False


def airtime_ms(spreading_factor: int, length: int) -> float:
    """Returns how long a LoRaWAN frame of this many bytes takes at 125 kHz."""
    symbol_ms = (1 << spreading_factor) / 125
    bits_a_symbol = spreading_factor - 2 * (symbol_ms > 16)
    groups = math.ceil((8 * length - 4 * spreading_factor + 28 + 16) / (4 * bits_a_symbol))
    return (12.25 + 8 + 5 * groups) * symbol_ms


def digest_of_key(digits: str) -> str:
    """Returns what the modem keeps of a key, since its settings are written to a file."""
    return hashlib.sha256(bytes.fromhex(digits)).hexdigest()[:8]


@dataclass
class WioE5:
    """The modem. `eeprom` holds the settings that survive a power cut, and digests of the keys."""

    fault: str | None = None
    on_air: Callable[[Transmission], None] = lambda _: None
    next_downlink: Callable[[], bytes | None] = lambda: None
    eeprom: dict[str, str] = field(default_factory=lambda: dict(_FACTORY))
    in_range: bool = True
    joined: bool = False
    mac_bytes: int = 0  # the MAC commands that wait to go with the next uplink
    accepts_needless_wake_bytes: bool = True  # Seeed does not say whether a real one does
    epoch_s: int = 0  # the network's UTC when `now_ms` is 0

    def __post_init__(self) -> None:
        self.power_cycle()
        self.follow(None)

    def follow(self, script: Sequence[str] | None) -> None:
        """From now on it gives these answers in turn, whatever the commands, and then none. A
        form feed in one is a second's pause."""
        self._script = None if script is None else iter(script)
        self.dialogue = deque[tuple[float, str]](maxlen=_LOGGED_COMMANDS)

    def power_cycle(self) -> None:
        self.joined = self._low_power = self._wants_time = self._has_time = False
        self._input, self._output = b"", deque[tuple[int, bytes]]()
        self._now_ms = self._free_ms = self._requests = 0

    def exchange(self, now_ms: int, written: bytes) -> tuple[bytes, int]:
        """Takes what the board wrote. Returns the next line if it is due, and when to ask again."""
        self._now_ms = now_ms
        *commands, self._input = (self._input + written).split(b"\n")
        for command in commands if self.fault != "no-modem" else ():
            self.dialogue.append((now_ms / 1000, command.decode("latin-1") + "\n"))
            if self._script is not None:
                self._recite(next(self._script, ""))
            elif self._understands(command):
                self._execute(command.removeprefix(_WAKE).strip().decode("latin-1").upper())
        output = self._output
        line = output.popleft()[1] if output and output[0][0] <= now_ms else b""
        return line, output[0][0] if output else NEVER_MS

    def _recite(self, answer: str) -> None:
        for pauses, part in enumerate(answer.encode("latin-1").split(b"\f")):
            due_ms = self._now_ms + _ANSWER_MS + 1000 * pauses
            self._output += ((due_ms, part[at : at + 40]) for at in range(0, len(part), 40))

    def _understands(self, command: bytes) -> bool:
        if self._low_power:
            return command.startswith(_WAKE)
        return self.accepts_needless_wake_bytes or not command.startswith(_WAKE)

    def _answer(self, name: str, *bodies: str, after_ms: float = _ANSWER_MS) -> None:
        for body in bodies:
            line = _WAKE * self._low_power + f"+{name}: {body}\r\n".encode("latin-1")
            self._output.append((self._now_ms + math.ceil(after_ms), line))
        self._output = deque(sorted(self._output, key=lambda entry: entry[0]))

    def _execute(self, command: str) -> None:
        name, _, value = command.removeprefix("AT+").partition("=")
        if name in ("JOIN", "MSGHEX", "CMSGHEX"):
            self._requests += 1
            if self._now_ms < self._free_ms or (self.fault == "modem-busy" and self._requests % 3):
                self._answer(name, "LoRaWAN modem is busy")
            elif name == "JOIN":
                self._join(force=value == "FORCE")
            elif payload := re.fullmatch(f"(?:{_HEX % '+'})?", value):
                self._send(name, bytes.fromhex(payload[1] or ""))
            else:
                self._answer(name, "ERROR(-1)")
        elif name in (*_PLAIN_SETTINGS, "VER", "LOWPOWER", "DR", "ID", "KEY", "LW", "RTC"):
            self._answer(name, *self._set(name, value) or ["ERROR(-1)"])
        else:
            self._answer("AT", "OK" if command == "AT" else "ERROR(-10)")

    def _set(self, name: str, value: str) -> list[str]:
        eeprom = self.eeprom
        if name == "VER":
            return ["4.0.11"]
        if (name, value) == ("LOWPOWER", "AUTOON"):
            self._low_power = True
            return [value]
        if (name, value) == ("LW", "DTR"):
            self.mac_bytes += not self._wants_time
            self._wants_time = True
            return [value]
        if (name, value) == ("RTC", "UTCMS"):
            time_s = self.epoch_s + self._now_ms / 1000 if self._has_time else _YEAR_2000_S
            return [f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3]]
        if name == "DR" and value in _DR0:
            eeprom |= {"BAND": value, "DR": "0", "CH": ""}
            self.joined = False
            return [value]
        if name == "DR" and (rate := re.fullmatch("(?:DR)?([0-5])", value)):
            eeprom["DR"] = rate[1]
            spreading_factor = self._spreading_factor()
            return [f"DR{rate[1]}", f"{eeprom['BAND']} DR{rate[1]} SF{spreading_factor} BW125K"]
        if name == "ID" and (eui := re.fullmatch(f"(DEV|APP)EUI,{_HEX % '{8}'}", value)):
            eeprom[f"{eui[1]}EUI"] = digest_of_key(eui[2])
            return [f"{eui[1].title()}Eui, {bytes.fromhex(eui[2]).hex(':').upper()}"]
        if name == "KEY" and (key := re.fullmatch(f"APPKEY,{_HEX % '{16}'}", value)):
            eeprom["KEY"] = digest_of_key(key[1])
            return [f"APPKEY {key[1]}"]
        if name not in _PLAIN_SETTINGS or not re.fullmatch(_PLAIN_SETTINGS[name], value):
            return []
        eeprom[name] = value
        return [value]

    def _spreading_factor(self) -> int:
        return _DR0[self.eeprom["BAND"]] - int(self.eeprom["DR"])

    def _is_heard(self) -> bool:
        """Returns whether the gateway hears it. In US915 and AU915 the gateway has channels 8 to
        15, as those of The Things Network do."""
        on_channel = self.eeprom["BAND"] in ("EU868", "AS923") or self.eeprom["CH"] == "NUM,8-15"
        outage = self.fault == "radio-outage" and self._now_ms // _OUTAGE_MS % 2 == 0
        return self.in_range and on_channel and not outage

    def _join(self, *, force: bool) -> None:
        if self.eeprom["MODE"] != "LWOTAA":
            return self._answer("JOIN", "ERROR(-12)")
        if self.joined and not force:
            return self._answer("JOIN", "Joined already")
        self.joined = self._is_heard() and "KEY" in self.eeprom and self.fault != "join-failed"
        # A modem may join at its slowest data rate and then stay at it, so this one does.
        self.eeprom["DR"] = "2" if self.eeprom["BAND"] == "AS923" else "0"
        took_ms = airtime_ms(self._spreading_factor(), _JOIN_REQUEST_BYTES)
        self.on_air(Transmission(self._now_ms, took_ms, None, self.joined))
        self._free_ms = self._now_ms + math.ceil(took_ms) + _JOIN_MS
        result = ["Network joined", "NetID 000013 DevAddr 26:0B:00:01"]
        self._answer("JOIN", "Start", "NORMAL")
        result = result if self.joined else ["Join failed"]
        self._answer("JOIN", *result, "Done", after_ms=took_ms + _JOIN_MS)
        return None

    def _send(self, name: str, payload: bytes) -> None:
        room = (
            _US915_DR0_BYTES if (self.eeprom["BAND"], self.eeprom["DR"]) == ("US915", "0") else 51
        )
        if not self.joined:
            return self._answer(name, "Please join network first")
        if len(payload) + self.mac_bytes > room:
            return self._answer(name, f"Length error {room - self.mac_bytes}")
        confirmed, heard = name == "CMSGHEX", self._is_heard()
        length, self.mac_bytes = _HEADER_BYTES + self.mac_bytes + len(payload), 0
        took_ms = airtime_ms(self._spreading_factor(), length)
        self._free_ms = self._now_ms
        for _ in range(max(int(self.eeprom["RETRY"]), 1) if confirmed and not heard else 1):
            self.on_air(Transmission(self._free_ms, took_ms, payload, heard, confirmed))
            self._free_ms += math.ceil(took_ms) + _RECEIVE_MS
        self._has_time |= self._wants_time and heard and self.fault != "no-network-time"
        self._wants_time = False
        result = ["ACK Received"] * (confirmed and heard)
        if heard and (downlink := self.next_downlink()):
            result.append(f'PORT: 1; RX: "{downlink.hex().upper()}"')
        result += ["RXWIN1, RSSI -97, SNR 6.0"] * bool(result)
        self._answer(name, "Start", *["Wait ACK"] * confirmed)
        self._answer(name, *result, "Done", after_ms=self._free_ms - self._now_ms)
        return None
