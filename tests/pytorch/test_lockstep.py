"""An awkward model on one virtual board, in whose generated C the seed chooses a bug."""

import dataclasses
import re

import pytest
import safetensors.torch
import torch

from hil.bench.session import connect
from hil.board import Board
from hil.checks.budgets import Effort
from hil.project.choices import BoardChoice, BuildChoice
from hil.protocol.export import TensorExport
from hil.protocol.state import read_state
from hil.pytorch.board_module import heldout_outputs
from hil.pytorch.lockstep import check_module

PYTHON = """
class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.register_buffer("scale", torch.tensor([0.5, 2.0])[:, None])
        table = torch.arange(320_000.0).sin().view(5000, 64)  # too large for the app's partition
        self.register_buffer("table", table)
        self.body = nn.Sequential(
            nn.Conv1d(2, 6, 3), nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.MaxPool1d(2),
            nn.Dropout(0.25), nn.Flatten(), nn.Linear(30, 7), nn.Tanh(),
        )
        self.First, self.second = nn.Linear(7, 7), nn.Linear(7, 7)
        self.second.weight = self.First.weight
        self.second.bias.requires_grad = False
        self.unused, self.head = nn.Linear(2, 2), nn.Linear(7, classes)

    def forward(self, x):
        x = self.body(x.float() * self.scale + self.table[:2, :1])
        return self.head(self.second(self.First(x).relu())).squeeze()


class Mine(Learner):
    def model(self, settings):
        return Net(self._classes)

    def load(self, path, settings):
        x = np.random.default_rng(0).normal(size=(60, 2, 12))
        x[:, :, 6:] = 0  # so that the pool has ties
        y, self._classes = x[:, 0, :3].argmax(1), 3
        return Examples((x[:40], y[:40]), (x[40:], y[40:]))
"""
FORWARD, BACKWARD, STATISTICS, UPDATE, INFERENCE = range(101, 106)
# After the first call that matches in a function, a statement spoils that call's first buffer.
BUGS = {
    FORWARD: ("forward", r"nn_pooling_forward\(pass, \S+ (\w+)", r"\1[1] += 1"),
    BACKWARD: ("backward", r"nn_dropout_backward\(pass, \S+ (\w+)", r"\1[1] += 0.01f"),
    STATISTICS: ("forward", r"nn_batch_norm_forward", "p_body_1_running_var.values[0] += 0.01f"),
    UPDATE: ("backward", r"nn_convolution_backward", "p_second_bias.values[0] += 0.01f"),
    INFERENCE: ("infer", r"nn_pooling_forward\(pass, \S+ (\w+)", r"\1[1] += 0.1f"),
}
EFFORT = Effort(lockstep_bytes=100_000)


def with_bugs(source):
    for seed, (function, call, statement) in BUGS.items():
        start = source.index(f"static void {function}(")
        bug = rf"\g<0> if (pass->seed == {seed}) {statement};"
        rest, count = re.subn(f"{call}[^;]*;", bug, source[start:], count=1)
        assert count == 1, call
        source = source[:start] + rest
    return source


@pytest.fixture(scope="module")
def start(tmp_path_factory, project_in):
    """Gives a function that returns the board, and its reference, for some settings."""
    folder = tmp_path_factory.mktemp("module")
    choice = project_in(folder, PYTHON, "[settings]\nsteps = 30\nbatch = 5\nlr = 0.01")
    source = with_bugs(choice.app.generated["main/model.c"])
    app = dataclasses.replace(choice.app, generated={"main/model.c": source})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HIL_STATE_DIR", str(folder / "state"))
        patch.setenv("HIL_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        target = BoardChoice(bench="virtual").target()
        with connect(target, print) as session:
            session.provision(BuildChoice().make(target.kind, print, app))

            def board_for(**given):
                job, data = choice.changed(**given).job(), choice.changed(**given).load_data()
                board = Board(session, job, data, print, choice.chosen.learner)
                return board, board.learner.module_reference(data, job)

            yield board_for


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"optimizer": "adamw", "schedule": "cosine", "label_smoothing": 0.1, "seed": 2},
        {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.1, "schedule": "constant"},
        {"optimizer": "sgd", "steps": 1},
    ],
)
def test_a_sound_model_matches(start, given):
    found = check_module(*start(**given), EFFORT)
    assert found.failure is None
    assert found.summary.endswith("and in one from perturbed weights.")
    assert {each.tensor for each in found.errors} >= {"First.weight", "body.1.running_var"}


@pytest.mark.parametrize(
    ("seed", "words"),
    [
        (FORWARD, 'begins in the forward pass of layer "body.3" (MaxPool1d)'),
        (BACKWARD, 'of layer "body.1" (BatchNorm1d), or of what follows it: layer "body.2" (ReLU)'),
        (STATISTICS, 'begins in the running statistics of layer "body.1"'),
        (UPDATE, "the change of second.bias"),
        (INFERENCE, "begins in the forward pass in eval mode"),
    ],
)
def test_a_bug_is_traced_to_its_layer(start, seed, words):
    assert words in check_module(*start(seed=seed), EFFORT).failure


def test_a_run_that_diverges_is_left_to_the_other_checks(start):
    found = check_module(*start(optimizer="sgd", lr=1000, weight_decay=1000), EFFORT)
    assert found.failure is None
    assert "diverges" in found.gaps[0].reason


def test_an_export_loads_strictly_gives_the_same_outputs_and_starts_a_run(start, tmp_path):
    (board, reference), path = start(), tmp_path / "model.safetensors"
    client = board.client
    board.start()
    client.store("trial", checkpoint_every=0, eval_every=0, eval_windows=1)
    board.train(9)
    raw = read_state(client)[0]
    TensorExport(client, client.job(), "mine").save(path, raw, {"step": 9})
    outputs = heldout_outputs(client, board.data.program, 20)
    with pytest.MonkeyPatch.context() as patch:
        assert TensorExport(client, client.job(), "mine").doubt is None
        patch.setenv("HIL_STATE_DIR", str(tmp_path / "another machine's"))
        assert "lacks the module's buffers" in TensorExport(client, client.job(), "mine").doubt
    client.discard()

    module = reference.module.float().eval()
    module.load_state_dict(safetensors.torch.load_file(path), strict=True)
    assert module.body[1].num_batches_tracked == 9
    expected = module(torch.tensor(board.data.heldout["x"].copy())).detach().numpy()
    assert outputs == pytest.approx(expected, abs=1e-5)
    assert start(init=path)[0].data.init.raw == raw
