"""A person at a serial monitor gets the text that the host's commands would give."""

import re

from hil.learners.llama.image import IMAGE_AT
from hil.learners.llama.suite.models import GPT, SMALL, Shelf
from hil.procedures.virtual_board import VirtualBoard
from hil.suite.virtual import OnVirtual

_LINE_BYTES = 1000


def say(virtual: VirtualBoard, line: bytes) -> bytes:
    """Types a line, and returns the answer. Each ends with a bracket, or is the greeting."""
    link = virtual.client.exchange.link
    link.log.forget()
    link.write(line + b"\r")
    ending = re.compile(rb"(?s)(.*(?:[]]|/seed N|FILE`\.))\r\n$")
    return virtual.wait_for(lambda: ending.match(link.log.recent()), f"{line!r:.40} is ignored")[1]


def test_a_typed_prompt_is_answered(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("the serial monitor")
    generator = shelf.on(virtual).put(GPT, "float32")[2]
    for setting in (b"/length 20", b"/temperature 0.5", b"/seed 7"):
        assert say(virtual, setting).endswith(b"[set]"), f"{setting!r} was not taken"
    for wrong in (
        b"/",
        b"/length 0",
        b"/length x",
        b"/seed -1",
        b"/temperature 101",
        b"/temperature x",
    ):
        assert b"Type a prompt" in say(virtual, wrong), f"{wrong!r} was not refused"
    # Neither a damaged frame nor esptool's bytes are a prompt. The rest has two typing mistakes.
    noise = b"7 hello*0123abcd\r\xc0\x08\x24\r\x01\r"
    for seed, line in ((7, noise + "rux\bsé\x7ft".encode()), (8, b"rust")):
        found = say(virtual, line)
        generator.start("rust", 20, 0.5, seed)
        expected = b"rust" + generator.finish().text.replace(b"\n", b"\r\n") + b"\r\n[20 tokens in"
        assert expected in found, f"a typed prompt was answered {found!r}, not {expected!r}"
    assert b"no token" in say(virtual, b"1234"), "characters that the model lacks were taken"
    assert b"up to 1000" in say(virtual, b"r" * (_LINE_BYTES + 1)), "too long a line was taken"
    assert b"[20 tokens" in say(virtual, b"r" * _LINE_BYTES), "the longest line was refused"
    shelf.put(SMALL, "float32")
    assert b"the context holds" in say(virtual, b"ZQ" * 20), "too long a prompt was taken"
    say(virtual, b"/temperature 100")
    answers = b"".join(say(virtual, b"a\tb") for _ in range(20))
    assert b"which fill the context" in answers, "a text that fills the context does not say so"
    assert not re.search(rb"[\0-\x08\x0b\x0c\x0e-\x1f\x7f]", answers), (
        "a model's control codes reach the terminal"
    )
    virtual.write(IMAGE_AT, bytes(4))
    virtual.restart()
    assert b"holds no model" in say(virtual, b"rust"), "with no model, it does not say so"
