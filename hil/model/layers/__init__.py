"""Each module here holds the rules for the C file of the same name in nn/model. Importing this
package registers them."""

from hil.model.layers import (
    activation,
    arithmetic,
    batched_matmul,
    convolution,
    dropout,
    embedding,
    linear,
    normalization,
    pooling,
    softmax,
    strided,
)

__all__ = [
    "activation",
    "arithmetic",
    "batched_matmul",
    "convolution",
    "dropout",
    "embedding",
    "linear",
    "normalization",
    "pooling",
    "softmax",
    "strided",
]
