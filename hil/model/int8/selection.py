"""Chooses the layers that compute in int8, and bounds the scratch space that they need."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hil.model.graph import Layer
from hil.model.layers.convolution import Convolution
from hil.model.layers.linear import WeightedLayer
from hil.model.layers.normalization import BatchNorm
from hil.model.tensors import Buffer, Parameter
from hil.protocol.quantized_matrix import LANES, padded

USUAL_SCRATCH_BYTES, MOST_SCRATCH_BYTES = 28 << 10, 72 << 10
# These follow nn/model/quantized_layers.c and quantized_gradient.c.
_MOST_IMAGES, _MOST_COLUMNS = 256, 256
_ROW_BYTES = 6 * 4 * 128  # for a tile's scales and biases, and each worker's results
_GRADIENT_BYTES = 3072 + 2048  # for copies of what lies in PSRAM
_POINT = {"in": 1, "out": 1, "kernel": 1, "stride": 1, "padding": 0, "dilation": 1}


@dataclass(frozen=True)
class Geometry:
    """A linear layer counts as a convolution of one pixel, with an image for each row."""

    images: int  # in one example
    height: dict[str, int]
    width: dict[str, int]
    in_channels: int
    out_channels: int
    groups: int

    @staticmethod
    def of(layer: WeightedLayer) -> "Geometry":
        fields = layer.fields
        if "rows" in fields:
            features = fields["in_features"], fields["out_features"]
            return Geometry(fields["rows"], _POINT, _POINT, *features, 1)
        height, width = fields["height"], fields["width"]
        if height["in"] == height["out"] == height["kernel"] == 1:  # The C turns such an image.
            height, width = width, height
        channels = fields["in_channels"], fields["out_channels"]
        return Geometry(1, height, width, *channels, fields["groups"])

    def pixels(self, side: str) -> int:
        """Returns an image's pixels on the side "in" or "out"."""
        return self.height[side] * self.width[side]

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.in_channels > 1

    def _patch_bytes(self, channels: int) -> int:
        return padded(self.height["kernel"] * self.width["kernel"] * channels // self.groups)

    @property
    def _reach(self) -> int:
        return (self.height["kernel"] - 1) * self.height["dilation"] + 1

    def product_bytes(self, side: str) -> int:
        """Returns the least scratch space for the product whose source is on this side."""
        channels = self.in_channels if side == "in" else self.out_channels
        band = min(self._reach, self.height[side]) * self.width[side] * channels
        factors = 3 * padded(4 * channels) * (side == "out")
        fixed = 8 * _MOST_IMAGES + _ROW_BYTES + factors
        return fixed + 6 * self._patch_bytes(channels) + padded(band) + LANES

    def gradient_bytes(self, block: int) -> int:
        """Returns enough scratch space for the weight's gradient, in blocks of so many
        positions."""
        height = self.height
        lines = self._reach
        if further := math.ceil((block - 1) / self.width["out"]):
            to_next_image = height["in"] - (height["out"] - 1) * height["stride"]
            lines += further * max(height["stride"], to_next_image) + 2 * height["padding"]
        lines = min(lines, height["in"] * (1 + math.ceil((block - 1) / self.pixels("out"))))
        columns = min(self._patch_bytes(self.in_channels), _MOST_COLUMNS)
        fixed = 8 * _MOST_IMAGES + _GRADIENT_BYTES + 16 * columns + LANES * (columns + 14)
        return fixed + padded(lines * self.width["in"] * self.in_channels) + LANES


def _scratch_bytes(layer: WeightedLayer, *, learns: bool, passes_gradient: bool) -> int:
    """Returns what the layer must have or, within the limit, what makes it quick."""
    geometry = Geometry.of(layer)
    least, quick = [geometry.product_bytes("in")], []
    if passes_gradient:
        least.append(geometry.product_bytes("out"))
    if learns and not layer.fields["weight"].frozen:
        least.append(geometry.gradient_bytes(1))
        quick.append(geometry.gradient_bytes(LANES))
    quick.append(3 * max(least) // 2)
    return max(USUAL_SCRATCH_BYTES, *least, min(max(quick), MOST_SCRATCH_BYTES))


def quantize(training: Sequence[Layer], inference: Sequence[Layer]) -> None:
    """Marks each weight that only linear and convolution layers use, and only as their weight.
    The others stay float32, as do those of depthwise layers and of layers with very long rows."""
    scratch: dict[WeightedLayer, int] = {}
    unsuited: set[Parameter] = set()
    for layers in (training, inference):
        learns, after_learning = layers is training, False
        for layer in layers:
            others = layer.parameters
            if isinstance(layer, WeightedLayer) and layer.board_rows is not None:
                size = _scratch_bytes(layer, learns=learns, passes_gradient=after_learning)
                scratch[layer] = size
                weight, geometry = layer.fields["weight"], Geometry.of(layer)
                is_whole = not weight.is_constant and len(weight.layout) == geometry.out_channels
                if is_whole and size <= MOST_SCRATCH_BYTES and not geometry.is_depthwise:
                    others.remove(weight)
            unsuited.update(others)
            after_learning |= learns and not all(each.frozen for each in layer.parameters)
    for layer, size in scratch.items():
        if layer.fields["weight"] not in unsuited:
            layer.fields["weight"].quantized, layer.quantized_scratch_bytes = True, size


def fold_batch_norms(layers: Sequence[Layer], output: Buffer, *, training: bool) -> None:
    """Folds each BatchNorm that does not learn into the convolution before it, as far as the
    first layer that needs a gradient."""
    readers = Counter([output, *(each for layer in layers for each in layer.inputs)])
    writers = {layer.output: layer for layer in layers if isinstance(layer, Convolution)}
    for norm in layers:
        if training and not all(each.frozen for each in norm.parameters):
            return
        if not isinstance(norm, BatchNorm) or norm.fields["learns"] or readers[norm.input] > 1:
            continue
        before = writers.get(norm.input)
        if not before or before.fields.get("relu"):
            continue
        if before.fields["out_channels"] == norm.fields["features"]:
            before.folded, before.output = norm, norm.output
            norm.is_folded, norm.inputs = True, [norm.output]


def log_bytes(layer: WeightedLayer, examples: int, scratch_bytes: int, *, learns: bool) -> int:
    """Returns a bound on what one pass of a quantized layer adds to the rounding log."""
    geometry = Geometry.of(layer)
    images, entry_bytes = examples * geometry.images, 16
    parts = math.ceil(images / _MOST_IMAGES)

    def of_source(side: str, channels: int) -> int:
        return parts * entry_bytes + images * (4 + geometry.pixels(side) * math.ceil(channels / 8))

    total = of_source("in", geometry.in_channels)
    if layer.input.needs_gradient:
        total += of_source("out", geometry.out_channels)
    if learns and not layer.fields["weight"].frozen:
        block = LANES if geometry.gradient_bytes(LANES) <= scratch_bytes else 1
        blocks = images * geometry.pixels("out") // block + parts
        total += blocks * (entry_bytes + 6 * geometry.out_channels)
    return total
