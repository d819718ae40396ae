"""Runs a user's own module with the roundings that a board made.

A reference that rounded by itself would soon part from the board, because a float's last bit can
flip one rounding, and that flips many more in the next layer. So this one takes each scale and each
integer's lowest bit from the board's log, and measures how far the result is from a correct
rounding of its own value. It is then as smooth as a float model, and as tightly compared."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from hil.model.int8.log import Entry, LayerLog, quantized_steps, read_log
from hil.model.int8.storage import to_bfloat16
from hil.model.layers.linear import WeightedLayer
from hil.model.program import Program
from hil.model.tensors import TRACED_EXAMPLES, Parameter
from hil.protocol.quantized_matrix import LEAST_PEAK, QuantizedMatrix, scale_of_peak

INPUT, OUTPUT_GRADIENT = "input", "output gradient"
# A gradient that is small because its terms cancel keeps their rounding error. So it counts as at
# least this share of the largest that any quantized layer gets.
_SHARE_OF_OTHERS = 0.01
_LINEAR = functional.linear


@dataclass(frozen=True)
class _Error:
    """How far a group of integers is from a correct rounding, in the operand's own units."""

    layer: str
    operand: str
    distance: float
    size: float


class BoardRounding(TorchFunctionMode):
    """Under this mode, the module's quantized layers compute as the board's do. A backward pass
    may follow outside it.

    `tensors` are the module's parameters, and `stored` those that the board has quantized, by name.
    Without a `log`, values are rounded to nearest, and there can be no backward pass."""

    def __init__(
        self,
        program: Program,
        tensors: Mapping[str, Tensor],
        stored: Mapping[str, QuantizedMatrix],
        log: ArrayLike | None,
        examples: int,
        *,
        training: bool,
    ) -> None:
        super().__init__()
        self._examples = examples
        self._logs = {} if log is None else read_log(program, log, examples, training=training)
        self._errors: list[_Error] = []
        self._layers = defaultdict[int, list[WeightedLayer]](list)  # by their weight's address
        self._weights: dict[Parameter, _Weight] = {}
        for layer in quantized_steps((program.training if training else program.inference).forward):
            parameter = layer.fields["weight"]
            tensor = tensors[parameter.name]
            self._layers[tensor.data_ptr()].append(layer)
            if parameter not in self._weights:
                self._weights[parameter] = _Weight(
                    parameter, stored[parameter.name], tensor.detach()
                )
            log_of_layer = self._logs.get(layer, LayerLog())
            self._weights[parameter].blocks += len(log_of_layer.blocks)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.multi_head_attention_forward:  # A mode does not reach into it.
            with mock.patch.object(
                functional, "linear", lambda *given: self.__torch_function__(_LINEAR, types, given)
            ):
                return function(*args, **kwargs)
        if function in (_LINEAR, functional.conv1d, functional.conv2d):
            names = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
            given = dict(zip(names, args, strict=False)) | kwargs
            if layers := self._layers.get(given["weight"].data_ptr()):
                run = self._linear if function is _LINEAR else self._convolution
                return run(layers.pop(0), given)
        return function(*args, **kwargs)

    @property
    def misfits(self) -> dict[tuple[str, str], float]:
        """Returns, for each layer and operand, how far the board's integers are from a correct
        rounding, as a share of the operand's largest value."""
        others = max((e.size for e in self._errors if e.operand == OUTPUT_GRADIENT), default=0)
        shares = defaultdict(list)
        for each in self._errors:
            least = _SHARE_OF_OTHERS * others if each.operand == OUTPUT_GRADIENT else 0
            shares[each.layer, each.operand].append(each.distance / max(each.size, least, 1e-20))
        return {key: float(np.max(each)) for key, each in shares.items()}

    def _linear(self, layer: WeightedLayer, given: dict[str, Any]) -> Tensor:
        x = given["input"]
        rows = self._board_rows(layer)
        images = x.reshape(-1, x.shape[-1], 1, 1)[rows.argsort()]
        y = self._product(layer, images, given, {}, groups=1)[rows]
        return y.reshape(*x.shape[:-1], -1)

    def _convolution(self, layer: WeightedLayer, given: dict[str, Any]) -> Tensor:
        x, windows = given["input"], (layer.fields["height"], layer.fields["width"])
        axes = given["weight"].ndim - 2

        def sizes(name: str, default: int) -> list[int]:
            return [*[default] * (2 - axes), *np.resize(given.get(name, default), axes).tolist()]

        moves = {"stride": sizes("stride", 1), "dilation": sizes("dilation", 1)}
        if given.get("padding") == "same":  # PyTorch puts an odd zero after the input.
            kernel = [1] * (2 - axes) + list(given["weight"].shape[2:])
            totals = [step * (k - 1) for step, k in zip(moves["dilation"], kernel, strict=True)]
            x = functional.pad(x, (0, totals[1] % 2, 0, totals[0] % 2))
            moves["padding"] = [total // 2 for total in totals]
        elif given.get("padding") != "valid":
            moves["padding"] = sizes("padding", 0)
        rows = self._board_rows(layer)
        images = x[rows.argsort()]
        if axes == 1:  # The signals that one example gives are the lines of one image.
            images = images.unflatten(0, (self._examples, windows[0]["in"])).transpose(1, 2)
        y = self._product(layer, images, given, moves, given.get("groups", 1))
        return (y.transpose(1, 2).flatten(0, 1) if axes == 1 else y)[rows]

    def _board_rows(self, layer: WeightedLayer) -> Tensor:
        """Returns the board's number for each of PyTorch's rows or images. The capture saw their
        order for another batch size, as (outer axes, examples, inner axes)."""
        assert layer.board_rows is not None
        count = len(layer.board_rows) // TRACED_EXAMPLES
        inner = int(np.argmax(layer.board_rows // count != layer.board_rows[0] // count))
        within = layer.board_rows.reshape(-1, TRACED_EXAMPLES, inner)[:, :1] % count
        return torch.tensor(within + count * np.arange(self._examples)[:, None]).flatten()

    def _product(
        self,
        layer: WeightedLayer,
        images: Tensor,
        given: dict[str, Any],
        moves: dict[str, Any],
        groups: int,
    ) -> Tensor:
        weight, log = self._weights[layer.fields["weight"]], self._logs.get(layer, LayerLog())
        product = _Product(layer.name, weight, log, moves, groups, self._errors)
        y: Tensor = _Differentiable.apply(images, given["weight"], product)  # type: ignore[no-untyped-call]
        return y if given.get("bias") is None else y + given["bias"].reshape(-1, 1, 1)


class _Weight:
    """A parameter's int8 values as (outputs, inputs, height, width), and its gradient's terms."""

    def __init__(self, parameter: Parameter, stored: QuantizedMatrix, tensor: Tensor) -> None:
        self.shape = tensor.shape
        shape = (*tensor.shape[:2], *[1] * (4 - tensor.ndim), *tensor.shape[2:])
        self.integers = torch.tensor(parameter.from_board(stored.high)).to(tensor).reshape(shape)
        # A perturbation of the module's weights moves the scales, as float rounding would.
        peaks = [
            each.flatten(1).abs().amax(1).clamp(min=LEAST_PEAK).double()
            for each in (tensor, torch.tensor(stored.values))
        ]
        scales = torch.tensor(stored.scales[:, 0]) * peaks[0] / peaks[1]
        self.scales = scales.to(tensor).reshape(-1, 1, 1)
        # A linear layer's features may lie in another order on the board.
        assert parameter.layout is not None
        self.channels = torch.tensor(parameter.layout[0]) if tensor.ndim == 2 else slice(None)
        self.blocks = 0
        self.terms: dict[int, np.ndarray[Any, Any]] = {}

    def gradient(self) -> Tensor | None:
        """Returns the sum of the terms, once all the layers that share the weight have run."""
        if not self.blocks or len(self.terms) < self.blocks:
            return None
        total = np.zeros((), np.float32)
        for number, term in sorted(self.terms.items()):
            total = to_bfloat16(total + term, number)
        return torch.tensor(total).to(self.integers).reshape(self.shape)


@dataclass
class _Product:
    """One layer's three matmuls, on images of (channels, height, width)."""

    name: str
    weight: _Weight
    log: LayerLog
    moves: dict[str, Any]
    groups: int
    errors: list[_Error]

    def forward(self, x: Tensor) -> Tensor:
        self.x, self.x_scales = self._images(x, self.log.inputs, INPUT, 1, self.weight.channels)
        sums = functional.conv2d(self.x, self.weight.integers, groups=self.groups, **self.moves)
        return sums * self.weight.scales * self.x_scales

    def input_gradient(self, d_out: Tensor) -> Tensor | None:
        if not (entries := self.log.output_gradients):
            return None
        d, scales = self._images(d_out, entries, OUTPUT_GRADIENT, self.weight.scales, slice(None))
        sums: Tensor = torch.nn.grad.conv2d_input(  # type: ignore[attr-defined]
            self.x.shape, self.weight.integers, d, groups=self.groups, **self.moves
        )
        return sums * scales

    def weight_gradient(self, d_out: Tensor) -> Tensor | None:
        if not self.log.blocks:
            return None
        patches = functional.unfold(self.x, self.weight.integers.shape[2:], **self.moves)
        patches = torch.unflatten(patches.transpose(1, 2).flatten(0, 1), 1, (self.groups, -1))
        channels = (d_out * self.x_scales).transpose(0, 1).flatten(1)
        first, size = 0, float(d_out.abs().max())
        for number, entry in self.log.blocks.items():
            block = slice(first, first := first + entry.odd.shape[1])
            d, scales, distance = _rounded(channels[:, block], entry)
            distance /= float(self.x_scales.max())
            self.errors.append(_Error(self.name, OUTPUT_GRADIENT, distance, size))
            grouped = torch.unflatten(d, 0, (self.groups, -1))
            sums = torch.einsum("gop,pgk->gok", grouped.double(), patches[block].double())
            self.weight.terms[number] = (sums.flatten(0, 1).float() * scales.float()).numpy()
        return self.weight.gradient()

    def _images(
        self,
        values: Tensor,
        entries: list[Entry],
        operand: str,
        factors: Tensor | int,
        channels: Tensor | slice,
    ) -> tuple[Tensor, Tensor]:
        """Quantizes values times factors, and returns the integers and each image's scale."""
        ordered = (values * factors)[:, channels].movedim(1, -1)
        entry = None
        if entries:
            entry = Entry(
                np.hstack([e.peaks for e in entries]), np.vstack([e.odd for e in entries])
            )
        rounded, scales, distance = _rounded(ordered.flatten(1), entry)
        distance /= float(torch.as_tensor(factors).max())
        self.errors.append(_Error(self.name, operand, distance, float(values.abs().max())))
        integers = torch.empty_like(values)
        integers[:, channels] = rounded.reshape(ordered.shape).movedim(-1, 1)
        return integers, scales.reshape(-1, 1, 1, 1)


def _rounded(groups: Tensor, entry: Entry | None) -> tuple[Tensor, Tensor, float]:
    """Quantizes each row. Returns the integers, the scales, and the largest distance by which the
    board's peaks or integers miss those of a correct rounding."""
    own = groups.abs().amax(1, keepdim=True).clamp(min=LEAST_PEAK)
    if entry is None:
        return (groups * (127 / own)).round(), own / 127, 0.0
    logged = torch.tensor(entry.peaks[:, None]).to(groups)
    peaks = logged.where(logged.isfinite(), own)  # A board's NaN is not taken for divergence.
    odd, exact = torch.tensor(entry.odd).to(groups), groups * (127 / peaks)
    integers = 2 * ((exact.clamp(-127, 127) - odd) / 2).round() + odd
    beyond = ((integers - exact).abs() - 0.5).amax(1, keepdim=True) * peaks / 127
    distance = torch.maximum(beyond, (logged - own).abs()).max()
    return integers, torch.tensor(scale_of_peak(peaks.numpy())).to(groups), float(distance)


class _Differentiable(torch.autograd.Function):
    """The sums are exact, so they are kept from a caller that adds rounding noise to sums."""

    @staticmethod
    def forward(context: Any, images: Tensor, _weight: Tensor, product: _Product) -> Tensor:
        context.product = product
        with _disable_current_modes():
            return product.forward(images)

    @staticmethod
    def backward(context: Any, *d_out: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        product = context.product
        with _disable_current_modes():
            return product.input_gradient(*d_out), product.weight_gradient(*d_out), None
