"""Bounding text from a board, a corpus or a commit, and keeping CI runners from obeying it."""

import re

from hil.text import printable

LINE_CHARS = 200
MESSAGE_CHARS = 1_000
BLOCK_CHARS = 8_000

# GitHub's runner obeys `##[…]` anywhere in a line, and `::…` after leading blanks. Its string
# comparison may skip invisible characters, so these patterns skip all that is not visible ASCII.
_INLINE_COMMAND = re.compile(r"(#[^ -~\n]*#(?:vso)?[^ -~\n]*)\[")
_LEADING_COMMAND = re.compile(r"[^!-~]*:[^ -~]*:")


def block(text: str, limit: int = BLOCK_CHARS) -> str:
    """Printable lines, of about `limit` characters at most. A long text loses its middle."""
    text = text.replace("\r\n", "\n")
    if len(text) <= limit and len(shown := printable(text)) <= limit:
        return shown
    half = limit // 2
    return f"{printable(text[:half])[:half]} [...] {printable(text[-half:])[-half:]}"


def line(text: str, limit: int = LINE_CHARS) -> str:
    """One printable line."""
    return " ".join(block(text, limit).split())


def without_inline_commands(text: str) -> str:
    return _INLINE_COMMAND.sub(r"\1\\[", text)


def starts_a_command(output_line: str) -> bool:
    return _LEADING_COMMAND.match(output_line) is not None
