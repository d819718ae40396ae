"""Compares an int8 model on the host with its module, under the board's own roundings."""

import copy
from unittest import mock

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from hil.model import plan
from hil.model.int8.log import LOG_TENSOR, log_capacity
from hil.model.int8.reference import BoardRounding
from hil.model.program import Options, compile_model
from hil.protocol.quantized_matrix import QuantizedMatrix

from .comparison import HELDOUT, LOSSES, BoardsMasks, differences, examples_for
from .driver import Driver, build


def quantized(program):
    return {
        each.name: QuantizedMatrix.of(each.to_board(each.initial), frozen=each.frozen)
        for each in program.parameters
        if each.quantized
    }


def start_board(program, executable, inputs, targets, **settings):
    options, stored = program.options, quantized(program)
    settings |= {
        name: getattr(options, name) for name in ("batch", "loss", "optimizer", "momentum")
    }
    board = Driver(executable, inputs, targets, heldout=HELDOUT, precision="int8", **settings)
    for each in program.parameters:
        values = stored[each.name].to_bytes() if each.quantized else each.to_board(each.initial)
        board.write({each.wire_name: values})
    return board


def widened(parameter, halves):
    """Returns PyTorch's tensor for a quantized parameter's gradient or moment."""
    rows, columns = parameter.layout.shape
    floats = (halves.astype("u4") << 16).view("f4")
    return parameter.from_board(floats.reshape(rows, -1)[:, :columns])


def _run_board(program, executable, inputs, targets, **settings):
    with start_board(program, executable, inputs, targets, lr=0, **settings) as board:
        board.evaluate()  # This leaves stale values in the buffers.
        results = {"held-out loss": board.evaluate()["loss"]}
        logs = [board.gradients().get(LOG_TENSOR)]
        batch = board.next_batch()
        results["loss"] = board.step()
        gradients = board.gradients()
        for each in program.parameters:
            if not each.frozen:
                found = gradients[each.wire_name]
                tensor = widened(each, found) if each.quantized else each.from_board(found)
                results[f"gradient of {each.name}"] = tensor
    return batch, results, [*logs, gradients.get(LOG_TENSOR)]


def _run_pytorch(module, program, inputs, targets, batch, logs, dtype):
    module, loss_of = copy.deepcopy(module).to(dtype), LOSSES[program.options.loss]
    x, y = (torch.tensor(each) for each in (inputs, targets))
    x, y = (each.to(dtype) if each.is_floating_point() else each for each in (x, y))
    tensors, stored = module.state_dict(), quantized(program)
    for each in program.parameters:
        if each.quantized:
            tensors[each.name].copy_(torch.tensor(each.from_board(stored[each.name].values)))
    evaluated = copy.deepcopy(module).eval()
    with BoardRounding(
        program, evaluated.state_dict(), stored, logs[0], HELDOUT, training=False
    ) as inference:
        results = {"held-out loss": loss_of(evaluated(x[-HELDOUT:]), y[-HELDOUT:])}
    with (
        sdpa_kernel(SDPBackend.MATH),
        BoardsMasks(program.dropout_masks(1, 0, len(batch))),
        BoardRounding(program, tensors, stored, logs[1], len(batch), training=True) as training,
    ):
        results["loss"] = loss_of(module(x[batch]), y[batch])
    if results["loss"].requires_grad:
        results["loss"].backward()
    for name, each in module.named_parameters():
        if each.grad is not None:
            results[f"gradient of {name}"] = each.grad
    misfits = training.misfits | {(*key, "eval"): x for key, x in inference.misfits.items()}
    return {name: each.detach().double().numpy() for name, each in results.items()}, misfits


def check_int8_model(module, shape, *, seed=0, spare_bytes=None, sanitize="", **options):
    """Checks each rounding, a step's loss and gradients, and the held-out loss. With `spare_bytes`,
    all but that much of the weights and activations lies in PSRAM."""
    options = Options(**{"batch": 5, "optimizer": "sgd", "precision": "int8", **options})
    program = compile_model(module, shape, options)
    if spare_bytes is not None:
        with mock.patch.object(plan, "INTERNAL_BYTES", program.plan.scratch_bytes + spare_bytes):
            program = compile_model(module, shape, options)
    data = examples_for(program, shape, np.random.default_rng(seed))
    executable = build(program.source, sanitize)
    logging = {
        "threads": sanitize == "thread",
        "rounding_log_bytes": log_capacity(program, options.batch, training=True),
    }
    batch, board, logs = _run_board(program, executable, *data, **logging)
    (exact, misfits), (single, noise) = (
        _run_pytorch(module, program, *data, batch, logs, dtype)
        for dtype in (torch.float64, torch.float32)
    )
    found = list(differences(board, exact, [single]))
    for key, misfit in misfits.items():
        if not misfit <= 1e-4 + 20 * abs(noise[key] - misfit):
            found.append(f"the rounding of {key} is off by {misfit:.2g}")
    assert not found, "\n".join([*found, str(module)])
    for name, values in _run_board(program, executable, *data, workers=1)[1].items():
        assert np.array_equal(values, board[name]), f"{name} differs with one worker and no log"
    return program
