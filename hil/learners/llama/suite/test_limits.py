"""Each size works at its limit, and an image that cannot be used is refused."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytest

from hil.learners.llama.comparison import write
from hil.learners.llama.image import IMAGE_AT, MAX_CONTEXT, Layout, as_rounded
from hil.learners.llama.model import LIMITS, Model, Shape
from hil.learners.llama.suite.models import LLAMA, SMALL, Shelf
from hil.learners.llama.synthetic import random_model
from hil.learners.llama.vocabulary import START, Vocabulary
from hil.procedures.job_fixture import answer
from hil.procedures.virtual_board import RECORD_BYTES
from hil.suite.virtual import OnVirtual

_GPT = Shape("gpt", 8, 8, 1, 1, 1, 45, 8)
# The largest width and number of heads would need a model that takes too long to make.
_LARGE = {
    "vocabulary": (replace(_GPT, vocab=LIMITS["vocab"]), "float32"),
    "vocabulary in int4": (replace(_GPT, vocab=9000), "int4"),
    "FFN": (replace(SMALL, ffn=LIMITS["ffn"]), "float32"),
    "FFN with biases": (replace(_GPT, ffn=LIMITS["ffn"]), "float32"),
    "number of layers": (replace(SMALL, layers=LIMITS["layers"]), "float32"),
    "context": (replace(_GPT, context=MAX_CONTEXT), "float32"),
    "width": (replace(SMALL, width=528, heads=66, kv_heads=33), "float32"),
}
_LEAST = Shape("gpt", 2, 1, 1, 1, 1, 2, 2)
_PAST_A_LIMIT: tuple[dict[str, Any], ...] = (
    {"width": 1}, {"vocab": 1}, {"context": 1}, {"context": MAX_CONTEXT + 1},
    {"ffn": LIMITS["ffn"] + 1}, {"layers": LIMITS["layers"] + 1},
)  # fmt: skip
_MAX_ERROR = {"float32": 1e-3, "int4": 0.1}

_HEADER = (
    "architecture", "precision", "width", "ffn", "layers", "heads", "kv_heads", "head_size",
    "vocab", "context", "shared", "group_shift", "score_scale", "first_piece", "byte_tokens",
    "text_bytes", "payload_bytes",
)  # fmt: skip
_IMPOSSIBLE = {
    "architecture": [2], "precision": [3], "width": [1, 2049], "ffn": [0, 16385],
    "layers": [0, 1, 65], "heads": [0, 257], "kv_heads": [0, 4, 7],
    "head_size": [0, 12, 1024, 2056], "vocab": [3, 258, 65536], "context": [1, 4097],
    "group_shift": [10], "first_piece": [9999], "text_bytes": [1, 2**31],
    "payload_bytes": [2**31],
}  # fmt: skip


@pytest.mark.parametrize("size", _LARGE)
def test_a_large_size_matches_the_reference(on_virtual: OnVirtual, shelf: Shelf, size: str) -> None:
    shape, precision = _LARGE[size]
    model, layout, generator = shelf.on(on_virtual("the largest sizes")).put(shape, precision)
    prompt = ("rus😀" if shape.context < 99 else "rust" * MAX_CONTEXT)[: max(4, shape.context - 8)]
    written = write(generator, 2, shelf.seed, prompt)
    tokens = model.vocabulary.encode(prompt)
    text = model.vocabulary.decode((tokens[-1], *written.new.tokens))
    assert (list(written.prompt), written.new.text) == (tokens, text), (
        f"with a large {size}, the tokenizer misreads the prompt or misspells the text"
    )
    error = written.errors(as_rounded(model, layout)).max()
    assert error <= _MAX_ERROR[precision], (
        f"with a large {size}, the logits are off by {error:.2g} of their size"
    )


def test_each_group_of_int4_weights_has_its_multiplier(on_virtual: OnVirtual, shelf: Shelf) -> None:
    on_virtual("large groups in int4")
    model = random_model(replace(_GPT, width=136, ffn=600), shelf.seed)
    for group in (64, 512):
        layout = Layout(model.shape, "int4", group)
        written = write(shelf.put_model(model, layout), 3, shelf.seed)
        error = written.errors(as_rounded(model, layout)).max()
        assert error <= _MAX_ERROR["int4"], f"in groups of {group}, logits are off by {error:.2g}"


def test_a_whole_image_is_refused_past_a_limit(on_virtual: OnVirtual, shelf: Shelf) -> None:
    client = on_virtual("the limits of a model's sizes").client

    def expect(state: str, model: Model) -> None:
        shelf.write(model, Layout(model.shape, "float32"))
        found = client.request("reload").text("image")
        assert found == state, f"{model.shape} is taken as {found}, not as {state}"

    expect("sound", random_model(_LEAST, shelf.seed))
    for sizes in _PAST_A_LIMIT:
        expect("damaged", random_model(replace(_LEAST, **sizes), shelf.seed))
    for vocab, state in ((3, "damaged"), (4, "sound"), (3 + 256, "sound")):
        model = random_model(replace(SMALL, vocab=vocab), shelf.seed)
        pieces = model.vocabulary.pieces[:vocab]
        expect(state, replace(model, vocabulary=Vocabulary(pieces, (0.0,) * vocab, True)))


def test_a_header_is_judged_at_both_sides_of_each_limit(
    on_virtual: OnVirtual, shelf: Shelf
) -> None:
    """Whole images of these sizes would be too large. But only a sound header gets one mapped."""
    virtual = on_virtual("the limits of a model's sizes")
    shelf.put(SMALL, "float32")
    virtual.restart(weak_flash=True)
    sound = virtual.read(IMAGE_AT, RECORD_BYTES)
    payload_bytes = virtual.read_word(IMAGE_AT + 8 + 4 * _HEADER.index("payload_bytes"))
    for name, allowed, refused, others in (
        ("width", 2048, 2049, {}),
        ("heads", 256, 257, {}),
        ("kv_heads", 2, 4, {"heads": 2}),
        ("head_size", 2048, 2056, {}),
        ("head_size", 16, 12, {}),
        ("head_size", 16, 24, {"heads": 256}),
        ("vocab", 65535, 65536, {}),
        ("vocab", 259, 258, {"first_piece": 0}),
        ("group_shift", 9, 10, {}),
        ("first_piece", SMALL.vocab, SMALL.vocab + 1, {}),
        ("text_bytes", payload_bytes, payload_bytes + 1, {}),
        ("architecture", 1, 2, {}),
        ("precision", 2, 3, {}),
    ):
        for value in (allowed, refused):
            for key, word in (sizes := {name: value, **others}).items():
                virtual.rewrite_record(IMAGE_AT, 8 + 4 * _HEADER.index(key), word)
            virtual.impose()
            answer(virtual.client, "reload")
            is_taken = any(call.kind == "m" for call in virtual.chip.calls())
            assert is_taken == (value == allowed), (
                f"a header with {sizes} is {'taken' if is_taken else 'refused'}"
            )
            virtual.write(IMAGE_AT, sound)


def test_a_text_ends_where_it_must(on_virtual: OnVirtual, shelf: Shelf) -> None:
    model, layout, generator = shelf.on(on_virtual("the ends of a text")).put(SMALL, "float32")
    generator.start("", 99, 1, endless=True)
    new = generator.finish()
    assert (new.state, len(new.tokens)) == ("context", SMALL.context), (
        f"in a context of {SMALL.context}, it gave {len(new.tokens)} tokens and said {new.state}"
    )
    for seed in range(1000):
        generator.start("", 99, 100, seed)
        if START in (new := generator.finish()).tokens:
            break
    assert (new.state, new.tokens.index(START)) == ("end", len(new.tokens) - 1), (
        "a text went on past its end token"
    )
    assert new.text == model.vocabulary.decode((START, *new.tokens[:-1])), "its end is spelled out"
    generator.start("", 99, 100, seed, endless=True)
    assert generator.finish().state == "context", "an endless text stopped at the end token"
    zeros = {name: np.zeros_like(tensor) for name, tensor in model.tensors.items()}
    shelf.put_model(replace(model, tensors=zeros), layout).start("", 1, 0)
    assert generator.finish().tokens == (0,), "of equally likely tokens, it did not take the first"
    huge = {name: np.full_like(tensor, 1e25) for name, tensor in model.tensors.items()}
    shelf.put_model(replace(model, tensors=huge), layout).start("", 9, 1)
    state = generator.client.request("next").text("state")
    assert state == "not-finite", f"logits that overflowed were sampled from, and it said {state}"


def test_an_image_that_cannot_be_used_is_refused(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("a damaged model")
    client = virtual.client
    shelf.on(virtual).put(LLAMA, "int8")
    sound = virtual.read(IMAGE_AT, 2 * RECORD_BYTES)

    def expect(state: str, what: str) -> None:
        found = client.request("reload").text("image")
        assert found == state, f"an image with {what} is taken as {found}, not as {state}"
        assert answer(client, "generate") == "no-model", f"an image with {what} was used"
        virtual.write(IMAGE_AT, sound)

    for name, values in _IMPOSSIBLE.items():
        for value in values:
            virtual.rewrite_record(IMAGE_AT, 8 + 4 * _HEADER.index(name), value)
            expect("damaged", f"{name}={value}")
    virtual.rewrite_record(IMAGE_AT, 4, 2)
    expect("newer", "a later version")
    for at, state, part in (
        (0, "absent", "magic"),
        (9, "damaged", "header"),
        (300, "damaged", "data"),
    ):
        virtual.flip_bit(IMAGE_AT + at)
        expect(state, f"a damaged bit in its {part}")
    virtual.restart(weak_flash=True)
    for when, found in virtual.with_each_flash_failure(lambda: client.request("reload")):
        expected = "sound" if when == "all worked" else "unmapped"
        assert found.text("image") == expected, f"when {when}, the image is {found.text('image')}"

    shelf.put(replace(SMALL, layers=LIMITS["layers"]), "float32")
    virtual.rewrite_record(IMAGE_AT, 8 + 4 * _HEADER.index("context"), MAX_CONTEXT)
    assert answer(client, "reload") == "no-memory", "a cache larger than PSRAM was not refused"
    virtual.write(IMAGE_AT, bytes(4))
