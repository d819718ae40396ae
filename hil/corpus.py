"""The text to train on, as tokens: one for each character."""

import hashlib
import struct
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hil import boqwi
from hil.errors import UsageError
from hil.paths import packaged
from hil.textfile import read_text

DEFAULT_NAME = "synthetic-klingon.txt"
MAX_TOKENS = 4 << 20
MAX_SYMBOLS = 256

# The limit counts characters, so that every copy of a file that fits also fits. This much is
# read to find that out: it holds UTF-16 with CRLF or decomposed accents.
_MAX_FILE_BYTES = 8 * MAX_TOKENS
_LIMIT = f"a corpus may have at most 4 MiB ({MAX_TOKENS:,} characters). Use a part of it."


@dataclass(frozen=True)
class Corpus:
    name: str
    symbols: str  # sorted by code point; a token is an index into it
    tokens: bytes = field(repr=False)
    synthetic: bool = False

    @property
    def vocab(self) -> int:
        return len(self.symbols)

    @property
    def blob(self) -> bytes:
        """What is uploaded: the code points as little-endian uint32, then the tokens."""
        return struct.pack(f"<{self.vocab}I", *map(ord, self.symbols)) + self.tokens

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.blob).hexdigest()


def load_corpus(path: Path | None, *, context: int = 32) -> Corpus:
    """A text file, klingon-assistant-data (a checkout or one of its files), or the default."""
    path = path or packaged("fixtures") / DEFAULT_NAME
    text = _read(path).rstrip("\n")
    if not text.strip():
        raise UsageError(f"{path} is empty. Give --corpus a file with text in it.")
    if len(text) > MAX_TOKENS:
        raise UsageError(f"{path} is too large, at {len(text):,} characters: {_LIMIT}")
    text = (_visible(text) + "\n")[:MAX_TOKENS]
    symbols = "".join(sorted(set(text)))
    _refuse_untrainable(path, text, symbols, context)
    name = path.resolve().name if path.is_dir() else path.name
    return Corpus(name, symbols, encode(text, symbols), synthetic=name == DEFAULT_NAME)


def encode(text: str, symbols: str) -> bytes:
    text = unicodedata.normalize("NFC", text)
    if unknown := sorted(set(text) - set(symbols)):
        raise UsageError(
            f"the corpus has no symbol for {''.join(unknown)!r}. Use only these: {symbols!r}"
        )
    table = {ord(symbol): token for token, symbol in enumerate(symbols)}
    return text.translate(table).encode("latin-1")


def decode(tokens: bytes, symbols: str) -> str:
    """A token outside the vocabulary becomes U+FFFD."""
    return tokens.decode("latin-1").translate(symbols.ljust(MAX_SYMBOLS, "\ufffd"))


def _read(path: Path) -> str:
    try:
        files = sorted(path.glob(boqwi.FILE_PATTERN)) if path.is_dir() else [path]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    if not files:
        raise UsageError(
            f"{path} is a folder with no {boqwi.FILE_PATTERN} files. "
            "Give --corpus a text file, or a checkout of klingon-assistant-data."
        )
    sentences: set[str] = set()
    for file in files:
        text = read_text(file, max_bytes=_MAX_FILE_BYTES, limit=_LIMIT)
        if not boqwi.recognises(file, text):
            return text
        sentences |= boqwi.sentences(file, text)
    if not sentences:
        raise UsageError(
            f"{path} is empty of Klingon sentences. "
            "Give --corpus the whole checkout of klingon-assistant-data."
        )
    return "\n".join(boqwi.shuffled(sentences))


def _visible(text: str) -> str:
    """Without the differences that editors make and people cannot see."""
    lines = text.replace("\u00a0", " ").split("\n")
    return "\n".join(line.rstrip(" \t") for line in lines).rstrip("\n")


def _refuse_untrainable(path: Path, text: str, symbols: str, context: int) -> None:
    if len(symbols) > MAX_SYMBOLS:
        raise UsageError(
            f"{path} has {len(symbols):,} different symbols, and a corpus may have at most "
            f"{MAX_SYMBOLS}. Remove the rare characters."
        )
    least = 10 * (context + 1)
    if len(text) < least:
        raise UsageError(
            f"{path} is too short: it has {len(text):,} characters, and needs {least:,} so that "
            f"the held-out tenth fills a window of {context}. Add more text."
        )
    if len(set(text[:-1])) < 2:
        raise UsageError(
            f"{path} has only one symbol, {text[0]!r}, so there is nothing to learn. "
            "Use a text with at least two."
        )
