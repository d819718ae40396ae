"""Compares a generated model on the host with the module that it came from."""

from unittest import mock

import numpy as np
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from hil.model import plan
from hil.model.capture import copy_of
from hil.model.program import Options, compile_model

from .driver import Driver, build

LOSSES = {
    "cross_entropy": functional.cross_entropy,
    "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
    "mse": functional.mse_loss,
}
EXAMPLES, HELDOUT = 12, 3


class BoardsMasks(TorchDispatchMode):
    """Gives each dropout the board's mask, in place of a random one."""

    def __init__(self, masks):
        super().__init__()
        self.masks = iter(masks)

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        if operator.__name__.startswith("bernoulli_"):
            return args[0].copy_(torch.tensor(next(self.masks)).reshape(args[0].shape))
        return operator(*args, **(kwargs or {}))


def examples_for(program, shape, rng):
    outputs = program.output_shape
    is_id = np.isfinite(program.id_limits)
    if program.options.ids or is_id.any():
        inputs = rng.integers(np.where(is_id, program.id_limits, 9), size=(EXAMPLES, *shape))
        inputs = inputs if program.takes_ids else inputs.astype("f4")
    else:
        inputs = rng.normal(size=(EXAMPLES, *shape)).astype("f4")
    if program.options.loss == "cross_entropy":
        return inputs, rng.integers(outputs[0], size=(EXAMPLES, *outputs[1:]))
    return inputs, rng.random((EXAMPLES, *outputs)).astype("f4")


def weights_for_board(program):
    return {each.wire_name: each.to_board(each.initial) for each in program.parameters}


def _run_board(program, executable, inputs, targets, **settings):
    options = program.options
    settings |= {"batch": options.batch, "loss": options.loss, "optimizer": "sgd", "lr": 0}
    with Driver(executable, inputs, targets, heldout=HELDOUT, **settings) as board:
        board.write(weights_for_board(program))
        board.step()  # This leaves stale values in every buffer.
        board.write(weights_for_board(program))
        batch = board.next_batch()
        results = {"loss": board.step()}
        gradients, weights = board.gradients(), board.weights()
        for each in program.parameters:
            results[each.name] = each.from_board(weights[each.wire_name])
            if not each.frozen:
                results[f"gradient of {each.name}"] = each.from_board(gradients[each.wire_name])
        results["held-out loss"] = board.evaluate()["loss"]
        results["outputs"] = program.output_from_board([board.predict(0), board.predict(1)])
    return batch, results


def _run_pytorch(module, program, inputs, targets, batch, dtype):
    module, loss_of = copy_of(module).to(dtype), LOSSES[program.options.loss]
    x, y = (torch.tensor(each) for each in (inputs, targets))
    x, y = (each.to(dtype) if each.is_floating_point() else each for each in (x, y))
    x = x.long() if program.options.ids else x
    with sdpa_kernel(SDPBackend.MATH), BoardsMasks(program.dropout_masks(1, 1, len(batch))):
        loss = loss_of(module(x[batch]), y[batch])
    if loss.requires_grad:
        loss.backward()
    results = {"loss": loss, **module.state_dict()}
    for name, each in module.named_parameters():
        if each.grad is not None:
            results[f"gradient of {name}"] = each.grad
    module.eval()
    results["held-out loss"] = loss_of(module(x[-HELDOUT:]), y[-HELDOUT:])
    results["outputs"] = module(x[:2])
    return {name: each.detach().double().numpy() for name, each in results.items()}


def differences(board, exact, singles):
    """The board may err by a few times as much as PyTorch itself does in float32. One such run can
    be lucky, so `singles` has several, whose inputs differ in their last bit or two."""
    gradients = [name for name in exact if name.startswith("gradient")]
    largest_gradient = max((abs(exact[name]).max() for name in gradients), default=0)
    for name in dict.fromkeys([*board, *gradients]):
        expected = exact.get(name, np.zeros(1))
        size = abs(expected).max() + (name in gradients) * largest_gradient / 10
        rounding = max(abs(each.get(name, 0) - expected).max() for each in singles)
        allowed = 2e-5 * size + 20 * rounding + 1e-12
        error = abs(board.get(name, 0) - expected).max()
        if not error <= allowed:
            yield f"{name} is off by {error:.2g}, and may be by {allowed:.2g}"


def check_model(module, shape, *, seed=0, spare_bytes=None, sanitize="", **options):
    """Checks a step's loss, gradients and running statistics, and the outputs in eval mode. With
    `spare_bytes`, all but that much of the weights and activations lies in PSRAM."""
    options = Options(**{"batch": 5, "optimizer": "sgd", **options})
    program = compile_model(module, shape, options)
    if spare_bytes is not None:
        with mock.patch.object(plan, "INTERNAL_BYTES", program.plan.scratch_bytes + spare_bytes):
            program = compile_model(module, shape, options)
    inputs, targets = examples_for(program, shape, np.random.default_rng(seed))
    executable = build(program.source, sanitize)
    threads = sanitize == "thread"
    batch, board = _run_board(program, executable, inputs, targets, threads=threads)
    exact = _run_pytorch(module, program, inputs, targets, batch, torch.float64)
    has_ids = np.isfinite(program.id_limits).any() or options.ids
    singles = [
        _run_pytorch(module, program, inputs * (1 + nudge), targets, batch, torch.float32)
        for nudge in ([0] if has_ids else [0, 2**-23, -(2**-23)])
    ]
    assert not (found := list(differences(board, exact, singles))), "\n".join([*found, str(module)])
    for name, values in _run_board(program, executable, inputs, targets, workers=1)[1].items():
        assert np.array_equal(values, board[name]), f"{name} differs with one worker"
    return program
