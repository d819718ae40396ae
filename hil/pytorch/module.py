"""Makes a project's module with its initial weights, and compiles it."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from hil.build.user import FirmwareTable
from hil.errors import UsageError
from hil.model.capture import copy_of, noting_lines
from hil.model.program import Options, Program, compile_model
from hil.model.tensors import Parameter
from hil.protocol.init_file import InitFile
from hil.protocol.state_dict import Entry, StateDictLayout
from hil.pytorch.examples import label_shape
from hil.pytorch.settings import TrainingSettings

_BATCH_COUNTER = "num_batches_tracked"


def seed_everything(seed: int) -> None:
    """The same command must make the same data and model, or it could not resume its run."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def make_module(
    model: Callable[[Any], Any], settings: TrainingSettings, x: NDArray[Any], init: InitFile | None
) -> nn.Module:
    seed_everything(settings.seed)
    with noting_lines():
        module = model(settings)
    if not isinstance(module, nn.Module):
        raise UsageError(f"`model` returned a {type(module).__name__}. Return an nn.Module.")
    if any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers()))):
        module(as_tensor(x[[0, -1]]))  # A lazy layer makes its weights when it is first called.
    if init:
        _load(module, init)
    for name, weights in module.named_parameters():
        if not weights.isfinite().all():
            raise UsageError(f"the model's {name} starts with values that are not finite.")
    return module


def as_tensor(values: NDArray[Any], real: torch.dtype = torch.float32) -> torch.Tensor:
    dtype = torch.int64 if values.dtype.kind in "iu" else real
    return torch.tensor(np.ascontiguousarray(values).astype(np.float64), dtype=dtype)


def as_input(x: NDArray[Any], program: Program, real: torch.dtype = torch.float32) -> torch.Tensor:
    """Gives forward() integers if `load` did, even where the board holds them as floats."""
    return as_tensor(x, torch.int64 if program.options.ids else real)


def _load(module: nn.Module, init: InitFile) -> None:
    """Loads strictly, but a tied tensor needs only one of its names, and a count of batches may
    be left out."""
    tensors: dict[int, torch.Tensor] = {}
    names: dict[int, tuple[str, ...]] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if name in init.tensors or not name.endswith(_BATCH_COUNTER):
            tensors[id(tensor)], names[id(tensor)] = tensor, (*names.get(id(tensor), ()), name)
    found = init.matching({names[key]: tuple(tensor.shape) for key, tensor in tensors.items()})
    for tensor, values in zip(tensors.values(), found, strict=True):
        tensor.detach().copy_(torch.tensor(values))


def compile_module(
    module: nn.Module, x: NDArray[Any], settings: TrainingSettings, name: str, table: FirmwareTable
) -> Program:
    options = Options(
        name=name, batch=settings.batch, precision=settings.precision, loss=settings.loss,
        optimizer=settings.optimizer, momentum=settings.momentum, ids=x.dtype.kind in "iu",
        psram_bytes=table.psram_mb << 20, reserved_bytes=table.reserve_kib << 10,
    )  # fmt: skip
    return compile_model(module, x.shape[1:], options)


def _order_of(parameter: Parameter) -> NDArray[np.int64]:
    return parameter.to_board(np.arange(parameter.size)).ravel()


def _storage_of(parameter: Parameter) -> str:
    if not parameter.quantized:
        return "float32"
    return "int8" if parameter.frozen else "int16"


def state_dict_layout(module: nn.Module, program: Program, x: NDArray[Any]) -> StateDictLayout:
    entries = {
        each.wire_name: Entry(tuple(each.names), each.shape, _order_of(each), _storage_of(each))
        for each in program.parameters
    }
    held = {name for each in entries.values() for name in each.names}
    others = {name: x.numpy().copy() for name, x in module.state_dict().items() if name not in held}
    stepped = copy_of(module)
    stepped(as_input(x[[0, -1]], program))
    counters = {
        name: int(count) - int(others[name])
        for name, count in stepped.state_dict().items()
        if name.endswith(_BATCH_COUNTER)
    }
    example = program.id_limits, label_shape(program)
    return StateDictLayout(program.fingerprint, entries, others, counters, *example)
