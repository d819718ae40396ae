"""Compares the board with the NumPy reference, which has no cache and shares no code with it."""

import random

import numpy as np
import pytest

from hil.learners.llama.comparison import write
from hil.learners.llama.image import as_rounded
from hil.learners.llama.model import Model, Shape
from hil.learners.llama.suite.models import GPT, LLAMA, Shelf
from hil.learners.llama.verbs import Generator
from hil.learners.text.reference.sampling import drawn_tokens
from hil.runner.limits import Limits

_CLOSE = 1e-4  # only locates where an error starts; the budget gives the verdict
_TOLERANCE = 1e-5  # the tolerance of a cumulative probability
_TEMPERATURE = 0.7


def test_float32_logits(shelf: Shelf, limits: Limits) -> None:
    """The text learner's model goes first, because it tests the cache without the rotation."""
    worst = 0.0
    for shape, length in ((GPT, 30), (LLAMA, LLAMA.context)):
        model, _, generator = shelf.put(shape, "float32")
        write(generator, 3, shelf.seed, "rust")  # an earlier text must not affect the next
        errors = write(generator, length, shelf.seed).errors(model)
        assert len(errors) == length, f"asked for {length} tokens, the board gave {len(errors)}"
        if not errors.max() <= _CLOSE:
            first = int(np.argmax(~(errors <= _CLOSE)))
            pytest.fail(
                f"{shape.architecture}'s logits differ from the reference's from position {first}, "
                f"by {errors[first]:.2g} of their size. Look at {_suspect(shape, first)}."
            )
        worst = max(worst, float(errors.max()))
    limits.check("logit_error", worst)


def _suspect(shape: Shape, position: int) -> str:
    if position == 0:
        return "the products, the norms, the FFN and the values"
    if position >= shape.context:
        return "the sliding of the window"
    if shape.architecture == "gpt" or position > 8:
        return "the key-value cache, and attention"
    return "the rotation and the grouped heads, since the cache served gpt well"


def test_the_tokenizer(shelf: Shelf) -> None:
    model, _, generator = shelf.put(LLAMA, "float32")
    choose = random.Random(shelf.seed).choices
    pieces = [piece.decode() for piece in model.vocabulary.pieces[model.vocabulary.first_piece :]]
    texts = ["", " ", "a", "eeeeeee", "  x\n\tж€😀é", *(p * 3 for p in pieces[::5])]
    texts += ["".join(choose([*pieces, "Z", "ж"], k=10)) for _ in range(30)]
    for text in texts:
        if len(expected := model.vocabulary.encode(text)) <= LLAMA.context:
            generator.start(text, 0, 0)
            found = list(generator.tokens())
            assert found == expected, f"the tokenizer made {text!r} {found}, not {expected}"
    _check_text(generator, model, LLAMA.context, shelf.seed)
    firsts = (_check_text(generator, model, 1, seed)[1] for seed in range(5000))
    assert any(
        model.vocabulary.pieces[token].startswith(b" ") and token >= model.vocabulary.first_piece
        for token in firsts
    ), "the sampler never began a text with a space, which the tokenizer must leave out"


def _check_text(generator: Generator, model: Model, length: int, seed: int) -> tuple[int, ...]:
    """A high temperature makes every token likely."""
    generator.start("", length, 100, seed, endless=True)
    tokens = generator.tokens() + (new := generator.finish()).tokens
    expected = model.vocabulary.decode(tokens)
    assert new.text == expected, f"the tokenizer spelled {tokens} {new.text!r}, not {expected!r}"
    return tokens


def test_a_prompt_and_the_draws(shelf: Shelf) -> None:
    for shape in (LLAMA, GPT):
        model, _, generator = shelf.put(shape, "float32")
        for prompt in ("rust", "Try rusty"):
            greedy = write(generator, 8, shelf.seed, prompt, temperature=0)
            assert greedy.errors(model).max() <= _CLOSE, "a prompt leaves the key-value cache wrong"
        assert list(greedy.new.tokens) == greedy.logits.argmax(axis=1).tolist(), (
            "at temperature 0, the sampler did not take the likeliest tokens"
        )
        _check_draws(generator, shelf.seed)


def _check_draws(generator: Generator, seed: int) -> None:
    drawn = write(generator, 24, seed, temperature=_TEMPERATURE)
    for number, (token, logits) in enumerate(zip(drawn.new.tokens, drawn.logits, strict=True)):
        expected = drawn_tokens(logits.astype(float), _TEMPERATURE, seed, number, _TOLERANCE)
        assert token in expected, f"the sampler took token {token}, not {min(expected)}"


def test_the_loss_from_rounding(shelf: Shelf, limits: Limits) -> None:
    """The first limit uses the quantized weights, so that their error cannot hide a bug."""
    arithmetic, whole = [], {}
    for shape, precision in ((GPT, "int8"), (LLAMA, "int8"), (LLAMA, "int4")):
        model, layout, generator = shelf.put(shape, precision)
        written = write(generator, min(2 * shape.context, LLAMA.context), shelf.seed)
        arithmetic.append(written.kl_divergence(as_rounded(model, layout)))
        whole[f"{precision}_kl"] = written.kl_divergence(model)
    limits.check("arithmetic_kl", float(np.max(arithmetic)))
    limits.check_those_set(**whole)
