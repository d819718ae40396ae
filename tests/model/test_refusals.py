import inspect
import random
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from hil.errors import UsageError
from hil.model.capture import noting_lines
from hil.model.program import Options, compile_model


class Forward(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layer = function, nn.Linear(4, 4)

    def forward(self, x):
        return self.function(self.layer(x))


def refusal(module, shape=(4,), **options):
    with pytest.raises(UsageError) as refused:
        compile_model(module, shape, Options(**options))
    return str(refused.value)


def test_every_problem_is_listed_with_its_line():
    def troubled(x):
        if x.sum() > 0:
            x = 2 * x
        x = torch.cumsum(x, 1)
        x = x - x.mean(0)
        return x + torch.randn_like(x)

    first = inspect.getsourcelines(troubled)[1]
    _, *problems = refusal(Forward(troubled)).splitlines()
    expected = {1: "as an `if`", 3: "`cumsum`", 4: "mixes the examples", 5: "`randn_like`"}
    assert len(problems) == len(expected)
    for problem, (offset, words) in zip(problems, expected.items(), strict=True):
        assert problem.startswith(f"- {__file__}, line {first + offset}: ")
        assert words in problem


def test_a_module_of_a_sequential_is_named_with_the_line_that_built_it():
    with noting_lines():
        module, line = nn.Sequential(nn.Linear(4, 4), nn.CELU()), inspect.currentframe().f_lineno
    assert f'line {line}: nn.CELU (layer "1") is not supported' in refusal(module)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x)
    backward = staticmethod(lambda _, gradient: -gradient)


def changed_through_a_slice(x):
    x[:, :2].mul_(2)
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x * x[0, 0].item(), "brings a tensor's value into Python"),
        (lambda x: torch.tensor(x.tolist()), "brings a tensor's value into Python"),
        (lambda x: x + torch.from_numpy(x.detach().numpy()), "brings a tensor's value into Python"),
        (lambda x: functional.softmax(x, 0), "mixes the examples"),
        (lambda x: x + x.flip(0), "mixes the examples"),
        (lambda x: x * torch.arange(len(x))[:, None], "treats them differently"),
        (lambda x: x.gather(1, x.max(1, keepdim=True).indices), "the positions of maxima"),
        (changed_through_a_slice, "changed in place through a slice"),
        (lambda x: x.double(), "converts to torch.float64"),
        (lambda x: x / len(x), "depends on the batch size"),
        (lambda x: x.long(), "converts to torch.int64"),
        (lambda x: functional.embedding((x > 0).long(), torch.eye(2)), "Compute them in load()"),
        (Reversed.apply, "has a gradient of its own"),
        (lambda x: x.register_hook(torch.neg) or x, "has a gradient of its own"),
        (lambda x: x * random.choice([1, 2]), "draws from Python's `random`"),
        (lambda x: x * np.random.rand(), "draws from `np.random`"),
        (lambda x: (x, x), "is a tuple. Return one tensor"),
        (lambda x: x.T, "have the examples along its first axis"),
        (lambda x: x.flip(0), "have the examples along its first axis"),
        (lambda x: x[:, 0], "cross_entropy needs a logit for each class"),
        (lambda x: x.view(16, -1), "accepts any batch size"),
    ],
)
def test_what_the_board_would_get_wrong_is_refused(function, words):
    assert words in refusal(Forward(function))


def with_effect(effect):
    """Returns a layer that does this to itself before each call."""
    layer = nn.Linear(4, 4)
    layer.calls = 0
    layer.register_buffer("seen", torch.zeros(1))
    layer.register_forward_pre_hook(lambda layer, _: [effect(layer), None][1])
    return layer


@pytest.mark.parametrize(
    ("effect", "words"),
    [
        (lambda m: setattr(m, "calls", m.calls + 1), "changes `calls` in each call"),
        (lambda m: m.seen.add_(1), "changes `seen` in each call"),
        (lambda m: torch.no_grad()(m.weight.clamp_)(-9, 9), "changes a parameter"),
        (lambda m: m.weight.data.clamp_(-9, 9), "changes a parameter"),
        (lambda m: setattr(m.weight, "data", m.weight.data.clamp(-9, 9)), "changes a parameter"),
    ],
)
def test_a_change_that_outlasts_a_call_is_refused(effect, words):
    assert words in refusal(with_effect(effect))


def test_a_module_may_note_what_is_the_same_in_each_call():
    compile_model(with_effect(lambda m: setattr(m, "calls", 2 * m.weight)), (4,), Options())


def test_hooks_on_gradients_are_refused():
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    module[0].weight.register_hook(torch.neg)
    module[1].register_full_backward_hook(print)
    assert '"0.weight" has a gradient of its own' in refusal(module)
    assert '"1" has a gradient of its own' in refusal(module)


def test_a_batch_norm_cannot_learn_from_one_value():
    assert "Raise `batch`" in refusal(nn.BatchNorm1d(4), batch=1)
    compile_model(nn.BatchNorm1d(4), (4, 2), Options(batch=1))


def test_a_branch_that_only_evaluation_takes_is_checked_too():
    module = Forward(lambda x: x)
    module.__class__ = type("Branching", (Forward,), {
        "forward": lambda self, x: self.layer(x) if self.training else self.layer(x).sin()
    })  # fmt: skip
    assert "`sin`" in refusal(module)


def test_data_of_the_wrong_shape_names_the_layer():
    message = refusal(nn.Sequential(nn.Linear(4, 4)), (5,))
    assert 'nn.Linear (layer "0") failed on a batch of the shape (3, 5)' in message


@pytest.mark.parametrize(
    ("width", "options", "words"),
    [
        (1024, {}, "8,192 KiB of PSRAM"),
        (256, {"psram_bytes": 0}, "no PSRAM"),
        (4096, {}, "its weights would take"),
    ],
)
def test_a_model_that_cannot_fit_is_refused(width, options, words):
    message = refusal(nn.Linear(width, width), (width,), **options)
    assert message.startswith("the model does not fit")
    assert words in message


def test_capturing_leaves_the_module_and_the_random_generator_as_they_were():
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    before = {name: each.clone() for name, each in module.state_dict().items()}
    generator = torch.get_rng_state()
    compile_model(module, (4,), Options())
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(torch.equal(each, before[name]) for name, each in module.state_dict().items())


def test_a_layers_name_cannot_end_a_comment_or_a_string():
    module = nn.Sequential()
    module.add_module('*/ int injected; /* "', nn.Linear(4, 4))
    source = compile_model(module, (4,), Options()).source
    assert "injected;" not in source
    assert "injected" in source


def test_a_module_that_cannot_be_copied_is_refused():
    module = nn.Linear(4, 4)
    module.lock = threading.Lock()
    assert "copy.deepcopy() refuses" in refusal(module)
