"""The tokenizer at its largest: many tokens, long tokens, long prompts and any byte."""

import random
import struct
import zlib
from dataclasses import replace

from hil.learners.llama.image import IMAGE_AT, MAX_CONTEXT, Layout, make_image
from hil.learners.llama.suite.models import SMALL, Shelf, with_long_tokens
from hil.learners.llama.verbs import MAX_PROMPT_BYTES
from hil.learners.llama.vocabulary import START
from hil.procedures.job_fixture import answer
from hil.procedures.virtual_board import RECORD_BYTES
from hil.suite.virtual import OnVirtual

_PAYLOAD_CRC_AT = 76


def test_long_prompts_are_tokenized(on_virtual: OnVirtual, shelf: Shelf) -> None:
    client = on_virtual("long prompts").client
    model, _, generator = shelf.put(replace(SMALL, vocab=1200, context=MAX_CONTEXT), "float32")
    vocabulary, choose = model.vocabulary, random.Random(shelf.seed).choices
    pieces = [piece.decode() for piece in vocabulary.pieces[vocabulary.first_piece :]]
    texts = ["".join(choose([*pieces, "Z", "😀", "\0"], k=k)) for k in (300, *range(1, 20))]
    for text in (*texts, "Z" * (MAX_CONTEXT - 2)):
        expected, count = vocabulary.encode(text), generator.start(text, 0, 0)
        found = list(generator.tokens())
        assert (found, count) == (expected, len(expected)), (
            f"the tokenizer made {text!r:.80} {count} tokens, {found!s:.200}, not {expected!s:.200}"
        )
    # A prompt need not be valid UTF-8. A character ends after four bytes, or with the prompt.
    space, euro = (vocabulary.token_of[each.encode()] for each in " €")
    for raw, known, expected in (
        (b"\xff\xfd", 2, [258, 256]),
        (b"\xe2\x82\xac", 2, [3 + 0xE2, 3 + 0x82]),
        (b"\xf0\x80\x80\x80\xe2\x82\xac", 7, [3 + 0xF0, *[3 + 0x80] * 3, euro]),
    ):
        client.request("prompt", offset=0, data=raw)
        client.request("generate", prompt_bytes=known)
        found = list(generator.tokens())
        assert found == [START, space, *expected], f"the tokenizer made {raw[:known]!r} {found}"
    for offset in range(0, MAX_PROMPT_BYTES, 512):
        client.request("prompt", offset=offset, data=b"Z" * 512)
    for offset, data in ((MAX_PROMPT_BYTES - 1, b"ZZ"), (0, b"Z" * 513)):
        code = answer(client, "prompt", offset=offset, data=data)
        assert code == "bad-argument", f"{len(data)} bytes of prompt at {offset} give {code}"
    for length in (MAX_PROMPT_BYTES, MAX_CONTEXT - 1):
        keys = client.request("generate", prompt_bytes=length).keys
        assert (keys["prompt"], keys["tokens"]) == ("too-long", str(length + 2)), (
            f"a prompt of {length + 2} tokens, in a context of {MAX_CONTEXT}, gives {dict(keys)}"
        )
    assert answer(client, "next") == "no-job", "a prompt that was refused left a text under way"


def test_long_tokens_are_spelled(on_virtual: OnVirtual, shelf: Shelf) -> None:
    on_virtual("long tokens")
    model = with_long_tokens(shelf.seed)
    generator = shelf.put_model(model, Layout(model.shape, "float32"))
    generator.start("", 200, 100)
    new = generator.finish()
    assert new.text == model.vocabulary.decode((0, *new.tokens)), "long tokens are misspelled"


def test_a_tokenizer_that_points_astray_is_refused(on_virtual: OnVirtual, shelf: Shelf) -> None:
    """Each of these images has the right checksums."""
    virtual, model = on_virtual("a damaged model"), with_long_tokens(shelf.seed)
    image = make_image(model, Layout(model.shape, "float32")).data
    vocab, text_bytes = model.shape.vocab, sum(map(len, model.vocabulary.pieces))
    sorted_at = sum(size + -size % 16 for size in (4 * (vocab + 1), 2 * vocab))
    for what, at, patch in (
        ("a first token that ends before it starts", 0, struct.pack("<I", 2**32 - 1)),
        ("a token of 256 bytes", 4, struct.pack("<I", 0)),
        ("text that no token has", 4 * vocab, struct.pack("<I", text_bytes - 1)),
        ("a first entry past the vocabulary", sorted_at, struct.pack("<H", vocab)),
        ("a last entry past the vocabulary", sorted_at + 2 * vocab - 2, struct.pack("<H", vocab)),
    ):
        virtual.write(IMAGE_AT, image)
        virtual.write(IMAGE_AT + RECORD_BYTES + at, patch)
        payload = virtual.read(IMAGE_AT + RECORD_BYTES, len(image) - RECORD_BYTES)
        virtual.rewrite_record(IMAGE_AT, _PAYLOAD_CRC_AT, zlib.crc32(payload))
        found = virtual.client.request("reload").text("image")
        assert found == "damaged", f"a tokenizer with {what} is taken as {found}"
