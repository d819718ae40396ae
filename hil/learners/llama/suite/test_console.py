"""A person at a serial monitor gets the text that the host's commands would give."""

import re
import time
from dataclasses import replace

import numpy as np
import pytest

from hil.learners.llama.image import IMAGE_AT, Layout
from hil.learners.llama.suite.models import GPT, SMALL, Shelf, with_long_tokens
from hil.learners.llama.suite.plan import Plan, Work
from hil.learners.llama.verbs import Generator
from hil.procedures.raw_requests import expect_answers
from hil.procedures.virtual_board import VirtualBoard
from hil.suite.virtual import OnVirtual
from hil.virtual.conditions import SLOW_FLUSH_MS

_LINE_BYTES = 1000
_GREETING = b"Type a prompt and press Enter. Settings: /length TOKENS, /temperature X, /seed N"
_CONTROL_CODES = re.compile(rb"[\0-\x08\x0b-\x1f\x7f]")


@pytest.fixture
def virtual(on_virtual: OnVirtual) -> VirtualBoard:
    return on_virtual("the serial monitor")


def say(virtual: VirtualBoard, line: bytes, ending: bytes = rb"\]|/seed N|FILE`\.") -> bytes:
    """Types a line, and returns the answer without the frames that came meanwhile."""
    link = virtual.client.exchange.link
    link.log.forget()
    link.write(line + b"\r")

    def answer() -> re.Match[bytes] | None:
        text = re.sub(rb"@[<!]\d+ .*\*[0-9a-f]{8}\r?\n", b"", link.log.recent())
        return re.match(rb"(?s)[\r\n]*(.*(?:%s))\r\n+$" % ending, text)

    return virtual.wait_for(answer, f"{line!r:.40} is ignored")[1]


def expect(virtual: VirtualBoard, line: bytes, expected: bytes) -> None:
    found = say(virtual, line)
    assert found == expected, f"{line!r:.40} was answered {found!r}, not {expected!r}"


def expect_text(
    virtual: VirtualBoard, typed: bytes, prompt: str, length: int, temperature: float, seed: int
) -> None:
    began = time.monotonic()
    found, _, ms = say(virtual, typed, rb" ms\]").removesuffix(b" ms]").rpartition(b" in ")
    most_ms = 1000 * (time.monotonic() - began)
    generator = Generator(virtual.client, virtual.session.identity.clock)
    generator.start(prompt, length, temperature, seed)
    new = generator.finish()
    text = _CONTROL_CODES.sub(b"", prompt.encode() + new.text).replace(b"\n", b"\r\n")
    expected = b"%s\r\n[%d tokens" % (text, len(new.tokens))
    expected += b", which fill the context" * (new.state == "context")
    assert found == expected, f"a typed prompt was answered {found!r}, not {expected!r}"
    assert int(ms) <= most_ms, f"an answer that took {most_ms:.0f} ms says {int(ms)} ms"


def test_a_typed_prompt_is_answered(virtual: VirtualBoard, shelf: Shelf) -> None:
    shelf.put(replace(GPT, width=8, ffn=8, vocab=61), "float32")
    virtual.restart()
    virtual.client.request("model")  # It answers `hello` while it loads, but this after it greets.
    expect_text(virtual, b"rust", "rust", 256, 0.8, 1)
    for setting in (b"/length 1", b"/length 20", b"/temperature 0.5", b"/seed 4000000007"):
        expect(virtual, setting, b"[set]")
    for wrong in (
        b"",
        b"length 0",
        b"length x",
        b"seed -1",
        b"temperature 100.5",
        b"temperature x",
    ):
        expect(virtual, b"/" + wrong, _GREETING)
    # Neither a damaged frame, nor esptool's bytes, nor a line that was erased is a prompt.
    link = virtual.client.exchange.link
    before = link.log.size_bytes
    for noise in (
        b"7 hello*0123abcd",
        b"*0123abcd",
        b"r" * 991 + b"*0123abcd",
        b"\xc0r",
        b"\x1fr",
        b"a\b",
    ):
        link.write(noise + b"\r")
        virtual.pause()  # A line that came at once would cancel this one.
    expect(virtual, b"/length 20", b"[set]")
    assert link.log.read(before).count(b"[") == 1, f"noise is answered {link.log.read(before)!r}"
    longest = "r" * (_LINE_BYTES - 1)
    lines = {
        "\brux\bsé\x7f😀\bt".encode(): "rust",
        b"r\bu": "u",
        f"{longest}x\bs".encode(): f"{longest}s",
    }
    for seed, (typed, prompt) in enumerate(lines.items(), 4000000007):
        expect_text(virtual, typed, prompt, 20, 0.5, seed)
    for unknown in (b"1234", b"r*0123abcx", b"r 0123abcd"):
        expect(virtual, unknown, b"[the model has no token for some of that]")
    for too_long in (b"r" * 1001, b"r" * 1001 + b"\b", b"r" * 992 + b"*0123abcd"):
        expect(virtual, too_long, b"[a prompt may have up to 1000 bytes]")


def test_a_long_answer_is_timed(virtual: VirtualBoard, shelf: Shelf) -> None:
    """On this board only a flush takes time, and each token has one."""
    _, layout, generator = shelf.put(replace(SMALL, context=1024), "float32")
    virtual.restart(flash_clock=True)
    generator.reload(memory="psram")
    prompt_tokens, new = generator.start("r", 700, 0), generator.finish()
    work = Work(Plan(layout, True, False, False), prompt_tokens, len(new.tokens))
    due_us = 1000 * SLOW_FLUSH_MS * work.tallies["flushes"]
    assert new.prompt_us + new.us == due_us, (
        f"a text of {due_us:,} µs says {new.prompt_us:,} and {new.us:,}"
    )
    for setting in (b"/length 700", b"/temperature 0"):
        expect(virtual, setting, b"[set]")
    found, ending = say(virtual, b"r", rb" ms\]"), b" in %d ms]" % (new.us // 1000)
    assert found.endswith(ending), f"an answer ends {found[-30:]!r}, and not {ending!r}"


def test_any_token_is_shown_safely(virtual: VirtualBoard, shelf: Shelf) -> None:
    model, layout, _ = shelf.put(SMALL, "float32")
    for setting in (b"/length 20", b"/temperature 100", b"/seed 0"):
        expect(virtual, setting, b"[set]")
    expect(virtual, b"Z" * 300, b"[that is 302 tokens, and the context holds 12]")
    for seed in range(3):
        expect_text(virtual, b"a\tb", "a\tb", 20, 100, seed)
    long = with_long_tokens(shelf.seed)
    shelf.put_model(long, Layout(long.shape, "float32"))
    expect_text(virtual, b"r", "r", 20, 100, 3)
    huge = {name: np.full_like(tensor, 1e25) for name, tensor in model.tensors.items()}
    shelf.put_model(replace(model, tensors=huge), layout)
    found = say(virtual, b"a")
    assert b"[0 tokens, and then the logits overflowed in " in found, f"overflow gives {found!r}"


def test_the_next_line_interrupts_an_answer(virtual: VirtualBoard, shelf: Shelf) -> None:
    shelf.put(GPT, "float32")
    expect(virtual, b"/length 4000000000", b"[set]")
    link = virtual.client.exchange.link
    link.write(b"rust\r")
    virtual.wait_for(lambda: b"rust" in link.log.recent(), "a prompt is ignored")
    found = say(virtual, b"/length 1", rb"\[set\]")
    assert re.search(rb"\[\d+ tokens in \d+ ms]\r\n\[set]$", found), f"it ends {found[-60:]!r}"
    expect_answers(virtual.client, "after a typed prompt", {"no-job": ["next"]})


def test_it_says_when_it_has_no_model(virtual: VirtualBoard) -> None:
    greeting = b"This board holds no model. Give it one with `hil generate --model FILE`."
    virtual.write(IMAGE_AT, bytes(4))
    log = virtual.client.exchange.link.log
    before = log.size_bytes
    virtual.restart()
    virtual.wait_for(lambda: greeting in log.read(before), "it starts with no greeting")
    expect(virtual, b"rust", greeting)
