"""Models with random weights, for checks that need no download. Their text is noise."""

import itertools
import string

import numpy as np

from hil.learners.llama.model import Array, Model, Shape
from hil.learners.llama.vocabulary import Vocabulary

_LETTERS = " etaoinshr"
_CHARACTERS = "\n" + string.ascii_letters + " .,'éж€😀"


def random_model(shape: Shape, seed: int) -> Model:
    """Scales the weights so that attention is selective and every tensor affects the logits."""
    draws = np.random.default_rng(seed)

    def tensor(name: str, size: tuple[int, ...]) -> Array:
        noise = draws.standard_normal(size, np.float32)
        if len(size) == 1:
            return noise / 4 + name.endswith("gain")
        spread = 1.5 if name in ("wq", "wk", "embedding", "classifier", "position") else 1
        return noise * np.float32(spread / size[1] ** 0.5)

    tensors = {name: tensor(name, size) for name, size in shape.outer_tensors.items()}
    for block in shape.blocks:
        tensors |= {block + name: tensor(name, size) for name, size in shape.block_tensors.items()}
    if shape.architecture == "gpt":
        vocabulary = Vocabulary.of_characters(_characters(shape.vocab))
    else:
        vocabulary = _random_vocabulary(shape.vocab, draws)
    return Model(f"random {shape.architecture} weights", shape, tensors, vocabulary)


def _characters(count: int) -> str:
    rare = map(chr, range(0x20000, 0x20000 + count - len(_CHARACTERS)))
    return "".join(rare) + _CHARACTERS[-count:]


def _random_vocabulary(size: int, draws: np.random.Generator) -> Vocabulary:
    """Makes tokens for the bytes, a few characters, and merges of those, with some tied scores."""
    fixed = [b"<unk>", b"\n<s>\n", b"\n</s>\n", *(bytes([byte]) for byte in range(256))]
    pieces = [character.encode() for character in f"{_LETTERS}é€"]
    seen = set(pieces)
    for tried in itertools.count():
        if len(fixed) + len(pieces) >= size:
            break
        left, right = draws.integers(min(len(pieces), 16 + tried // 50), size=2)
        if (piece := pieces[left] + pieces[right]) not in seen:
            pieces.append(piece)
            seen.add(piece)
    scores = [0.0] * len(fixed) + [-float(n) for n in draws.integers(len(pieces), size=len(pieces))]
    return Vocabulary(tuple(fixed + pieces), tuple(scores), sentencepiece=True)
