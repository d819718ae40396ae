"""The app on the virtual board, in shapes that its own suite does not have."""

from dataclasses import replace

import numpy as np
import pytest

from hil.bench.session import connect
from hil.learners.llama import install, reference
from hil.learners.llama.image import PRECISIONS, as_rounded, choose_layout, make_image
from hil.learners.llama.model import Shape
from hil.learners.llama.synthetic import random_model
from hil.project.choices import BoardChoice, BuildChoice
from hil.protocol.error_codes import RefusedError

SHAPES = [
    Shape("llama", 2, 1, 1, 1, 1, 300, 7),
    Shape("llama", 30, 70, 2, 3, 3, 301, 70, shared=False),  # a slab with one head of two
    Shape("llama", 144, 200, 1, 3, 1, 4200, 12),  # the classifier goes in two pieces
    Shape("gpt", 7, 131, 3, 7, 7, 5, 9),
]


def quiet(_):
    pass


@pytest.fixture
def put():
    with connect(BoardChoice(bench="virtual").target(), quiet) as session:
        session.provision(BuildChoice().make("virtual", quiet, app="llama"))
        yield lambda model, layout: install.write_model(session, make_image(model, layout), quiet)


def test_odd_shapes_match_the_reference(put):
    for number, shape in enumerate(SHAPES):
        model = random_model(shape, seed=number)
        for precision in PRECISIONS:
            layout = replace(choose_layout(model, precision), group=32 << number)
            generator = put(model, layout)
            generator.start("", 80 if shape.architecture == "llama" else 20, 1, endless=True)
            prompt = generator.tokens()
            new, logits = generator.finish_with_logits()
            expected = reference.logits(as_rounded(model, layout), prompt + new.tokens[:-1])
            case = f"{shape} in {precision}"
            assert len(logits) == (shape.context if shape.architecture == "llama" else 20), case
            if precision == "float32":
                np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4, err_msg=case)
            assert reference.kl_divergence(expected, logits) < 0.005, case
            assert generator.client.memory().intact, case


def test_commands_out_of_turn_are_refused(put, tiny):
    client = put(tiny, choose_layout(tiny)).client
    for verb, keys, code in [
        ("next", {}, "no-job"),
        ("logits", {"first": 0}, "no-job"),
        ("prompt", {"offset": 1, "data": b"x"}, "bad-argument"),
        ("generate", {"prompt_bytes": 1}, "bad-argument"),
        ("configure", {}, "unknown-command"),
        ("train", {}, "unknown-command"),
    ]:
        with pytest.raises(RefusedError) as error:
            client.request(verb, **keys)
        assert error.value.cause == code, verb
    for offset in range(0, 4096, 512):
        client.request("prompt", offset=offset, data=b"\xff" * 512)
    with pytest.raises(RefusedError):
        client.request("prompt", offset=4096, data=b"x")
    assert client.request("generate", prompt_bytes=4096).text("prompt") == "too-long"
    assert client.memory().intact
