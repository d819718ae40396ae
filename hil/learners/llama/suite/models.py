"""The models that the suite puts on the board. Their weights are random."""

import random
from dataclasses import replace

from hil.bench.session import Session
from hil.learners.llama.image import IMAGE_AT, Layout, choose_layout, make_image
from hil.learners.llama.install import write_model
from hil.learners.llama.model import Model, Shape
from hil.learners.llama.synthetic import random_model
from hil.learners.llama.verbs import Generator
from hil.learners.llama.vocabulary import Vocabulary
from hil.procedures.virtual_board import VirtualBoard

# No size is a multiple of a kernel's width, and the matrices and contexts span several tiles.
LLAMA = Shape("llama", 72, 150, 2, 6, 3, 330, 70, shared=False)
GPT = Shape("gpt", 70, 130, 2, 2, 2, 45, 12)
SMALL = Shape("llama", 8, 8, 1, 1, 1, 280, 12)
STORIES_260K = Shape("llama", 64, 172, 5, 8, 4, 512, 512)


def with_long_tokens(seed: int) -> Model:
    """Returns a model whose tokens have up to 255 bytes, many of which are control codes."""
    choose = random.Random(seed).choices
    lengths = (255, 255, 226, 225, 64, 63, 62, 0, 2)
    pieces = (b"r", *(bytes(choose(b"\n\n\t\r\x1f\x7f ~\xe9", k=k)) for k in lengths))
    model = random_model(Shape("gpt", 8, 8, 1, 1, 1, len(pieces), 4), seed)
    return replace(model, vocabulary=Vocabulary(pieces, (0.0,) * len(pieces), sentencepiece=False))


class Shelf:
    """Puts models on the board, and skips the write if the board already holds that model."""

    def __init__(self, session: Session, seed: int) -> None:
        self.session, self.seed = session, seed
        self._virtual: VirtualBoard | None = None

    def on(self, virtual: VirtualBoard) -> "Shelf":
        """From now on, writes straight into this board's flash, which is far quicker."""
        self._virtual = virtual
        return self

    def put(self, shape: Shape, precision: str) -> tuple[Model, Layout, Generator]:
        model = random_model(shape, self.seed)
        layout = choose_layout(model, precision)
        return model, layout, self.put_model(model, layout)

    def put_model(self, model: Model, layout: Layout) -> Generator:
        if not self._virtual:
            return write_model(self.session, make_image(model, layout), lambda _: None)
        sha256 = self.write(model, layout)
        generator = Generator(self.session.client, self.session.identity.clock)
        assert generator.reload().sha256 == sha256, "the board gives another hash for its model"
        return generator

    def write(self, model: Model, layout: Layout) -> str:
        """Writes an image that the virtual board has yet to load, and returns its hash."""
        assert self._virtual
        image = make_image(model, layout)
        self._virtual.write(IMAGE_AT, image.data)
        return image.sha256
