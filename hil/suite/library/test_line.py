"""What the board makes of each byte on the serial line, and what it sends unasked."""

import string
from collections.abc import Iterator

from hil.checks.continuity import check_fields
from hil.procedures.job_fixture import require
from hil.procedures.raw_requests import (
    ask,
    ask_all,
    framed,
    frames_after,
    frames_since,
    replies_to,
)
from hil.protocol.baud import BAUD
from hil.protocol.frames import MAX_LINE_BYTES
from hil.suite.virtual import OnVirtual

_READ_BYTES = 128  # The firmware reads this much at a time.
_LONGEST = MAX_LINE_BYTES - 1
_ECHOED_KEY_BYTES = 32
_IDLE_STATUS = {
    "state": "idle", "error": "none", "step": 0, "steps": 0, "loss": "nan", "heldout": "nan",
    "step_us": 0, "elapsed_us": 0, "left_s": 0, "job": "none", "guarded": 0, "loaded": 0,
    "saved_step": 0, "checkpoint_us": 0, "checkpoint_every": 0, "resumed_step": 0, "fallback": 0,
    "corpus_damaged": 0, "crashes": 0, "crash_reason": "none", "taught": None,
}  # fmt: skip


def _request(length: int, insert: str = "", at: int = 9) -> bytes:
    """Returns a frame of this length, with the id 7 and a verb that no firmware knows."""
    body = "@>7 ".ljust(length - len("*01234567"), "x")
    return framed(body[:at] + insert + body[at + len(insert.encode()) :])


def _lines() -> Iterator[tuple[str, bytes, list[int]]]:
    """Yields what is sent, its bytes, and the ids of the replies that are due."""
    edge = 2 * _READ_BYTES
    for length in range(edge - 1, edge + 11):
        yield f"a request of {length} bytes with log behind it", _request(length) + b"x" * 140, [7]
    for at in (_READ_BYTES, _READ_BYTES + 1, edge - 1):
        for sign in "\x1f\x7fé*\r ~":
            yield (
                f"{sign!r} at byte {at} of a request",
                _request(400, sign, at),
                [7] * (sign in " ~"),
            )
        yield f"a request that another cuts at {at}", _request(400)[:at] + _request(300), [7]
    for log in (b"", b"@"):
        for length in (_LONGEST, _LONGEST + 1, _LONGEST + 9, _LONGEST + 200):
            yield f"a request of {length} bytes", log + _request(length), [7] * (length == _LONGEST)
    for number in (1, 10, 70_000, 2**32 - 1):
        yield f"the id {number} alone", framed(f"@>{number}"), [number]
    for text in ("", "0", "7:", "7/", "-7", " 7", 2**32, 2**32 + 1, 2**32 + 4, 10**10 + 7):
        yield f"the id {text!r}", framed(f"@>{text} x"), []
    yield "two requests on one line", framed("@>7 x") + framed("@+8 x"), [7, 8]
    yield "a quiet request, and another", framed("@-7 status") + framed("@>8 x"), [8]
    yield "a reply, and an event", framed("@<7 x") + framed("@!7 x"), []
    yield "a checksum in capitals", b"@>7 x*" + framed("@>7 x")[-8:].upper(), []


def _typed_lines() -> Iterator[tuple[str, bytes, list[int]]]:
    yield "a request behind log", b"I (90) main: " + framed("@>7 x"), [7]
    yield "two typed commands", b"x\r\n  x  \r", [0, 0]
    yield "blank lines", b"\r\n   \n", []
    for typed in (b"x*", b"x\t", b"x" * MAX_LINE_BYTES):
        yield f"the typed line {typed[:9]!r}", typed, []
    yield "the longest typed line", b"x" * _LONGEST, [0]


def test_each_line_gets_the_replies_that_are_due(on_virtual: OnVirtual) -> None:
    client = on_virtual("damaged requests").client
    takes_prompts = ask(client, "prompt").keys.get("code") != "unknown-command"
    for what, line, due in [*_lines(), *(() if takes_prompts else _typed_lines())]:
        replies = [frame for frame in frames_after(client, line) if not frame.is_event]
        ids = [reply.number for reply in replies]
        assert ids == due, f"{what} got replies with the ids {ids}, not {due}"
        for reply in replies:
            said = {"word": reply.word, **reply.keys, "boot": ""}
            assert said == {"word": "err", "code": "unknown-command", "boot": ""}, (
                f"{what} was answered {said}, though it has no verb that the firmware knows"
            )


def test_a_request_that_is_repeated_before_its_reply_runs_once(on_virtual: OnVirtual) -> None:
    """If the line splits the two, the second is repeated after the reply, and gets it again."""
    client, request = on_virtual("repeated requests").client, framed("@>7 discard confirm=0")
    said = [frame.word for frame in frames_after(client, request + request)]
    assert said in (["beat", "err"], ["err", "err"]), f"a request and its repeat brought {said}"


def test_a_repeat_is_known_by_any_id(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("repeated requests")
    virtual.restart(weak_flash=True)
    for number in (1, 2, 2**16, 2**32 - 1):
        virtual.impose()
        for _ in range(2):
            replies_to(virtual.client, framed(f"@>{number} memory"), [number])
        assert len(virtual.chip.calls()) == 1, f"the request {number} did not run exactly once"


def test_a_refusal_repeats_the_unknown_key(on_virtual: OnVirtual) -> None:
    client, plain = on_virtual("refusing bad requests").client, string.ascii_letters + "_-"
    signs = "".join(chr(code) for code in range(33, 127) if chr(code) not in "@*=")
    keys = [signs[at : at + _ECHOED_KEY_BYTES + 1] for at in range(0, len(signs), 30)]
    keys += ["=", "a", "confir", "confirms"]
    replies = ask_all(client, [f"discard  confirm=1   {key}=1" for key in keys])
    for key, reply in zip(keys, replies, strict=True):
        due = "".join(c if c in plain or c.isdigit() else "?" for c in key[:_ECHOED_KEY_BYTES])
        require(check_fields(f"in its reply to the key {key}", reply.keys, key=due))


def test_it_announces_a_boot_and_starts_idle(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("the keys of each reply")
    client, start = virtual.client, virtual.client.exchange.link.log.size_bytes
    virtual.board.reboot()
    frames = frames_since(client, start)
    boots = [frame for frame in frames if frame.word == "boot"]
    assert [boot.number for boot in boots] == [1], "its first event is not `boot`, with number 1"
    assert any(len(frame.keys) == 1 for frame in frames if frame.word == "ok"), (
        "`reboot` restarted the firmware with no reply, so a host would repeat it"
    )
    hello = ask(client, "hello").keys
    digits = {key: len(hello.get(key, "")) for key in ("boot", "mac", "build")}
    require(check_fields("in hex digits", digits, boot=8, mac=12, build=64))
    require(check_fields("in the event `boot`", boots[0].keys, **hello))
    require(check_fields(
        "in its reply to `hello`", hello, protocol=1, reset="software", max_baud=0, outputs=None,
        example_bytes=0, rx_bytes=256 << 10,
    ))  # fmt: skip
    require(check_fields("after a boot with no job", ask(client, "status").keys, **_IDLE_STATUS))
    assert ask(client, "stalls").keys.get("code") == "unknown-command", "it claims to count stalls"
    memory = client.memory()
    assert 0 < memory.static_bytes <= memory.state_bytes, f"its state is miscounted in {memory}"
    assert memory.stack0_free_min < memory.stack1_free_min, f"its stacks are mixed up in {memory}"

    virtual.impose(offers_baud=True)
    replies = frames_after(client, framed(f"@>7 baud rate={BAUD}"))
    assert [reply.keys.get("data") for reply in replies] == [""], f"`baud` brought {replies}"
