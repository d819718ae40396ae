"""Orders a graph's C calls: the forward pass and, for training, the backward pass."""

from collections import Counter
from dataclasses import dataclass, replace

from hil.model.graph import Call, Gradients, Graph, Layer
from hil.model.layers.activation import Activation
from hil.model.layers.linear import WeightedLayer
from hil.model.layers.normalization import BatchNorm
from hil.model.tensors import Buffer, Parameter, Storage


@dataclass(frozen=True)
class Step:
    layer: Layer  # the layer whose time this is
    call: Call


@dataclass(frozen=True)
class Schedule:
    layers: list[Layer]
    input: Buffer
    output: Buffer
    output_gradient: Buffer
    forward: list[Step]
    backward: list[Step]

    @property
    def calls(self) -> list[Call]:
        """Returns all that uses an activation, in order, including the library's own work."""
        loss_buffers = (self.output_gradient, self.output)
        return [
            Call("fetching the examples", (self.input,)),
            *(step.call for step in self.forward),
            Call("the loss", loss_buffers, in_place=loss_buffers),
            *(step.call for step in self.backward),
        ]


def needed_layers(graph: Graph, output: Buffer) -> list[Layer]:
    """Returns the layers on which the output depends, with each ReLU fused where it can be."""
    needed: set[Storage] = {output}
    layers: list[Layer] = []
    for layer in reversed(graph.layers):
        if layer.output in needed or layer.needs_whole_batch:  # which updates running statistics
            needed.update(layer.inputs)
            layers.insert(0, layer)
    readers = Counter([output, *(each for layer in layers for each in layer.inputs)])
    writers = {layer.output: layer for layer in layers}
    for relu in layers:
        if isinstance(relu, Activation) and relu.fields["kind"] == "NN_RELU":
            before = writers.get(relu.input)
            fuses = isinstance(before, WeightedLayer | BatchNorm) and readers[relu.input] == 1
            if before and fuses and before.stops_gradient == relu.stops_gradient:
                before.fields["relu"], before.output = True, relu.output
                relu.is_fused, relu.inputs = True, [relu.output]
                relu.is_fused_backward = before.needs_whole_batch
                relu.output.name = f"out_{before.name}"
    return layers


def reached_by_gradient(layers: list[Layer], output: Buffer) -> set[Parameter]:
    reached: set[Storage] = {output}
    for layer in reversed(layers):
        if layer.output in reached and not layer.stops_gradient:
            reached.update(layer.inputs, layer.parameters)
    return {each for each in reached if isinstance(each, Parameter)}


def schedule(layers: list[Layer], source: Buffer, output: Buffer, *, training: bool) -> Schedule:
    forward = [Step(layer, call) for layer in layers for call in layer.forward()]
    for layer in layers if training else ():
        learns = any(each.needs_gradient for each in (*layer.inputs, *layer.parameters))
        layer.output.needs_gradient |= learns and not layer.stops_gradient
    gradients = Gradients()
    output_gradient = gradients.to_replace(output) or output
    backward = []
    for layer in reversed(layers):
        if layer.output in gradients.written and not layer.stops_gradient:
            calls = [*layer.backward(gradients.written[layer.output], gradients), *gradients.sums]
            backward += [Step(layer, call) for call in calls]
            gradients.sums.clear()
    for layer in layers:
        backward = _recomputing(layer, backward)
    return Schedule(layers, source, output, output_gradient, forward, backward)


def _recomputing(layer: Layer, backward: list[Step]) -> list[Step]:
    """Has the backward pass compute the layer's output again, if the layer prefers that."""
    again = Buffer(f"{layer.output.name}_again", layer.output.size)
    uses = [number for number, step in enumerate(backward) if layer.output in step.call.buffers]
    if not uses or not (recompute := layer.recompute(again)):
        return backward
    changed = list(backward)
    for number in uses:
        step = backward[number]
        arguments = [again if each is layer.output else each for each in step.call.arguments]
        changed[number] = replace(step, call=replace(step.call, arguments=arguments))
    changed.insert(uses[0], Step(layer, recompute))
    return changed
