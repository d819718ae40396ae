"""Builds random modules from the supported operators, with odd sizes."""

import inspect
import math
import random

import torch
from torch import nn
from torch.nn import functional as F

LARGEST_EXAMPLE = 1500  # in elements
MOST_WEIGHTS = 50_000  # of one layer


class Function(nn.Module):
    """Its forward() calls a function with the input, and then with its modules and parameters."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.count = function, len(parts)
        for number, part in enumerate(parts):
            setattr(self, f"part{number}", part)

    def forward(self, x):
        return self.function(x, *(getattr(self, f"part{n}") for n in range(self.count)))

    def extra_repr(self):
        closure = inspect.getclosurevars(self.function).nonlocals
        return f"{inspect.getsource(self.function).strip()} {closure}"


def _size(rng):
    return rng.choice([1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 16, 17, 33])


def _axis(rng, shape):
    """Returns an axis of the batched tensor, other than the batch's."""
    return rng.randrange(len(shape)) + 1


def _flag(rng):
    return rng.random() < 0.5


def _broadcastable(rng, shape):
    sizes = [rng.choice([1, size, size]) for size in shape][rng.randrange(len(shape)) :]
    return torch.randn(sizes)


# ---- Each of these returns a module that keeps the shape of an example. ----


def activation(rng, _shape):
    return rng.choice([
        nn.ReLU(), nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.GELU(), nn.GELU("tanh"), nn.SiLU(),
        nn.Tanh(), nn.Sigmoid(), nn.Hardswish(), nn.Hardtanh(-0.3, 0.6),
        Function(lambda x: F.relu(x * 2, inplace=True)),
        Function(lambda x: F.relu6(5 * x)),
        Function(lambda x: F.leaky_relu(x)),
        Function(lambda x: F.gelu(3 * x)),
        Function(lambda x: torch.tanh(x / 4) - x.sigmoid()),
        Function(lambda x: (1 - x).abs() * x.tanh().exp()),
        Function(lambda x: x / (1 + x**2)),
    ])  # fmt: skip


def softmax(rng, shape):
    axis = _axis(rng, shape)
    return rng.choice([nn.Softmax(axis), nn.LogSoftmax(axis), Function(lambda x: x.softmax(-1))])


def dropout(rng, shape):
    by_channel = {2: nn.Dropout1d, 3: nn.Dropout2d}.get(len(shape), nn.Dropout)
    return rng.choice([nn.Dropout, nn.Dropout, by_channel])(rng.choice([0.1, 0.5]))


def layer_norm(rng, shape):
    axes = shape[rng.randrange(len(shape)) :]
    if math.prod(axes) < 3:
        return None
    return nn.LayerNorm(axes, elementwise_affine=rng.random() < 0.8, bias=rng.random() < 0.8)


def batch_norm(rng, shape):
    kind = nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d
    layer = kind(shape[0], momentum=rng.choice([0.1, 0.4]), affine=rng.random() < 0.8)
    layer.running_mean.normal_()
    layer.running_var.uniform_(0.5, 2)
    layer.train(rng.random() < 0.7)
    return nn.Sequential(layer, nn.ReLU()) if _flag(rng) else layer


def group_norm(rng, shape):
    groups = rng.choice([n for n in range(1, 5) if shape[0] % n == 0])
    return nn.GroupNorm(groups, shape[0]) if math.prod(shape) // groups > 2 else None


def with_parameter(rng, shape):
    function = rng.choice([
        lambda x, p: x + p,
        lambda x, p: p * x,
        lambda x, p: p - x,
        lambda x, p: x / (p * p + 1),
        lambda x, p: x * p.sigmoid() + p,
    ])  # fmt: skip
    return Function(function, nn.Parameter(_broadcastable(rng, shape), rng.random() < 0.8))


def gate(rng, shape):
    axes = tuple({_axis(rng, shape), _axis(rng, shape)})
    return rng.choice([
        Function(lambda x: x * x.mean(axes, keepdim=True).sigmoid()),
        Function(lambda x: x.sum(axes, keepdim=True) / 9 + x),
    ])  # fmt: skip


def square_layer(rng, shape):
    if len(shape) == 1 or _flag(rng):
        return nn.Linear(shape[-1], shape[-1])
    kind = nn.Conv1d if len(shape) == 2 else nn.Conv2d
    return kind(shape[0], shape[0], rng.choice([1, 2, 3]), 1, "same", 1, rng.choice([1, shape[0]]))


def attention(rng, shape):
    if len(shape) != 2 or not 3 <= shape[1] <= 36:
        return None
    heads = rng.choice([n for n in (1, 2, 3, 4) if shape[1] % n == 0])
    layer = nn.TransformerEncoderLayer(
        shape[1], heads, _size(rng), rng.choice([0, 0.2]), rng.choice(["relu", "gelu"]),
        batch_first=True, norm_first=_flag(rng),
    )  # fmt: skip
    mask = torch.ones(shape[0], shape[0], dtype=torch.bool).triu(1) if _flag(rng) else None
    return rng.choice([
        Function(lambda x, layer: layer(x, mask), layer),
        Function(lambda x: (x @ x.transpose(1, 2) / 5).softmax(-1) @ x),
    ])  # fmt: skip


def residual(rng, shape):
    function = rng.choice([lambda x, f: x + f(x), lambda x, f: f(x) * x, lambda x, f: f(x) - x])
    return Function(function, _chain(rng, shape, KEEPING, rng.randint(1, 2))[0])


def shared(rng, shape):
    return Function(lambda x, f: f(f(x).tanh()), square_layer(rng, shape))


# ---- These may change the shape. ----


def linear(rng, shape):
    layer = nn.Linear(shape[-1], _size(rng), bias=rng.random() < 0.8)
    return rng.choice([
        layer,
        nn.Sequential(layer, nn.ReLU()),
        Function(lambda x, w: x @ w, nn.Parameter(layer.weight.detach().T.clone())),
    ])  # fmt: skip


def convolution(rng, shape):
    if len(shape) == 1:
        return None

    def sizes(*choices):
        return tuple(rng.choice(choices) for _ in shape[1:])

    groups = rng.choice([1, 1, shape[0], *(n for n in (2, 3) if shape[0] % n == 0)])
    layer = (nn.Conv1d if len(shape) == 2 else nn.Conv2d)(
        shape[0], _size(rng) if groups == 1 else groups * rng.randint(1, 3), sizes(1, 2, 3, 3, 5),
        sizes(1, 1, 2, 3), sizes(0, 1, 2), sizes(1, 1, 2), groups, rng.random() < 0.8,
    )  # fmt: skip
    return nn.Sequential(layer, nn.ReLU()) if _flag(rng) else layer


def pooling(rng, shape):
    if len(shape) == 1:
        return None
    rank, kernel, stride = f"{len(shape) - 1}d", rng.randint(1, 4), rng.choice([None, 1, 2, 3])
    padding, sizes = rng.randint(0, kernel // 2), [rng.randint(1, 4) for _ in shape[1:]]
    return rng.choice([
        getattr(nn, f"MaxPool{rank}")(kernel, stride, padding, ceil_mode=_flag(rng)),
        getattr(nn, f"MaxPool{rank}")(kernel, stride, dilation=2),
        getattr(nn, f"AvgPool{rank}")(kernel, stride, padding, _flag(rng), _flag(rng)),
        getattr(nn, f"AdaptiveAvgPool{rank}")(rng.choice([1, sizes])),
        getattr(nn, f"AdaptiveMaxPool{rank}")(sizes),
        Function(lambda x: getattr(F, f"max_pool{rank}")(x, 2)),
        Function(lambda x: getattr(F, f"avg_pool{rank}")(x, 2)),
    ])  # fmt: skip


def reduction(rng, shape):
    axis, keep = _axis(rng, shape), _flag(rng)
    return rng.choice([
        Function(lambda x: x.mean(axis, keep)),
        Function(lambda x: x.mean((1, -1), keep)),
        Function(lambda x: x.max(axis, keep).values),
    ])  # fmt: skip


def rearrangement(rng, shape):
    axis, other = _axis(rng, shape), _axis(rng, shape)
    size = shape[axis - 1]
    factor = rng.choice([n for n in range(1, size + 1) if size % n == 0])
    part = (*[slice(None)] * axis, slice(rng.randrange((size + 1) // 2), None, rng.randint(1, 2)))
    picked = torch.tensor([rng.randrange(size) for _ in range(5)])
    return rng.choice([
        nn.Flatten(),
        Function(lambda x: x.transpose(axis, other)),
        Function(lambda x: x.movedim(1, -1).contiguous()),
        Function(lambda x: x.unflatten(axis, (factor, -1))),
        Function(lambda x: x.reshape(len(x), *reversed(shape))),
        Function(lambda x: x.contiguous().view(x.size(0), -1, factor)),
        Function(lambda x: x[part]),
        Function(lambda x: x.select(axis, -1)),
        Function(lambda x: x.flip(axis).roll(1, other)),
        Function(lambda x: x.index_select(axis, picked)),
        Function(lambda x: x.unfold(axis, 3, 2)),
        Function(lambda x: F.pad(x, (2, 1), value=0.5)),
        Function(lambda x: x.chunk(2, axis)[0] * x.chunk(2, axis)[1]),
    ])  # fmt: skip


def concatenation(rng, shape):
    axis = _axis(rng, shape)
    function = rng.choice([
        lambda x, f: torch.cat([x, f(x)], axis),
        lambda x, f: torch.cat([f(x).narrow(axis, 0, 1), x, x], axis),
        lambda x, f: torch.stack([f(x), x], axis),
    ])  # fmt: skip
    return Function(function, _chain(rng, shape, KEEPING, 1)[0])


KEEPING = (
    activation, activation, softmax, dropout, layer_norm, batch_norm, group_norm, with_parameter,
    gate, square_layer, attention, residual, shared,
)  # fmt: skip
CHANGING = (linear, convolution, convolution, pooling, reduction, rearrangement, concatenation)


def _shape_after(module, shape):
    """Returns None if PyTorch refuses the shape, or if the result would not suit the next layer."""
    modes = {each: each.training for each in module.modules()}
    try:
        with torch.no_grad():
            after = tuple(module.eval()(torch.zeros(2, *shape)).shape[1:])
    except (RuntimeError, IndexError, ValueError):
        return None
    for each, training in modes.items():
        each.training = training
    return after if 1 <= len(after) <= 3 and 1 < math.prod(after) <= LARGEST_EXAMPLE else None


def _chain(rng, shape, makers, length):
    layers = []
    while len(layers) < length:
        layer = rng.choice(makers)(rng, shape)
        fits = layer is not None and sum(map(torch.numel, layer.parameters())) < MOST_WEIGHTS
        if fits and (after := _shape_after(layer, shape)):
            layers.append(layer)
            shape = after
    return nn.Sequential(*layers), shape


def random_model(seed):
    """Returns a module, the shape of an example, and the options to compile it with."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape = (LARGEST_EXAMPLE + 1,)
    while not 3 < math.prod(shape) <= LARGEST_EXAMPLE:
        shape = tuple(_size(rng) for _ in range(rng.randint(1, 3)))
    ids = len(shape) > 1 and rng.random() < 0.2
    first = nn.Embedding(_size(rng) + 1, shape[-1], rng.choice([None, 0])) if ids else nn.Identity()
    stem = square_layer(rng, shape)  # Its gradient passes through all the other layers.
    body, last = _chain(rng, shape, (*KEEPING, *CHANGING, *CHANGING), rng.randint(3, 7))
    loss = rng.choice(["cross_entropy", "binary_cross_entropy", "mse"])
    head = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(last), _size(rng) + 1))
    module = nn.Sequential(first, stem, body, head if last[0] == 1 or _flag(rng) else nn.Identity())
    for each in module.modules():
        frozen = rng.random() < 0.15
        for weight in each.parameters(recurse=False):
            weight.requires_grad &= not frozen and rng.random() < 0.95
            weight.data += 0.1 * torch.randn_like(weight)
    options = {"loss": loss, "batch": rng.choice([3, 4, 5, 8]), "ids": ids}
    return module, shape[:-1] if ids else shape, options
