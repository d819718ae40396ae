"""The user's own module as the reference, in float64, under PyTorch's autograd and optimizers."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from hil.model.int8.reference import BoardRounding
from hil.model.program import Program
from hil.oracle.comparison import LOSS, Array
from hil.oracle.expectations import Batch, DivergedError, Key, Model, Noise, StepExpectations
from hil.oracle.reference import Tensors
from hil.protocol.quantized_matrix import QuantizedMatrix
from hil.pytorch.int8 import Roundings, rounding_key
from hil.pytorch.module import as_input, as_tensor
from hil.pytorch.optimizers import MOMENTS, descend
from hil.pytorch.settings import TrainingSettings

_NORMS = ("native_batch_norm", "native_layer_norm", "native_group_norm")
_SUMMING_OPERATORS = frozenset(("addmm", "mm", "bmm", "baddbmm", "convolution", *_NORMS))
# These subtract a mean from the gradient, so some gradients behind them are zero but for rounding.
_CANCELLING_OPERATORS = frozenset(
    (
        *(f"{each}_backward" for each in _NORMS),
        "_softmax_backward_data",
        "_log_softmax_backward_data",
    )
)
# The rounding of these shows where they saturate, as in 1 - tanh(x)^2 or gelu(x) - x.
_SMOOTH_OPERATORS = frozenset(("tanh", "sigmoid", "gelu", "silu", "elu", "softplus"))
_LOSS_ROUNDING_SHARE = 1 / 16  # of a layer's, since a probability takes few operations
_LARGEST_LOSS = 1e30


def moment_name(parameter: str, moment: str) -> str:
    return f"{parameter} ({moment})"


def probe_name(layer: str) -> str:
    return f"layer {layer}"


def probe_means(total: float, magnitudes: float, squares: float, count: float) -> Array:
    """Turns a probe's sums into three figures of the same scale."""
    return np.array([total / count, magnitudes / count, math.sqrt(squares / count)])


class ModuleReference(StepExpectations):
    """Tensors have PyTorch's names and shapes here. It takes the module over."""

    def __init__(self, module: nn.Module, program: Program, settings: TrainingSettings) -> None:
        super().__init__()
        self.module, self.program, self.settings = _in_float64(module), program, settings
        self.calls: list[str] = []  # the modules in the last step, in the order in which they ended
        everything = module.state_dict(keep_vars=True)
        self._tensors = {each.name: everything[each.name] for each in program.parameters}
        # The check sets this before it asks about an int8 model, and the passes set the misfits.
        self.roundings: Roundings | None = None
        self.misfits: dict[Key, Array] = {}
        self._modes = {each: each.training for each in module.modules()}

    def infer(self, weights: Tensors, examples: NDArray[Any]) -> tuple[Array, float]:
        """Returns the outputs in eval mode, and their mean loss."""
        self._load(weights, training=False)
        with (
            self._running([], None),
            self._rounding(len(examples), training=False),
            torch.no_grad(),
        ):
            outputs = self.module(as_input(examples["x"], self.program, torch.float64))
        return outputs.numpy(), self._loss(outputs, examples).item()

    def _differentiate(
        self, weights: Tensors, batch: Batch, step: int, noise: Noise | None
    ) -> dict[Key, Array]:
        assert batch is not None
        self._load(weights, training=True)
        masks = self.program.dropout_masks(self.settings.seed, step, len(batch))
        with (
            self._probing() as values,
            self._running(masks, noise),
            self._rounding(len(batch), training=True),
        ):
            outputs = self.module(as_input(batch["x"], self.program, torch.float64))
            loss = self._loss(outputs, batch, noise)
            if loss.requires_grad:
                torch.autograd.backward(loss)
        if not abs(loss.item()) < _LARGEST_LOSS:
            raise DivergedError
        values["activation", LOSS] = np.array([loss.item()])
        for name, tensor in self._tensors.items():
            if tensor.grad is not None:
                values["gradient", name] = tensor.grad.numpy()
            elif not isinstance(tensor, nn.Parameter):  # a BatchNorm's running statistic
                values["change", name] = tensor.numpy().copy()
        return values | self.misfits

    def _update(self, before: Model, gradients: Tensors, step: int) -> Model:
        s, weights = self.settings, dict(before.weights)
        state: Tensors = {}
        quantized = {each.name for each in self.program.parameters if each.quantized}
        for name, gradient in gradients.items():
            keys = [moment_name(name, moment) for moment in MOMENTS[s.optimizer]]
            leaf = torch.tensor(before.weights[name])
            moments = [torch.tensor(before.state.get(key, np.zeros(leaf.shape))) for key in keys]
            descend(s, step, leaf, torch.tensor(gradient), moments, quantized=name in quantized)
            weights[name] = leaf.numpy()
            state |= {k: x.numpy() for k, x in zip(keys, moments, strict=True) if k in before.state}
        return Model(weights, state) if gradients else before

    def _load(self, weights: Tensors, *, training: bool) -> None:
        for each, mode in self._modes.items():
            each.training = mode and training
        for name, tensor in self._tensors.items():
            tensor.grad = None
            tensor.detach().copy_(torch.tensor(weights[name]))

    def _loss(
        self, outputs: torch.Tensor, batch: NDArray[Any], noise: Noise | None = None
    ) -> torch.Tensor:
        y, smoothing = as_tensor(batch["y"], torch.float64), self.settings.label_smoothing
        if self.settings.loss == "mse":
            return functional.mse_loss(outputs, y)
        if self.settings.loss == "cross_entropy":
            loss = functional.cross_entropy(outputs, y, label_smoothing=smoothing)
        else:
            loss = functional.binary_cross_entropy_with_logits(outputs, y)
        if noise is None:
            return loss
        # A probability near 1 keeps its rounding error, however small the loss and its gradient.
        slopes = torch.tensor(noise(tuple(outputs.shape))) / y.numel()
        error = (slopes * (outputs - outputs.detach())).sum() + noise((1,)).item()
        return loss + _LOSS_ROUNDING_SHARE * error

    @contextlib.contextmanager
    def _running(self, masks: Sequence[NDArray[np.bool_]], noise: Noise | None) -> Iterator[None]:
        """Every pass of the module runs inside this, with none of PyTorch's fused kernels."""
        was_fast, usual = torch.backends.mha.get_fastpath_enabled(), torch.get_default_dtype()
        torch.backends.mha.set_fastpath_enabled(False)
        torch.set_default_dtype(torch.float64)
        try:
            with sdpa_kernel(SDPBackend.MATH), _AsOnTheBoard(masks, noise):
                yield
        finally:
            torch.set_default_dtype(usual)
            torch.backends.mha.set_fastpath_enabled(was_fast)

    @contextlib.contextmanager
    def _rounding(self, examples: int, *, training: bool) -> Iterator[None]:
        """Has the int8 layers round as the board did or, if that is not known, to nearest."""
        if not (quantized := [each for each in self.program.parameters if each.quantized]):
            yield
            return
        known = self.roundings or Roundings({
            p.name: QuantizedMatrix.of(p.to_board(self._tensors[p.name].detach()), frozen=p.frozen)
            for p in quantized
        })  # fmt: skip
        with BoardRounding(
            self.program, self._tensors, known.weights, known.log, examples, training=training
        ) as mode:
            yield
        self.misfits = {rounding_key(*key): np.array([x]) for key, x in mode.misfits.items()}

    @contextlib.contextmanager
    def _probing(self) -> Iterator[dict[Key, Array]]:
        """Takes the sums of each layer's last output that the firmware's probes take."""
        values: dict[Key, Array] = {}
        fused_relu = dict(self.program.probes)
        self.calls = []

        def note(name: str, output: Any) -> None:
            self.calls.append(name)
            output = output[0] if isinstance(output, tuple) else output
            if name in fused_relu and isinstance(output, torch.Tensor):
                x = output.detach().numpy()
                x = np.maximum(x, 0) if fused_relu[name] else x
                if np.isfinite(x).all():
                    means = probe_means(x.sum(), np.abs(x).sum(), (x * x).sum(), x.size)
                    values["activation", probe_name(name)] = means

        with contextlib.ExitStack() as hooks:
            for name, each in self.module.named_modules():
                hook = each.register_forward_hook(lambda _, __, y, name=name: note(name, y))
                hooks.enter_context(hook)
            yield values


class _AsOnTheBoard(TorchDispatchMode):
    """Gives dropout the board's masks and, with `noise`, gives each sum a float32's rounding error.
    That moves whatever lies within rounding of a ReLU's kink or of a tie to the other side."""

    def __init__(self, masks: Sequence[NDArray[np.bool_]], noise: Noise | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._masks, self._noise = iter(masks), noise

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is compiled here.

    def __torch_dispatch__(
        self, operator: Any, _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = operator.__name__.partition(".")[0], dict(kwargs or {})
        if name == "bernoulli_":
            return args[0].copy_(torch.tensor(next(self._masks).copy()).reshape(args[0].shape))
        if operator is torch.ops.aten.squeeze.default:  # A batch of one must keep its first axis.
            return args[0].squeeze(tuple(range(1, args[0].dim())))
        if kwargs.get("dtype") is torch.float32:  # as from a `.float()` in forward()
            kwargs["dtype"] = torch.float64
        if self._noise and name in _CANCELLING_OPERATORS:  # They magnify the rounding of a mean.
            args = [
                x * (1 + self._errors_like(x)) if isinstance(x, torch.Tensor) else x for x in args
            ]
        result = operator(*args, **kwargs)
        if self._noise and name.removesuffix("_backward").removesuffix("_") in _SMOOTH_OPERATORS:
            result *= 1 + self._errors_like(result)
        first = result[0] if isinstance(result, tuple) else result
        if self._noise and name in _SUMMING_OPERATORS:
            first += self._errors_like(first) * first.nan_to_num(0, 0, 0).square().mean().sqrt()
        if self._noise and name in _CANCELLING_OPERATORS and first is not None:
            # The error is as large as the terms, which random signs keep from cancelling.
            terms = operator(args[0] * self._errors_like(args[0]).sign(), *args[1:], **kwargs)
            first += self._errors_like(first) * (terms[0] if isinstance(terms, tuple) else terms)
        return result

    def _errors_like(self, tensor: torch.Tensor) -> torch.Tensor:
        assert self._noise
        return torch.tensor(self._noise(tuple(tensor.shape)))


def _in_float64(module: nn.Module) -> nn.Module:
    for each in module.double().modules():
        for name, value in vars(each).items():  # `double` leaves a plain attribute as it is
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                vars(each)[name] = value.double()
    return module
