"""Each module here holds the rules for the C file of the same name in nn/model, or rules that
build on those. Importing this package registers them."""

from hil.model.layers import (
    activation,
    arithmetic,
    batched_matmul,
    convolution,
    dropout,
    embedding,
    linear,
    masks,
    normalization,
    pooling,
    softmax,
    strided,
    upsampling,
)

__all__ = [
    "activation",
    "arithmetic",
    "batched_matmul",
    "convolution",
    "dropout",
    "embedding",
    "linear",
    "masks",
    "normalization",
    "pooling",
    "softmax",
    "strided",
    "upsampling",
]
