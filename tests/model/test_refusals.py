import inspect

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
        (lambda x: (x, x), "is a tuple. Return one tensor"),
        (lambda x: x.T, "have the examples along its first axis"),
        (lambda x: x.flip(0), "have the examples along its first axis"),
        (lambda x: x[:, 0], "cross_entropy needs a logit for each class"),
        (lambda x: x.view(16, -1), "accepts any batch size"),
    ],
)
def test_what_the_board_would_get_wrong_is_refused(function, words):
    assert words in refusal(Forward(function))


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
    module.doubled = 2 * module.weight
    assert "copy.deepcopy() refuses" in refusal(module)
