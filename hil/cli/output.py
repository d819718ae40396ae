"""Where a command's words go: the result on stdout, progress on stderr."""

import json
import math
import sys
from collections.abc import Mapping

import rich_click as click
from rich.console import Console

from hil.text import printable

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on stdout."
)


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup into what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def tell(message: str) -> None:
    """A line of progress. Plain print, which a progress bar makes room for."""
    print(printable(message), file=sys.stderr, flush=True)


def say(message: str) -> None:
    """A line of the result."""
    click.echo(printable(message))


def print_json(result: Mapping[str, object]) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    click.echo(json.dumps(_finite(result), allow_nan=False))


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
