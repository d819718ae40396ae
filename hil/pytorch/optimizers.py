"""One step of PyTorch's optimizers. It calls their functions, since their classes spend 1.5 s on
importing PyTorch's compiler."""

import math
from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from hil.pytorch.settings import TrainingSettings

# PyTorch's names for what each optimizer keeps, in the order in which the firmware declares it.
MOMENTS = {"adam": ("exp_avg", "exp_avg_sq"), "sgd": ("momentum_buffer",)}
MOMENTS["adamw"] = MOMENTS["adam"]

_BETAS, _EPSILON = (0.9, 0.999), 1e-8  # PyTorch's defaults


def descend(
    settings: TrainingSettings,
    step: int,
    weights: torch.Tensor,
    gradient: torch.Tensor,
    moments: list[torch.Tensor],
    *,
    quantized: bool,
) -> None:
    """Updates the weights and their MOMENTS in place."""
    done = step / settings.steps
    factors = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1}
    lr = settings.lr * factors[settings.schedule]
    tensors: list[Any] = [[each] for each in (weights, gradient, *moments)]
    options: dict[str, Any] = {"lr": lr, "weight_decay": settings.weight_decay, "maximize": False}
    if settings.optimizer == "sgd":
        sgd(*tensors, momentum=settings.momentum, dampening=0, nesterov=False, **options)
        return
    tensors += [[], [torch.tensor(step, dtype=torch.float64)]]
    update = adam if settings.optimizer == "adam" else adamw
    update(*tensors, amsgrad=False, beta1=_BETAS[0], beta2=_BETAS[1], eps=_EPSILON, **options)
    if quantized:  # The board then divides by sqrt(v + eps^2) in place of sqrt(v) + eps.
        mean, square = (x / (1 - b ** (step + 1)) for x, b in zip(moments, _BETAS, strict=True))
        weights += lr * mean * (1 / (square.sqrt() + _EPSILON) - (square + _EPSILON**2).rsqrt())
