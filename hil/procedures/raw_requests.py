"""Requests that the client would never send. Only use these on a line that loses nothing."""

import itertools
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence

from hil.protocol.client import Client
from hil.protocol.frames import Frame, Scanner

READ_AHEAD_BYTES = 2048  # how much input the firmware reads before it runs a command that waits

_TIMEOUT_S = 60
_BATCH_BYTES = 3000  # a port takes this much without waiting, even on a busy machine
_HEARTBEAT_MS = 250
_ids = itertools.count(1 << 31)  # far from those of the client


def framed(body: str) -> bytes:
    return b"%s*%08x" % (body.encode(), zlib.crc32(body.encode()))


def replies_to(client: Client, lines: bytes, ids: Sequence[int]) -> list[Frame]:
    """Sends the bytes once, and waits for the reply with each id."""
    link = client.exchange.link
    link.pipelined = replies = dict.fromkeys(ids)
    link.write(lines + b"\n")
    answered = client.exchange.wait(lambda: all(replies.values()), _TIMEOUT_S)
    assert answered, f"the board did not answer {lines[:80]!r}"
    return [reply for reply in replies.values() if reply]


def ask(client: Client, command: str) -> Frame:
    """Sends a command as it is written, and returns the reply, which may be an error."""
    number = next(_ids)
    return replies_to(client, framed(f"@>{number} {command}"), [number])[0]


def ask_all(client: Client, commands: Sequence[str]) -> list[Frame]:
    """Does as `ask` does for each command in turn, but sends many at a time."""
    replies: list[Frame] = []
    batch: dict[int, bytes] = {}
    for index, command in enumerate(commands, 1):
        number = next(_ids)
        batch[number] = framed(f"@+{number} {command}")
        if index == len(commands) or sum(map(len, batch.values())) > _BATCH_BYTES:
            replies += replies_to(client, b"".join(batch.values()), list(batch))
            batch = {}
    return replies


def frames_since(client: Client, log_bytes: int) -> list[Frame]:
    """Returns every frame that has come since the log had this size."""
    with client.exchange.link.log.path.open("rb") as log:
        log.seek(log_bytes)
        text = log.read()
    assert not re.search(rb"\*[0-9a-f]{8}[^\n]", text), "a frame does not end its line"
    return Scanner().feed(text)


def frames_after(client: Client, lines: bytes) -> list[Frame]:
    """Sends the bytes, and returns every frame until the board has dealt with them all. The end is
    known by the refusal of a command that waits for its turn, as no more than one of these may."""
    start, number = client.exchange.link.log.size_bytes, next(_ids)
    replies_to(client, lines + b"\n" + framed(f"@>{number} discard"), [number])
    return [frame for frame in frames_since(client, start) if frame.number != number]


def check_beats(frames: Sequence[Frame], work_ms: int, yield_ms: int) -> Iterator[str]:
    """Takes the frames during a command that works for so long, and yields at least so often."""
    numbers = [frame.number for frame in frames if frame.word == "beat"]
    is_steady = work_ms // (_HEARTBEAT_MS + yield_ms) <= len(numbers) <= work_ms // _HEARTBEAT_MS
    if not is_steady or numbers != sorted(set(numbers)):
        yield f"in {work_ms:,} ms of work, it sent the beats {numbers}, and not four a second"


def is_ignored(client: Client, line: bytes, request_id: int) -> bool:
    """Sends a line that spoils a quick request with this id, and a sound request after it."""
    link = client.exchange.link
    link.pipelined = replies = dict.fromkeys([request_id])
    link.write(b"\n" + line + b"\n")
    client.hello()
    return replies[request_id] is None


def refused_key(client: Client, command: str) -> str | None:
    """Returns the key that the board refuses in a command, or None if it refuses none."""
    reply = ask(client, command)
    return reply.keys.get("key", "") if reply.keys.get("code") == "bad-argument" else None


def expect_answers(client: Client, when: str, commands: Mapping[str, Sequence[str]]) -> None:
    """Sends the commands in order. They are listed under "ok", or the error code that is due."""
    for expected, each in commands.items():
        for command in each:
            code = ask(client, command).keys.get("code", "ok")
            assert code == expected, f"{when}, `{command:.60}` is answered {code}, not {expected}"


def expect_keys(client: Client, commands: Mapping[str, str]) -> None:
    """Sends each command, whose reply must have the keys that are listed with it. The client does
    without many keys, for the sake of older firmware, and so would not miss them."""
    for command, keys in commands.items():
        missing = sorted(set(keys.split()).difference(ask(client, command).keys))
        assert not missing, f"the reply to `{command:.60}` lacks {', '.join(missing)}"


def check_repeat(client: Client, command: str) -> None:
    """Checks that a repeated request is not run again. Running `command` twice must change its
    reply."""
    last_id = 2**32 - 1
    request = framed(f"@>{last_id} {command}")
    (first,) = replies_to(client, request, [last_id])
    assert first.word == "ok", f"`{command}` is answered {first.keys.get('code')}"
    while "until" in first.keys:  # It trains. A typed command does not displace the last request.
        if replies_to(client, b"status", [0])[0].keys["state"] != "training":
            break
        client.await_done()
    (again,) = replies_to(client, request, [last_id])
    assert again == first, (
        f"a request that came twice ran twice: `{command}` was answered {dict(first.keys)}, and "
        f"then {dict(again.keys)}. A host repeats a request whenever the line loses its reply."
    )
    (other,) = replies_to(client, framed(f"@>{last_id} hello"), [last_id])
    assert "build" in other.keys, "another request with the same id was taken for a repeat"
