"""The models that the suite puts on the board. Their weights are random."""

from hil.bench.session import Session
from hil.learners.llama.image import IMAGE_AT, Layout, choose_layout, make_image
from hil.learners.llama.install import write_model
from hil.learners.llama.model import Model, Shape
from hil.learners.llama.synthetic import random_model
from hil.learners.llama.verbs import Generator
from hil.procedures.virtual_board import VirtualBoard

# No size is a multiple of a kernel's width, and the matrices and contexts span several tiles.
LLAMA = Shape("llama", 72, 150, 2, 6, 3, 330, 70, shared=False)
GPT = Shape("gpt", 70, 130, 2, 2, 2, 45, 12)
SMALL = Shape("llama", 8, 8, 1, 1, 1, 280, 12)
STORIES_260K = Shape("llama", 64, 172, 5, 8, 4, 512, 512)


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
        image = make_image(model, layout)
        if not self._virtual:
            return write_model(self.session, image, lambda _: None)
        self._virtual.write(IMAGE_AT, image.data)
        generator = Generator(self.session.client, self.session.identity.clock)
        generator.reload()
        return generator
