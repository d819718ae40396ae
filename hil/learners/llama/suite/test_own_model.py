"""Tests the model that --model names."""

from hil.board import Board
from hil.learners.llama.comparison import write
from hil.learners.llama.files import read_model
from hil.learners.llama.image import as_rounded, choose_layout, make_image
from hil.learners.llama.install import write_model
from hil.learners.llama.learner import OwnModel
from hil.learners.llama.suite.figures import check_loss, check_speed
from hil.learners.llama.suite.models import Shelf
from hil.runner.outcomes import NotApplicable
from hil.runner.run import Run

_MAX_LOGITS = 1 << 17  # about a minute on a serial line
_MAX_KL = {"float32": 1e-6, "int8": 0.02, "int4": 0.02}  # against the quantized weights


def test_your_model(shelf: Shelf, board: Board, hil_run: Run) -> None:
    if not isinstance(own := board.data, OwnModel):
        raise NotApplicable
    model = read_model(own.path, own.choice.tokenizer)
    layout = choose_layout(model, own.choice.precision)
    generator = write_model(shelf.session, make_image(model, layout), lambda _: None)
    written = write(generator, min(256, _MAX_LOGITS // model.shape.vocab), shelf.seed)
    hil_run.record(sample=written.new.text.decode(errors="replace"))
    arithmetic, most = written.kl_divergence(as_rounded(model, layout)), _MAX_KL[layout.precision]
    assert arithmetic <= most, (
        f"{own.name} is {arithmetic:.2g} nats from the reference with the same weights, and may be "
        f"{most:g}. If the other tests pass, its activations do not suit int8: try float32."
    )
    check_loss(hil_run, "model_kl", written.kl_divergence(model))
    check_speed(hil_run, "model_tokens_per_s", written.new.tokens_per_s)
