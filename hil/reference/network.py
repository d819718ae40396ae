"""The forward pass. Every gradient comes from autograd."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd import value_and_grad
from autograd.tracer import getval
from threadpoolctl import ThreadpoolController

from hil.reference.data import Windows
from hil.reference.tensors import Array, Tensors

ACTIVATIONS = ("embed", "attention", "ffn", "logits")

_EPSILON = 1e-5
_SEQUENCES_AT_ONCE = 16  # bounds the memory of a large batch
_BLAS = ThreadpoolController()


class Pass(NamedTuple):
    """Each is sequences x positions x features."""

    embed: Array
    attention: Array
    ffn: Array
    logits: Array
    relu_input: Array


def forward(weights: Tensors, inputs: Windows) -> Pass:
    """Runs in the weights' own precision."""
    with _one_thread():
        return _forward(weights, inputs)


def loss(weights: Tensors, windows: Windows) -> float:
    """The mean cross-entropy in nats."""
    with _one_thread():
        return sum(float(_summed_loss(weights, part)) for part in _parts(windows)) / _count(windows)


def loss_and_gradient(weights: Tensors, windows: Windows) -> tuple[float, Tensors]:
    total, gradient = 0.0, {name: np.zeros(w.shape) for name, w in weights.items()}
    with _one_thread():
        for part in _parts(windows):
            value, share = value_and_grad(_summed_loss)(weights, part)
            total += float(value)
            for name in gradient:
                gradient[name] += share[name]
    count = _count(windows)
    return total / count, {name: g / count for name, g in gradient.items()}


def _forward(w: Any, inputs: Windows) -> Pass:
    length, width = inputs.shape[1], w["wq"].shape[0]
    embed = w["embedding"][inputs] + w["position"][:length]

    h = _layer_norm(embed, w["ln1_gain"], w["ln1_bias"])
    q, k, v = (_linear(h, w[name]) for name in ("wq", "wk", "wv"))
    scores = q @ anp.swapaxes(k, 1, 2) / math.sqrt(width)
    future = np.triu(np.full((length, length), -np.inf, dtype=scores.dtype), 1)
    attention = embed + _linear(anp.exp(_log_softmax(scores + future)) @ v, w["wo"])

    relu_input = _linear(_layer_norm(attention, w["ln2_gain"], w["ln2_bias"]), w["w1"]) + w["b1"]
    ffn = attention + _linear(relu_input * (getval(relu_input) > 0), w["w2"]) + w["b2"]

    logits = _linear(_layer_norm(ffn, w["ln3_gain"], w["ln3_bias"]), w["embedding"])
    return Pass(embed, attention, ffn, logits, relu_input)


def _summed_loss(weights: Any, windows: Windows) -> Any:
    log_p = _log_softmax(_forward(weights, windows[:, :-1]).logits)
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


def _parts(windows: Windows) -> list[Windows]:
    return [windows[i : i + _SEQUENCES_AT_ONCE] for i in range(0, len(windows), _SEQUENCES_AT_ONCE)]


def _count(windows: Windows) -> int:
    return int(windows[:, 1:].size)


@contextmanager
def _one_thread() -> Iterator[None]:
    # BLAS threads spin while they wait, which starves a virtual board on the same cores. And a
    # diverging job is reported by its loss, not by NumPy's warnings.
    with _BLAS.limit(limits=1), np.errstate(all="ignore"):
        yield
