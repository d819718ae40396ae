"""Finds what a module does beside its operators, which a capture of one call would lose."""

import pickle
import random
from typing import Any

import numpy as np
import torch
from torch import nn

from hil.model.capture import OWN_GRADIENT, Problem, copy_of, simple_operators

_ONE_CALL = "but the board repeats the layers and the constants of one call"


def gradient_hooks(module: nn.Module) -> list[Problem]:
    hooked = [name for name, each in module.named_parameters() if each._backward_hooks]
    hooked += [
        name
        for name, each in module.named_modules()
        if each._backward_hooks or each._backward_pre_hooks
    ]
    return [Problem("", f'"{name}"' if name else "The model", OWN_GRADIENT) for name in hooked]


def lasting_changes(module: nn.Module, x: torch.Tensor) -> list[Problem]:
    """Lists what differs after two equal calls. So a module may still note its last input's size,
    or its attention weights."""
    module, states = copy_of(module), []
    for _ in range(2):
        with simple_operators():
            module(x.clone())
        states.append(_state(module))
    first, second = states
    return [
        Problem("", "forward()", f"{change} in each call, {_ONE_CALL}")
        for change, value in second.items()
        if value != first.get(change)
    ]


def dependence_on_batch_size(module: nn.Module, x: torch.Tensor) -> list[Problem]:
    """A capture takes a number such as len(x) for a constant."""
    module, x = copy_of(module).eval(), x + 0.5 if x.is_floating_point() else x
    with simple_operators():
        of_all, of_fewer = module(x.clone())[0].nan_to_num(), module(x[1:].clone())[0].nan_to_num()
    if of_all.shape == of_fewer.shape and torch.allclose(of_all, of_fewer, 0.01, 1e-3):
        return []
    return [Problem("", "forward()", f"gives a result that depends on the batch size, {_ONE_CALL}")]


def _state(module: nn.Module) -> dict[str, bytes]:
    """Returns each thing that can change, under the words for its change."""
    state: dict[str, Any] = {
        "draws from Python's `random`": random.getstate(),
        "draws from `np.random`": np.random.get_state(),
    }
    for prefix, each in module.named_modules():
        is_batch_norm = isinstance(each, nn.modules.batchnorm._BatchNorm)
        for name, value in (vars(each) | ({} if is_batch_norm else each._buffers)).items():
            change = f"changes `{prefix}{'.' * bool(prefix)}{name}`"
            if isinstance(value, torch.Tensor):
                state[change] = value.double().numpy(force=True)
            elif isinstance(value, int | float | random.Random | np.random.Generator):
                state[change] = value
    return {change: pickle.dumps(value) for change, value in state.items()}
