"""The forward pass. Every gradient comes from autograd."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd import value_and_grad
from autograd.tracer import getval
from threadpoolctl import ThreadpoolController

from hil.learners.text.reference.data import Windows
from hil.learners.text.reference.dropout import NO_DROPOUT, Dropout
from hil.learners.text.reference.tensors import Array, Shape, Tensors

_EPSILON = 1e-5
_SEQUENCES_AT_ONCE = 16  # bounds the memory of a large batch
_BLAS = ThreadpoolController()


class Pass(NamedTuple):
    """The results of a forward pass. Each array is sequences x positions x features."""

    activations: Tensors  # by Shape.activations
    relu_inputs: list[Array]  # by block

    @property
    def logits(self) -> Array:
        return self.activations["logits"]


def forward(weights: Tensors, shape: Shape, inputs: Windows, dropout: Dropout = NO_DROPOUT) -> Pass:
    """Runs in the weights' own precision."""
    with _one_thread():
        return _forward(weights, shape, inputs, dropout)


def loss(weights: Tensors, shape: Shape, windows: Windows, dropout: Dropout = NO_DROPOUT) -> float:
    """The mean cross-entropy in nats."""
    with _one_thread():
        sums = [float(_summed_loss(weights, shape, *part)) for part in _parts(windows, dropout)]
    return sum(sums) / _count(windows)


def loss_and_gradient(
    weights: Tensors, shape: Shape, windows: Windows, dropout: Dropout = NO_DROPOUT
) -> tuple[float, Tensors]:
    # Autograd is much slower with a dict of arrays than with one array.
    flat = np.concatenate([w.ravel() for w in weights.values()])
    spans = list(pairwise(accumulate((w.size for w in weights.values()), initial=0)))

    def unflatten(x: Any) -> Tensors:
        return {
            name: x[start:end].reshape(w.shape) if w.ndim > 1 else x[start:end]
            for (name, w), (start, end) in zip(weights.items(), spans, strict=True)
        }

    differentiate = value_and_grad(lambda x, *part: _summed_loss(unflatten(x), shape, *part))
    total, gradient = 0.0, np.zeros(flat.size)
    with _one_thread():
        for part in _parts(windows, dropout):
            value, share = differentiate(flat, *part)
            total += float(value)
            gradient += share
    return total / _count(windows), unflatten(gradient / _count(windows))


def _forward(weights: Any, shape: Shape, inputs: Windows, dropout: Dropout) -> Pass:
    sites = iter(range(site_count := 1 + 3 * shape.layers))

    def drop(x: Any) -> Any:
        """Applies dropout. Each call uses the mask of the next site."""
        if not dropout.rate:
            return x
        return x * dropout.mask(next(sites), site_count, x.shape).astype(x.dtype)

    x = drop(weights["embedding"][inputs] + weights["position"][: inputs.shape[1]])
    found = Pass({"embed": x}, [])
    for block in shape.blocks:
        w = {n.removeprefix(block): weights[n] for n in shape.tensors if n.startswith(block)}

        h = _layer_norm(x, w["ln1_gain"], w["ln1_bias"])
        q, k, v = (_linear(h, w[name]) for name in ("wq", "wk", "wv"))
        x = x + drop(_linear(_attention(q, k, v, shape.heads, drop), w["wo"]))
        found.activations[f"{block}attention"] = x

        relu_input = _linear(_layer_norm(x, w["ln2_gain"], w["ln2_bias"]), w["w1"]) + w["b1"]
        x = x + drop(_linear(relu_input * (getval(relu_input) > 0), w["w2"]) + w["b2"])
        found.activations[f"{block}ffn"] = x
        found.relu_inputs.append(relu_input)

    h = _layer_norm(x, weights["ln3_gain"], weights["ln3_bias"])
    found.activations["logits"] = _linear(h, weights["embedding"])
    return found


def _attention(q: Any, k: Any, v: Any, heads: int, drop: Callable[[Any], Any]) -> Any:
    count, length, width = q.shape
    q, k, v = (anp.swapaxes(anp.reshape(m, (count, length, heads, -1)), 1, 2) for m in (q, k, v))
    scores = q @ anp.swapaxes(k, 2, 3) / math.sqrt(width // heads)
    future = np.triu(np.full((length, length), -np.inf, dtype=scores.dtype), 1)
    mixed = drop(anp.exp(_log_softmax(scores + future))) @ v
    return anp.reshape(anp.swapaxes(mixed, 1, 2), (count, length, width))


def _summed_loss(weights: Any, shape: Shape, windows: Windows, dropout: Dropout) -> Any:
    log_p = _log_softmax(_forward(weights, shape, windows[:, :-1], dropout).logits)
    is_target = windows[:, 1:, None] == np.arange(log_p.shape[-1])
    return -anp.sum(log_p * is_target)


def _linear(x: Any, matrix: Any) -> Any:
    rows = anp.dot(anp.reshape(x, (-1, x.shape[-1])), matrix.T)
    return anp.reshape(rows, (*x.shape[:-1], -1))


def _layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    centred = x - anp.mean(x, axis=-1, keepdims=True)
    variance = anp.mean(centred * centred, axis=-1, keepdims=True)
    return centred / anp.sqrt(variance + _EPSILON) * gain + bias


def _log_softmax(x: Any) -> Any:
    shifted = x - getval(x).max(axis=-1, keepdims=True)
    return shifted - anp.log(anp.sum(anp.exp(shifted), axis=-1, keepdims=True))


def _parts(windows: Windows, dropout: Dropout) -> list[tuple[Windows, Dropout]]:
    return [
        (windows[first : first + _SEQUENCES_AT_ONCE], dropout.skipping(first))
        for first in range(0, len(windows), _SEQUENCES_AT_ONCE)
    ]


def _count(windows: Windows) -> int:
    return int(windows[:, 1:].size)


@contextmanager
def _one_thread() -> Iterator[None]:
    # BLAS threads spin while they wait, which starves a virtual board on the same cores. And a
    # diverging job is reported by its loss, not by NumPy's warnings.
    with _BLAS.limit(limits=1), np.errstate(all="ignore"):
        yield
