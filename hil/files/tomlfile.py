"""Reading a TOML file into a pydantic model, with errors that name the key."""

import difflib
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hil.errors import UsageError
from hil.files.textfile import read_text

MAX_BYTES = 1 << 20
M = TypeVar("M", bound=BaseModel)

_TYPES = {
    "int": "a whole number, with no quotes or unit",
    "float": "a number, with no quotes or unit",
    "bool": "true or false, with no quotes",
    **dict.fromkeys(("string", "path"), "text in quotes"),
    **dict.fromkeys(("list", "tuple"), 'a list, such as ["a", "b"], or under [[double brackets]]'),
    **dict.fromkeys(("dict", "model"), "a table, such as { key = value }"),
}


def load_toml(
    path: Path, model: type[M], also: Callable[[dict[str, Any]], Iterable[str]] = lambda _: ()
) -> M:
    """Refuses unknown keys and wrong types. `also` finds more problems in the unchecked data."""
    data = _parse(path)
    problems = list(also(data))
    try:
        # In JSON, strict mode takes a list for a tuple and text for a path. No field takes a date.
        as_json = json.dumps(data, default=lambda _: [None])
        loaded = model.model_validate_json(as_json, strict=True, extra="forbid")
    except ValidationError as failure:
        errors = failure.errors()
        if any(e["loc"] == ("version",) and type(e["input"]) is int for e in errors):
            problem = f"has version {data['version']}, and this release reads up to version 1"
            raise UsageError(f"{path} {problem}. Upgrade esp-train-hil to use it.") from None
        # Pydantic also calls a list too short when its items are wrong, which would mislead.
        errors = [e for e in errors if e["type"] != "too_short" or not e["input"]]
        errors.sort(key=lambda error: error["type"] != "extra_forbidden")
        problems[:0] = [_describe(error, model) for error in errors or failure.errors()]
    if problems:
        raise UsageError("\n".join(f"{path}: {problem}" for problem in problems[:20]))
    return loaded


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, max_bytes=MAX_BYTES, limit="a TOML file may have at most 1 MiB.")
    if not text.strip():
        raise UsageError(f"{path} is empty. Restore it, or start it with: version = 1")
    try:
        return tomllib.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.rstrip().split("\n")[: int(place[1]) if place else None]
        line = next((each for each in lines if re.search(r"= *nan", each)), lines[-1]).strip()[:200]
        hint = (
            "Put text in quotes (single quotes if it has backslashes), true and false in lower "
            "case, and numbers with a decimal point and no unit. Remove any Markdown fence."
        )
        if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            hint = "Finish the merge: keep one side of each conflict, and delete git's markers."
        elif not line.isascii():
            hint = "Retype any smart quotes, typographic dashes or non-breaking spaces."
        raise UsageError(f"{path} is not valid TOML: {error}: `{line}`. {hint}") from None


def _number(text: str) -> float:
    if "nan" in text:
        raise ValueError("nothing can be compared with nan")
    return float(text)


def _describe(error: ErrorDetails, model: type[BaseModel]) -> str:
    location, value = [part for part in error["loc"] if part != "[key]"], error["input"]
    key = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:80]}" for p in location)[1:]
    if error["type"] == "extra_forbidden":
        for part in location[:-1]:
            if field := model.model_fields.get(str(part)):
                model = _models_in(field.annotation)[0]
        return f"unknown key {key}. {suggest(str(location[-1]), list(model.model_fields))}"
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    start = f"{key} is {json.dumps(value, ensure_ascii=False)[:60]}"
    if error["type"] == "literal_error" and (choices := re.findall("'(.*?)'", error["msg"])):
        start = f"unknown key {key}" if "[key]" in error["loc"] else start
        return f"{start}. {suggest(str(value), choices)}"
    if error["msg"].startswith("Input should be "):
        wanted = _TYPES.get(error["type"].removesuffix("_type"))
        return f"{start}, but must be {wanted or error['msg'].removeprefix('Input should be ')}."
    return f"{key}: {error['msg'].removeprefix('Value error, ').rstrip('.')}.".removeprefix(": ")


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if hasattr(annotation, "model_fields"):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def suggest(word: str, known: Sequence[str]) -> str:
    """Returns a sentence that offers the nearest of the known words, or else lists them."""
    close = difflib.get_close_matches(word[:100].lower().replace("-", "_"), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
