"""Five small PyTorch models, for the speed benchmark and for tests."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10))


def keywords() -> nn.Module:
    """Three convolutions over 48 frames of 32 mel bands."""
    layers: list[nn.Module] = []
    for inputs, outputs, kernel, stride in ((32, 48, 5, 2), (48, 64, 5, 2), (64, 64, 3, 1)):
        layers += [nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 10))


def autoencoder() -> nn.Module:
    """This has the widths of MLPerf Tiny's anomaly detector."""
    half = [640, 128, 128, 128, 128]
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([*half, 8, *reversed(half)]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def ds_cnn() -> nn.Module:
    """This has the shape of MLPerf Tiny's keyword spotter."""
    convolutions = [nn.Conv2d(1, 64, (10, 4), stride=2, padding=(5, 1))]
    for _ in range(4):
        convolutions += [nn.Conv2d(64, 64, 3, padding=1, groups=64), nn.Conv2d(64, 64, 1)]
    body = [layer for each in convolutions for layer in (each, nn.BatchNorm2d(64), nn.ReLU())]
    head = [nn.Dropout(0.2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12)]
    return nn.Sequential(*body, *head)


class Encoder(nn.Module):
    """One transformer block over 16 patches of three frames each."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Conv1d(32, 48, kernel_size=3, stride=3)
        self.position = nn.Parameter(torch.zeros(16, 48))
        self.block = nn.TransformerEncoderLayer(
            48, 3, 96, dropout=0, activation="gelu", batch_first=True, norm_first=True
        )
        self.head = nn.Linear(48, 10)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        patches = self.embed(frames).transpose(1, 2) + self.position
        logits: torch.Tensor = self.head(self.block(patches).mean(dim=1))
        return logits


@dataclass(frozen=True)
class ReferenceModel:
    build: Callable[[], nn.Module]
    input_shape: tuple[int, ...]  # of one example
    classes: int  # 0 for a model that learns to give its input back

    @property
    def loss(self) -> str:
        return "cross_entropy" if self.classes else "mse"


MODELS = {
    "mlp": ReferenceModel(mlp, (32,), 10),
    "keywords": ReferenceModel(keywords, (32, 48), 10),
    "autoencoder": ReferenceModel(autoencoder, (640,), 0),
    "ds_cnn": ReferenceModel(ds_cnn, (1, 49, 10), 12),
    "encoder": ReferenceModel(Encoder, (32, 48), 10),
}
