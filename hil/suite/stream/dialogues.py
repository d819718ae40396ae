"""Dialogues with a Wio-E5: the commands that are due, and what the virtual modem is to answer."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

_WAKE = "\xff" * 4
_PAUSE = "\f"  # in a script, the virtual modem then waits for a second
_LATENESS_S = 0.5
UPLINK, DATA_RATE = "~{uplink}", "~DR=DR{data_rate}"


class Exchange(NamedTuple):
    command: str  # what follows AT+, with ~ before it if wake bytes are due
    answer: str  # its lines, with | between them
    takes_s: int = 0

    @property
    def script(self) -> str:
        """A line that ends in ... is cut short."""
        lines = (f"{_WAKE}{line}\r\n" for line in self.answer.split("|") if line)
        return "".join(lines).replace("...\r\n", "")


class Try(NamedTuple):
    """One of the modem's tasks."""

    dialogue: Sequence[Exchange]
    outcome: str
    downlink: bytes = b""  # one that the driver should pass on
    utc_s: int = 0  # the time that the driver should read


def accepted(command: str) -> Exchange:
    name, _, value = command.lstrip("~").partition("=")
    return Exchange(command, f"+{name}: {value or '4.0.11'}")


def retried(command: str, *answers: str) -> list[Exchange]:
    """A command that transmits nothing has four tries, with and without wake bytes in turn."""
    return [
        Exchange("~" * (n % 2 == 0) + command, answer, 3 * (answer == "" or answer.endswith("...")))
        for n, answer in enumerate(answers)
    ]


def _named(name: str, answer: str) -> str:
    return "|".join(line if line[0] in "+\f" else f"+{name}: {line}" for line in answer.split("|"))


def join(answer: str, outcome: str = "done") -> Try:
    """The data rate is set again afterwards, since a join may change it."""
    dialogue = [accepted("~LOWPOWER=AUTOON"), Exchange("~JOIN=FORCE", _named("JOIN", answer))]
    return Try(dialogue + [accepted(DATA_RATE)] * (outcome == "done"), outcome)


def uplink(answer: str, outcome: str, name: str = "CMSGHEX", downlink: bytes = b"") -> Try:
    takes_s = 30 if outcome == "silent" else answer.count(_PAUSE)
    return Try(
        [accepted("~VER"), Exchange(UPLINK, _named(name, answer), takes_s)], outcome, downlink
    )


def with_downlink(digits: str, sent: Try, *, port: int = 1, is_valid: bool = True) -> Try:
    """The downlink comes a second before the uplink ends."""
    answer = f'+MSG: PORT: {port}; RX: "{digits}"|{_PAUSE}|{sent.dialogue[-1].answer}'
    return uplink(answer, sent.outcome, downlink=bytes.fromhex(digits) if is_valid else b"")


def time_request(clock: str, *, is_valid: bool = True) -> Try:
    utc_s = datetime.fromisoformat(clock).replace(tzinfo=UTC).timestamp() if is_valid else 0
    empty_uplink = Exchange("~MSGHEX", "+MSGHEX: Start|+MSGHEX: Done")
    dialogue = [accepted("~LW=DTR"), empty_uplink, Exchange("~RTC=UTCMS", f"+RTC: {clock}")]
    return Try(dialogue, "done", utc_s=int(utc_s))


def check_dialogue(
    due: Sequence[Exchange], said: Sequence[tuple[float, str]], when: str, **values: object
) -> Iterator[str]:
    """Compares the commands, and the waits between them. `values` fill the gaps in those due."""
    for n, exchange in enumerate(due):
        text = exchange.command.format(**values)
        command = _WAKE * text.startswith("~") + f"AT+{text.lstrip('~')}\r\n"
        after = f"after the answer {due[n - 1].answer!r}" if n else "first"
        if n == len(said) or said[n][1] != command:
            sent = ascii(said[n][1]) if n < len(said) else "nothing"
            yield f"{when}, {after} it sends the modem {sent}, and not {command!a}"
            return
        waited_s, due_s = said[n][0] - said[n - 1][0], due[n - 1].takes_s
        if n and not due_s - 0.01 < waited_s < due_s + _LATENESS_S:
            yield f"{when}, {after} it waits for {waited_s:.1f} s, and not {due_s} s"
