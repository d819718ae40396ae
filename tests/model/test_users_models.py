"""Models as people write them match PyTorch."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

from .comparison import check_model
from .random_models import Function


class LeNet(nn.Module):
    shape = (1, 16, 16)

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 6, 5), nn.Conv2d(6, 7, 3)
        self.drop, self.fc1, self.fc2 = nn.Dropout2d(), nn.Linear(28, 20), nn.Linear(20, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), (2, 2))
        x = F.relu(F.max_pool2d(self.drop(self.conv2(x)), 2)).view(-1, 28)
        x = F.dropout(F.relu(self.fc1(x)), training=self.training)
        return F.log_softmax(self.fc2(x), dim=1)


def normed(inputs, outputs, kernel, stride=1, groups=1, after=nn.Identity):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), after())


class ResNet(nn.Module):
    shape = (3, 11, 11)

    def __init__(self):
        super().__init__()
        self.relu = nn.ReLU(inplace=True)
        self.stem = nn.Sequential(normed(3, 6, 3), self.relu, nn.MaxPool2d(3, 2, 1))
        self.first, self.second, self.down = normed(6, 9, 3, 2), normed(9, 9, 3), normed(6, 9, 1, 2)
        self.pool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(9, 4)

    def forward(self, x):
        x = self.stem(x)
        out = self.second(self.relu(self.first(x)))
        out += self.down(x)
        return self.fc(torch.flatten(self.pool(self.relu(out)), 1))


class MobileNet(nn.Module):
    """An inverted residual with squeeze-and-excitation, after a frozen stem."""

    shape = (2, 9, 7)

    def __init__(self):
        super().__init__()
        self.stem = normed(2, 4, 3, 2, after=nn.Hardswish).requires_grad_(False)
        self.expand = nn.Sequential(normed(4, 12, 1, after=nn.ReLU6), normed(12, 12, 3, groups=12))
        self.excite = nn.Sequential(nn.Linear(12, 3), nn.SiLU(), nn.Linear(3, 12), nn.Hardsigmoid())
        self.project, self.head = normed(12, 4, 1), nn.Conv2d(4, 5, 1)

    def forward(self, x):
        x = self.stem(x)
        y = self.expand(x)
        b, c, _, _ = y.size()
        y = y * self.excite(F.adaptive_avg_pool2d(y, 1).view(b, c)).view(b, c, 1, 1).expand_as(y)
        return self.head((x + self.project(y)).mean([2, 3], keepdim=True)).squeeze(-1).squeeze(-1)


class TemporalConvolutions(nn.Module):
    shape = (3, 19)

    def __init__(self):
        super().__init__()
        self.first = parametrizations.weight_norm(nn.Conv1d(3, 6, 3, padding=2))
        self.second = nn.Conv1d(6, 12, 3, dilation=2)
        self.skip, self.drop, self.head = nn.Conv1d(3, 6, 1), nn.Dropout(0.2), nn.Linear(6, 3)

    def forward(self, x):
        y = self.drop(self.first(x)[:, :, :-2].contiguous().relu())
        y = F.glu(self.second(F.pad(y, (4, 0))), dim=1)
        return self.head((y + self.skip(x))[:, :, -1])


class NextSymbol(nn.Module):
    """Attention written by hand, with tied embeddings and a label for each position."""

    shape, ids = (7,), True

    def __init__(self):
        super().__init__()
        self.symbols, self.places = nn.Embedding(11, 12), nn.Embedding(9, 12)
        self.norm, self.qkv, self.drop = nn.RMSNorm(12), nn.Linear(12, 36), nn.Dropout(0.1)
        self.head = nn.Linear(12, 11, bias=False)
        self.head.weight = self.symbols.weight
        self.register_buffer("mask", torch.tril(torch.ones(9, 9)).view(1, 1, 9, 9))

    def forward(self, ids):
        b, t = ids.shape
        x = self.symbols(ids) + self.places(torch.arange(t, device=ids.device))
        parts = self.qkv(self.norm(x)).split(12, dim=2)
        q, k, v = (each.view(b, t, 2, 6).transpose(1, 2) for each in parts)
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.mask[:, :, :t, :t] == 0, float("-inf"))
        y = torch.einsum("bhts,bhsd->bhtd", self.drop(F.softmax(scores, dim=-1)), v)
        y = y + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.head(x + y.transpose(1, 2).contiguous().view(b, t, 12)).transpose(1, 2)


class CausalEncoder(nn.Module):
    """The sequence comes first, as is PyTorch's default."""

    shape = (5, 3)

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(3, 8), nn.Linear(8, 3)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(8, 2, 10), 2, nn.LayerNorm(8), enable_nested_tensor=False
        )
        self.register_buffer("waves", torch.arange(80.0).sin().view(10, 1, 8))

    def forward(self, x):
        x = self.embed(x).permute(1, 0, 2) * math.sqrt(8) + self.waves[: x.size(1)]
        mask = nn.Transformer.generate_square_subsequent_mask(len(x), dtype=x.dtype)
        return self.head(self.encoder(x, mask)[-1])


class VisionTransformer(nn.Module):
    shape = (2, 8, 12)

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(2, 8, 4, 4)
        self.first = nn.Parameter(torch.randn(1, 1, 8))
        self.places = nn.Parameter(torch.randn(1, 7, 8))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, 0.1, "gelu", batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 4))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat((self.first.expand(x.shape[0], -1, -1), x), dim=1)
        x += self.places
        return self.head(self.block(x)[:, 0])


class AttentionPooling(nn.Module):
    shape = (6, 4)

    def __init__(self):
        super().__init__()
        self.query = nn.Parameter(torch.randn(1, 2, 4))
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.2, batch_first=True)

    def forward(self, x):
        return self.attention(self.query.repeat(len(x), 1, 1), x, x)[0].flatten(1)


class TextConvolutions(nn.Module):
    shape, ids = (9,), True

    def __init__(self):
        super().__init__()
        self.embedding, self.fc = nn.Embedding(20, 6, padding_idx=0), nn.Linear(8, 3)
        self.convs = nn.ModuleList(nn.Conv2d(1, 4, (size, 6)) for size in (2, 3))

    def forward(self, ids):
        x = self.embedding(ids.long()).unsqueeze(1)
        found = [F.relu(conv(x)).squeeze(3) for conv in self.convs]
        return self.fc(torch.cat([F.max_pool1d(y, y.size(2)).squeeze(2) for y in found], 1))


class PaddedText(nn.Module):
    """Its masks depend on the input."""

    shape, ids = (9,), True

    def __init__(self):
        super().__init__()
        self.embedding, self.fc = nn.Embedding(4, 6, padding_idx=0), nn.Linear(6, 3)
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 1
        )

    def forward(self, ids):
        padding = ids == 0
        x = self.encoder(self.embedding(ids), src_key_padding_mask=padding)
        kept = (~padding).unsqueeze(-1).float()
        return self.fc((x * kept).sum(1) / kept.sum(1).clamp(min=1))


class Table(nn.Module):
    """Each column has an embedding of its own size."""

    shape, ids = (2,), True

    def __init__(self):
        super().__init__()
        self.columns = nn.ModuleList([nn.Embedding(2, 3), nn.Embedding(50, 4)])

    def forward(self, ids):
        return torch.cat([column(ids[:, n]) for n, column in enumerate(self.columns)], dim=1)


class MixedTable(nn.Module):
    """One column of its floats holds a category."""

    shape = (4,)

    def __init__(self):
        super().__init__()
        self.category, self.fc = nn.Embedding(5, 3), nn.Linear(6, 2)

    def forward(self, x):
        return self.fc(torch.cat([self.category(x[:, 0].long()), x[:, 1:]], dim=1))


class Frames(nn.Module):
    """Each example is several images of bytes, and one convolution is pruned."""

    shape, ids = (2, 2, 6, 5), True

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(2, 4, (3, 2), (2, 1), (1, 2), (1, 2), groups=2)
        self.second = prune.l1_unstructured(nn.Conv2d(8, 3, 2, bias=False), "weight", 0.5)

    def forward(self, x):
        y = self.first(x.flatten(0, 1).to(self.first.bias.dtype) / 255)
        return self.second(y.unflatten(0, (-1, 2)).flatten(1, 2)).mean((2, 3))


class ConvolutionalAutoencoder(nn.Module):
    shape, loss = (1, 12, 8), "mse"

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(1, 3, 3, 2, 1, padding_mode="reflect"), nn.ELU())
        self.middle = nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1), nn.PReLU(4), nn.Flatten(), nn.Linear(24, 24),
            nn.Unflatten(1, (4, 3, 2)), nn.Upsample(scale_factor=2),
        )  # fmt: skip
        self.up = nn.ConvTranspose2d(7, 1, 3, stride=2, padding=1, output_padding=1)

    def forward(self, x):
        x = self.down(x)
        return torch.sigmoid(self.up(torch.cat([self.middle(x), x], dim=1)))


MODELS = (
    LeNet, ResNet, MobileNet, TemporalConvolutions, NextSymbol, CausalEncoder, VisionTransformer,
    AttentionPooling, TextConvolutions, PaddedText, MixedTable, Frames, ConvolutionalAutoencoder,
)  # fmt: skip


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_matches_pytorch(kind):
    torch.manual_seed(1)
    options = {name: getattr(kind, name) for name in ("ids", "loss") if hasattr(kind, name)}
    check_model(kind(), kind.shape, **options)


def test_each_column_takes_the_ids_of_its_own_embedding():
    assert check_model(Table(), Table.shape, ids=True).id_limits.tolist() == [2, 50]


torch.manual_seed(1)
FUNCTIONS = [
    lambda x: F.softplus(30 * x) + F.softplus(x, 2) + F.mish(x) + F.elu(x, 0.5) + F.selu(x),
    lambda x: (x.abs() + 0.1).log() + x.abs().log1p() + (x * x + 1).rsqrt() + (x**2 + 1).sqrt(),
    lambda x: x.std((1, 3)) + x.var((1, 3), unbiased=False) + x.norm(dim=(1, 3)),
    lambda x: F.normalize(x.relu(), dim=1) + F.instance_norm(x) + F.softsign(x),
    lambda x: (x + (x.relu() - x).detach()).clamp(0, 1) + F.relu6(x + (x.relu() - x).detach()),
    lambda x: F.cosine_similarity(x * ((x > 0) + (x > 0.1)), torch.no_grad()(x.flip)(1)),
    lambda x: x.amin(1) + x.min(1).values + x.amax(1) + x.clamp(max=0.2).sum(1),
    lambda x: torch.where(x > 0.1, x, 0.1 * x) + (x <= 0).float() + x.masked_fill(x < -0.2, 3),
    lambda x: x * ((x >= x.flip(1) / 2) & (x != 0) | (x == 0.5)).long(),
    lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :5] > 0.3),
    lambda x: F.interpolate(F.interpolate(x, size=(7, 4)), scale_factor=2, mode="bilinear"),
    lambda x: F.pad(F.pad(x, (1, 2, 1, 0), mode="replicate"), (2, -1, 0, 0, 1, 1), value=2),
    lambda x: torch.stack(x.unbind(2), 1).tile(1, 2, 1, 1).repeat_interleave(2, 1).mT.diff(),
    lambda x: F.pad(x * 2, (1, 1, 2, 0), mode="circular").transpose_(1, 2).clamp_max(0.3),
    Function(
        lambda x, w: torch.einsum("bcij,jk->bkic", x, w) + w.mean(), nn.Parameter(torch.randn(6, 2))
    ),
    Function(lambda x, w: x * w + w.data, nn.Parameter(torch.randn(6))),
    Function(lambda x, f: f(f(torch.ones_like(x)).tanh() + x).view(len(x), -1), nn.Linear(6, 6)),
    nn.ConvTranspose2d(3, 6, (2, 3), (2, 1), (2, 0), (1, 0), groups=3, dilation=(1, 2)),
    nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(3, 2, 4, 3, 1)),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=range(len(FUNCTIONS)))
def test_a_function_matches_pytorch(function):
    torch.manual_seed(1)
    last = function if isinstance(function, nn.Module) else Function(function)
    check_model(nn.Sequential(nn.Linear(2, 6), last), (3, 5, 2), loss="mse")
