"""The learner around a generated model: its settings, schedules, losses and checks of the data."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from hil.model.program import Options, compile_model

from .comparison import EXAMPLES, LOSSES, examples_for, weights_for_board
from .driver import Driver, RefusedError, build

STEPS = 6
RATES = {
    "linear": lambda step: 1 - step / STEPS,
    "cosine": lambda step: (1 + math.cos(math.pi * step / STEPS)) / 2,
    "constant": lambda _: 1,
}


def prepared(module, shape, **options):
    program = compile_model(module, shape, Options(batch=4, **options))
    return program, build(program.source), *examples_for(program, shape, np.random.default_rng(1))


@pytest.fixture(scope="module")
def classifier():
    """It takes ids, and has a label for each of three positions."""
    torch.manual_seed(1)
    module = nn.Sequential(nn.Embedding(7, 3), nn.Conv1d(2, 5, 1))
    return module, *prepared(module, (2,), ids=True)


@pytest.mark.parametrize(
    ("schedule", "optimizer", "extras"),
    [
        ("linear", "Adam", {"weight_decay": 0.1}),
        ("cosine", "AdamW", {"weight_decay": 0.5}),
        ("constant", "SGD", {"momentum": 0.9}),
    ],
)
def test_training_follows_pytorch(classifier, schedule, optimizer, extras):
    module, program, executable, inputs, targets = classifier
    module, x, y = copy.deepcopy(module), torch.tensor(inputs), torch.tensor(targets)
    reference = getattr(torch.optim, optimizer)(module.parameters(), **extras)
    loss_of = nn.CrossEntropyLoss(label_smoothing=0.2)
    settings = {"lr": 0.05, "steps": STEPS, "schedule": schedule, "label_smoothing": 0.2, **extras}
    # The batch of 7 takes a whole pass and a part of one, and so do the held-out examples.
    settings |= {"optimizer": optimizer.lower(), "batch": 7, "heldout": 5}
    with Driver(executable, inputs, targets, **settings) as board:
        board.write(weights_for_board(program))
        for step in range(STEPS):
            batch = board.next_batch()
            reference.param_groups[0]["lr"] = 0.05 * RATES[schedule](step)
            reference.zero_grad()
            (loss := loss_of(module(x[batch]), y[batch])).backward()
            reference.step()
            assert board.step() == pytest.approx(loss.item(), rel=1e-5)
        outputs = module(x[-5:])
        accuracy = 100 * (outputs.argmax(1) == y[-5:]).float().mean().item()
        assert 0 < accuracy < 100
        expected = {"loss": loss_of(outputs, y[-5:]).item(), "accuracy": accuracy}
        assert board.evaluate() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", ["binary_cross_entropy", "mse"])
def test_a_frozen_model_scores_extreme_outputs(loss):
    _, executable, inputs, targets = prepared(nn.Identity(), (3,), loss=loss)
    inputs *= np.float32([1e-3, 10, 200])
    x, y = torch.tensor(inputs[1:]), torch.tensor(targets[1:])
    expected = {"loss": LOSSES[loss](x, y).item()}
    if loss != "mse":
        expected["accuracy"] = 100 * ((x > 0) == (y > 0.5)).float().mean().item()
    with Driver(executable, inputs, targets, heldout=EXAMPLES - 1, loss=loss) as board:
        first = LOSSES[loss](torch.tensor(inputs[0]), torch.tensor(targets[0])).item()
        assert board.step() == pytest.approx(first, rel=1e-5)
        assert board.evaluate() == pytest.approx(expected, rel=1e-5)


def test_settings_that_conflict_with_the_generated_code_are_refused():
    _, executable, inputs, targets = prepared(nn.BatchNorm1d(2), (2,), loss="mse")
    usual = {"loss": "mse", "batch": 4}
    Driver(executable, inputs, targets, **usual).close()
    conflicts = {
        "batch": 5, "loss": "cross_entropy", "precision": "int8", "label_smoothing": 0.1,
        "fingerprint": 1,
    }  # fmt: skip
    for name, value in conflicts.items():
        with pytest.raises(RefusedError, match=name):
            Driver(executable, inputs, targets, **usual | {name: value})
    inputs[-1, -1] = np.inf
    with pytest.raises(RefusedError, match="dataset"):
        Driver(executable, inputs, targets, **usual)


@pytest.mark.parametrize(("array", "value"), [(0, 7), (0, -1), (1, 5), (1, -1)])
def test_an_id_or_a_label_out_of_range_is_refused(classifier, array, value):
    _, _, executable, *examples = classifier
    examples = copy.deepcopy(examples)
    examples[array][-1, -1] = value
    with pytest.raises(RefusedError, match="dataset"):
        Driver(executable, *examples)
