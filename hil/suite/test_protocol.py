"""The board keeps to docs/reference/protocol.md, whatever the host and the line do."""

import base64
import string
import time
from collections.abc import Mapping
from decimal import Decimal

import pytest

from hil.board import Board
from hil.procedures.raw_requests import (
    ask,
    check_repeat,
    expect_keys,
    framed,
    is_ignored,
    refused_key,
    replies_to,
)
from hil.protocol.baud import BAUD, BOARD_TIMEOUT_S, FAST_BAUDS
from hil.protocol.frames import MAX_LINE_BYTES
from hil.suite.virtual import OnVirtual
from hil.virtual.conditions import UPTIME_SPEEDUP

_VERBS = (
    "hello", "setting", "memory", "reboot", "stalls", "psram_test", "dataset", "chunk", "commit",
    "plan", "configure", "release", "train", "stop", "status", "steps", "history", "metrics",
    "eval", "hash", "tensor", "weights", "write", "store", "checkpoint", "load", "rewind", "job",
    "exported", "discard", "limits",
)  # fmt: skip
_STRAY = "stray=1"


@pytest.fixture
def own_verbs() -> list[str]:
    """Returns the commands that this firmware has besides those of every learner."""
    return []


@pytest.fixture
def unrepeatable(board: Board) -> str:
    """Prepares a command whose reply would differ if it ran twice, and returns it."""
    board.configure(board.job.changed(steps=max(2, board.job.steps)))
    return "train steps=1"


def test_a_request_that_comes_twice_runs_once(
    on_virtual: OnVirtual, request: pytest.FixtureRequest
) -> None:
    client = on_virtual("repeated requests").client
    check_repeat(client, request.getfixturevalue("unrepeatable"))


def test_a_damaged_request_is_ignored(on_virtual: OnVirtual) -> None:
    client, sound = on_virtual("damaged requests").client, framed("@>7 hello")
    longest = "@>7 hello".ljust(MAX_LINE_BYTES - 10)
    damaged = {
        "a wrong checksum": sound.replace(b"hello", b"hellp"),
        "a checksum that is not hex": sound[:-1] + b"g",
        "a checksum that is cut short": sound[:-1],
        "the mark of a reply": framed("@<7 hello"),
        "a byte that is not printable": framed("@>7 hello \t"),
        "a byte that is not ASCII": framed(f"@>7 hello {'é' * 200}"),
        "an id past 32 bits": framed(f"@>{2**32 + 7} hello"),
        "a line of over 1,024 bytes": framed(longest + " "),
    }
    for what, line in damaged.items():
        assert is_ignored(client, line, 7), f"a request with {what} was answered"
    for line in (framed("@>0 hello"), sound[1:]):
        assert is_ignored(client, line, 0), f"{line!r} was taken for a typed command"
    for line in (framed(longest), b"@>7 cut" + sound, sound + b"\r", framed("@>7   hello ")):
        client.hello()  # or this would be a repeat
        assert replies_to(client, line, [7])[0].word == "ok", f"{line[:40]!r} was refused"


def test_every_command_refuses_a_key_that_it_does_not_know(
    on_virtual: OnVirtual, own_verbs: list[str]
) -> None:
    client = on_virtual("refusing bad requests").client
    for verb in (*_VERBS, *own_verbs):
        assert ask(client, f"{verb} {_STRAY}").word == "err", f"`{verb} {_STRAY}` was obeyed"
    for command, code, key in (
        ("nonsense", "unknown-command", None),
        ("hello first=1 second=2", "bad-argument", "first"),
        (f"hello {'k' * 900}=1", "bad-argument", None),
        (f"hello {'k=1 ' * 40}", "bad-argument", "k"),
        ("hello Z_9-<{=1", "bad-argument", "Z_9-??"),
        (f"discard {'k=1 ' * 32} confirm=1", "bad-argument", "confirm"),
        (f"baud rate={BAUD}", "unknown-command", None),
        ("discard confirm", "bad-argument", "confirm"),
        ("discard confirm=1 confirm=1", "bad-argument", "confirm"),
    ):
        found = ask(client, command).keys
        assert found.get("code") == code and key in (None, found.get("key")), (  # noqa: PT018
            f"`{command:.40}` is answered {dict(found)}, not {code}"
        )


def test_the_board_says_all_that_it_should_of_itself(on_virtual: OnVirtual) -> None:
    expect_keys(on_virtual("the keys of each reply").client, {
        "hello": "protocol build kind clock chip mac reset flash_bytes psram_bytes store_bytes "
                 "kernels learner example_bytes rx_bytes max_baud",
        "memory": "internal_largest psram_largest stack0_size stack1_size state_bytes static_bytes",
        "status": "state error step steps loss heldout step_us elapsed_us left_s job guarded "
                  "loaded saved_step checkpoint_us checkpoint_every resumed_step fallback "
                  "corpus_damaged crashes crash_reason",
    })  # fmt: skip


def test_requests_that_pile_up_are_all_answered(on_virtual: OnVirtual) -> None:
    """The queue holds two, so it may answer `busy`. Pipelined requests must all run."""
    client, ids = on_virtual("requests that pile up").client, range(1, 8)
    for marker, allowed in ((">", (None, "busy")), ("+", (None,))):
        lines = b"\n".join(framed(f"@{marker}{number} discard confirm=1") for number in ids)
        codes = [reply.keys.get("code") for reply in replies_to(client, lines, ids)]
        assert codes[0] is None and set(codes) <= set(allowed), (  # noqa: PT018
            f"seven requests that were sent at once, as @{marker}, were answered {codes}"
        )


def test_each_setting_is_refused_past_its_limits(on_virtual: OnVirtual, board: Board) -> None:
    """The stray key comes last, so the board names it only if it finds nothing else wrong."""
    client = on_virtual("the limits of each setting").client
    board.release()
    job = {key: int(v) if isinstance(v, bool) else v for key, v in board.job.settings().items()}

    def refused(key: str, text: object) -> str | None:
        keys = " ".join(f"{name}={value}" for name, value in {**job, key: text}.items())
        return refused_key(client, f"configure {keys} {_STRAY}")

    for row in client.settings():
        wrong = ["", "1x", "--1", "1.2.3", "1e", "1e99", "1e999999", ".", "9" * 50]
        if row.min is not None and row.max is not None:
            step = 1 if row.kind is int else max(abs(row.min), abs(row.max), 1) / 100
            wrong += [str(v) for v in (row.min - step, row.max + step) if v != row.default]
        for text in wrong:
            found = refused(row.name, text.replace("e+", "e"))
            assert found == row.name, f"`configure {row.name}={text}` was not refused"
        if row.kind is float and row.name in job:
            for text in (
                f"{Decimal(str(job[row.name])):f}",
                f"{job[row.name]:.8E}",
            ):
                assert refused(row.name, text) == "stray", f"{row.name}={text} was refused"


def test_the_baud_rate_rises_and_falls_back(on_virtual: OnVirtual) -> None:
    virtual = on_virtual("falling back from a higher baud rate")
    client, fast = virtual.client, FAST_BAUDS[0]
    virtual.restart(fast_uptime=True)
    virtual.impose(offers_baud=True)

    def baud(keys: str) -> Mapping[str, str]:
        return ask(client, f"baud {keys}").keys

    for length in (1, 2, 3, 255, 256):
        data = base64.b64encode(bytes(range(256))[-length:]).decode()
        assert baud(f"rate={BAUD} data={data}").get("data") == data, f"{length} bytes echo wrongly"
    no_digits = [f"AA{sign}A" for sign in string.punctuation if sign not in "+/@*"]
    for data in ("", "A", "A===", "AA=", "AAA", "AA==AAAA", "AAAA" * 85 + "AAA=", *no_digits):
        assert baud(f"rate={BAUD} data={data}").get("key") == "data", f"data={data:.9} was taken"
    for rate in (BAUD - 1, fast + 1):
        assert baud(f"rate={rate}").get("key") == "rate", f"the rate {rate} was taken"
    asked = time.monotonic()
    assert "code" not in baud(f"rate={fast}"), f"the rate {fast} was refused"
    virtual.wait_for(lambda: virtual.chip.status().highest_baud == fast, "the rate did not rise")
    virtual.wait_for(
        lambda: virtual.chip.status().baud == BAUD,
        "with no request, the board never went back to 115200 baud, so no host could reach it",
    )
    waited_s = (time.monotonic() - asked) * UPTIME_SPEEDUP
    assert waited_s > 0.8 * BOARD_TIMEOUT_S, f"it fell back after only {waited_s:.1f} s"
