"""Decodes a board's radio messages from the learners' tables, as decoder.js does on a server.

`hil decode` must start quickly, so this module imports little.
"""

import contextlib
import functools
import json
import math
import struct
import tomllib
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hil.errors import UsageError

TABLE = "messages.toml"
DECODER = Path(__file__).with_name("decoder.js")
ORDERS = ("normal", "restart", "watch")  # a downlink is one byte: the order's position here, from 1
TROUBLES = ("power-cut", "crashed", "samples-lost", "flash-failed", "alarms-merged")
FIRST_PROJECT_TYPE = 32
PORT = 1
_CHANGE_SETTING = 16  # the first byte of a downlink that carries a setting
_LEARNERS = Path(__file__).resolve().parents[1] / "learners"
_END_OF_TABLE = "// The table ends here.\n"
_ALARM_BIT = 0x80
_AGE_UNKNOWN = 31

Layouts = dict[str, dict[str, Any]]  # each message's name and fields, by its type as text


def layouts(project: Path | None = None) -> Layouts:
    """Returns the built-in messages, and those of the project in that folder if it has any."""
    own = _by_type(_project_table(project)) if project else {}
    for kind, layout in own.items():
        if int(kind) < FIRST_PROJECT_TYPE and project and not _is_built_in(project):
            raise UsageError(
                f"{project / TABLE}: {layout['name']} has type {kind}, and the types below "
                f"{FIRST_PROJECT_TYPE} are the built-in learners'. Give it {FIRST_PROJECT_TYPE} "
                "to 127."
            )
    return _built_in_layouts() | own if own else _built_in_layouts()


def orders(project: Path | None = None) -> dict[str, int]:
    """Returns each order's downlink. A project's own orders replace `normal` and `watch`."""
    own = _project_table(project or Path()).get("orders", ())
    built_in = {name: n for n, name in enumerate(ORDERS, 1) if name == "restart" or not own}
    return built_in | {name: n for n, name in enumerate(own, len(ORDERS) + 1)}


def table_paths(project: Path | None = None) -> list[Path]:
    """Returns the built-in tables, and then that of the project in that folder if it has one."""
    paths = [DECODER.with_name(TABLE), *sorted(_LEARNERS.glob(f"*/{TABLE}"))]
    return [*paths, _table_path(project)] if project and _table_path(project).is_file() else paths


def setting_key(name: str) -> int:
    """Returns the two bytes that stand for a setting's name in a downlink, and in the answer."""
    return zlib.crc32(name.encode()) & 0xFFFF


def downlink(order: str, tables: Sequence[Path]) -> bytes:
    """Returns the payload for an order such as `normal`, or a change such as `margin=2`. An order
    must be one of the last table's, and a setting may be of any."""
    known = orders(tables[-1])
    ranges = {
        name: limits
        for path in tables
        for name, limits in _project_table(path).get("settings", {}).items()
    }
    name, has_value, text = (part.strip() for part in order.partition("="))
    if not has_value and name in known:
        return bytes([known[name]])
    if not has_value or name not in ranges:
        choices = ", ".join([*known, *(f"{setting}=NUMBER" for setting in ranges)])
        raise UsageError(
            f"there is no order `{order:.40}`. Give one of {choices}, or add yours to `orders` or "
            f"`settings` in your project's {TABLE}."
        )
    low, high = ranges[name]["min"], ranges[name]["max"]
    with contextlib.suppress(ValueError):
        if low <= float(text) <= high:
            return struct.pack(">BHf", _CHANGE_SETTING, setting_key(name), float(text))
    raise UsageError(f"{order:.40}: give a number from {low:.10g} to {high:.10g}.")


def _is_built_in(project: Path) -> bool:
    return _table_path(project).resolve() in table_paths()


def _table_path(project: Path) -> Path:
    return (project.parent if project.is_file() else project) / TABLE


@functools.cache
def _built_in_layouts() -> Layouts:
    tables = (tomllib.loads(path.read_text()) for path in table_paths())
    return {kind: layout for table in tables for kind, layout in _by_type(table).items()}


def _project_table(project: Path) -> dict[str, Any]:
    path = _table_path(project)
    return _checked_table(path, path.read_bytes()) if path.is_file() else {}


@functools.cache
def _checked_table(path: Path, _content: bytes) -> dict[str, Any]:
    from hil.radio.table import load_table

    return load_table(path).model_dump(exclude_defaults=True)


def _by_type(table: Mapping[str, Any]) -> Layouts:
    return {
        str(message["type"]): {"name": name, "fields": message.get("fields", ())}
        for name, message in table.get("messages", {}).items()
    }


def javascript(project: Path | None = None) -> str:
    """Returns the payload formatter for a network server, with the project's messages too."""
    rows = [
        f'  "{kind}": {{"name": "{layout["name"]}", "fields": ['
        + ",".join(f"\n    {json.dumps(field)}" for field in layout["fields"])
        + "]}"
        for kind, layout in sorted(layouts(project or Path()).items(), key=lambda row: int(row[0]))
    ]
    source = DECODER.read_text()
    table = "var MESSAGES = {\n" + ",\n".join(rows) + "\n};\n"
    table += f"var ORDERS = {json.dumps(orders(project))};\n"
    return source[: source.index("var MESSAGES")] + table + source[source.index(_END_OF_TABLE) :]


def decode(message: bytes, project: Path | None = None) -> dict[str, Any]:
    """An alarm has the key `age_s`, and a heartbeat has `troubles`. Types that are not built in
    are looked up in the project's folder, which is the current one by default."""
    if not message:
        return {"type": "empty"}
    kind = message[0] & ~_ALARM_BIT
    layout = layouts().get(str(kind)) or layouts(project or Path()).get(str(kind))
    if layout is None:
        hint = "Give the decrypted payload of an uplink, or use the hil that came with the firmware"
        if kind >= FIRST_PROJECT_TYPE:
            hint = f"Describe it in a project's {TABLE}, and work in that folder or give --project"
        raise UsageError(f"{message.hex():.40} is of type {kind}, which is not known. {hint}.")
    length = math.ceil(sum(field["bits"] for field in layout["fields"]) / 8) + 2
    if len(message) != length:
        raise UsageError(
            f"a {layout['name']} message has {length} bytes, and this has {len(message)}. "
            "Copy the whole payload, and nothing else."
        )
    bits, left = int.from_bytes(message[1:-1]), 8 * (length - 2)
    facts = {"type": layout["name"]}
    for field in layout["fields"]:
        left -= field["bits"]
        facts[field["name"]] = _value(field, (bits >> left) % 2 ** field["bits"])
    facts["alarm_number"], note = divmod(message[-1], 32)
    if is_alarm(message):
        return facts | {"age_s": _age_s(note)}
    return facts | {"troubles": troubles(note)}


def with_hex(message: bytes, project: Path | None = None) -> dict[str, Any]:
    """Returns the message as `hex`, with its fields if it can be decoded."""
    try:
        return {"hex": message.hex(), **decode(message, project)}
    except UsageError:
        return {"hex": message.hex()}


def describe_with_hex(facts: Mapping[str, Any]) -> str:
    """Returns what `with_hex` gave, on one line."""
    fields = {key: value for key, value in facts.items() if key not in ("hex", "time_s")}
    return f"{facts['hex']} ({describe(fields)})" if fields else str(facts["hex"])


def is_alarm(message: bytes) -> bool:
    return bool(message and message[0] & _ALARM_BIT)


def troubles(bits: int) -> list[str]:
    return [name for bit, name in enumerate(TROUBLES) if bits >> bit & 1]


def describe(facts: Mapping[str, Any]) -> str:
    """Returns what `decode` gave, on one line."""
    words = (f"{key} {as_word(value)}" for key, value in facts.items() if key != "type")
    return f"{facts['type']}: {', '.join(words)}".removesuffix(": ")


def as_word(value: object) -> str:
    if isinstance(value, list):
        return " ".join(value) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else str(value)


def _value(field: Mapping[str, Any], raw: int) -> object:
    if field.get("nullable") and raw == 2 ** field["bits"] - 1:
        return None
    if words := field.get("words"):
        return words[raw] if raw < len(words) else raw
    value: float = raw
    if field.get("float32"):
        value = struct.unpack(">f", raw.to_bytes(4))[0]
    value = value * field.get("scale", 1) + field.get("offset", 0)
    if not math.isfinite(value):
        return None
    return float(f"{value:.6g}") if value % 1 else value


def _age_s(code: int) -> int | None:
    """Returns the shortest time that the alarm can have waited to be sent."""
    if code == _AGE_UNKNOWN:
        return None
    return (60 if code % 2 else 90) << (code - 1) // 2 if code else 0
