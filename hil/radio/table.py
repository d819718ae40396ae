"""A learner's messages.toml, and the C header that is made from it."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from hil.errors import UsageError
from hil.files.paths import write_atomically
from hil.files.tomlfile import load_toml

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")  # in a notice's sentence
_MAX_BITS = 72  # a message has ten bytes, and the first is its type
_MAX_ORDERS = 12
_MAX_REAL_BITS = 24  # a float holds no more
_KEYS_OF_THE_DECODER = {"type", "hex", "time_s", "alarm_number", "age_s", "troubles"}
_C_KEYWORDS = re.compile(
    "auto|bool|break|case|char|class|const|continue|default|delete|do|double|else|enum|extern|false"
    "|float|for|goto|if|inline|int|long|new|register|return|short|signed|sizeof|static|struct|switch"
    "|this|true|typedef|union|unsigned|void|volatile|while"
)
_CHECKSUM = re.compile(r"/\* checksum (\w+) \*/")
_Word = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,47}$")]
_Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,47}$")]


class MessageField(BaseModel, extra="forbid"):
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,47}$")]
    bits: int = Field(ge=1, le=32)
    scale: Annotated[float, Field(ge=1e-30, le=1e30)] | None = None
    offset: Annotated[float, Field(ge=-1e30, le=1e30)] | None = None
    nullable: bool = False
    words: tuple[_Word, ...] = ()
    float32: bool = False

    @property
    def is_real(self) -> bool:
        return self.scale is not None or self.offset is not None or self.nullable

    @model_validator(mode="after")
    def _can_be_packed(self) -> Self:
        if self.name in _KEYS_OF_THE_DECODER or _C_KEYWORDS.fullmatch(self.name):
            raise ValueError(f"C or the decoder has its own use for {self.name}. Rename the field")
        if self.is_real + bool(self.words) + self.float32 > 1:
            raise ValueError("give it only one of: words; float32; scale, offset and nullable")
        if self.float32 and self.bits != 32:
            raise ValueError("a float32 has bits = 32")
        if self.is_real and self.bits > _MAX_REAL_BITS:
            raise ValueError(f"a scaled field has at most {_MAX_REAL_BITS} bits. Use float32")
        if len(self.words) > 2**self.bits:
            raise ValueError(f"{len(self.words)} words need more than {self.bits} bits")
        return self


class Message(BaseModel, extra="forbid"):
    type: int = Field(ge=0, le=127)
    fields: tuple[MessageField, ...] = ()

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if (bits := sum(field.bits for field in self.fields)) > _MAX_BITS:
            raise ValueError(f"its fields have {bits} bits, and {_MAX_BITS} fit. Use fewer")
        if len({field.name for field in self.fields}) < len(self.fields):
            raise ValueError("two of its fields have the same name. Rename one")
        return self


class NoticeRule(BaseModel, extra="forbid"):
    """A sentence for people, and the messages that call for it."""

    when: dict[str, tuple[str, ...]] = Field(min_length=1)  # each field's words, or `type`'s names
    starts: _Name | None = None  # the condition that such a message starts
    ends: _Name | None = None
    say: str = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _has_one_effect(self) -> Self:
        if self.starts and self.ends:
            raise ValueError("give it only one of starts and ends")
        return self

    def matches(self, facts: Mapping[str, object]) -> bool:
        return all(facts.get(field) in words for field, words in self.when.items())

    def check_against(self, messages: Mapping[str, Message]) -> None:
        """Raises ValueError if no message can match, or one that can lacks a field of `say`."""
        matched = False
        for name, message in messages.items():
            words = {field.name: field.words for field in message.fields} | {"type": (name,)}
            if all(set(given) & set(words.get(field, ())) for field, given in self.when.items()):
                matched = True
                if unknown := set(PLACEHOLDER.findall(self.say)) - {"name", *words}:
                    raise ValueError(f"a notice says {{{min(unknown)}}}, which {name} lacks")
        fields = [field for message in messages.values() for field in message.fields]
        for key, given in self.when.items():
            known = {word for field in fields if field.name == key for word in field.words}
            matched &= set(given) <= (set(messages) if key == "type" else known)
        if not matched:
            raise ValueError(
                f"a notice has when = {json.dumps(self.when)}, which no message can match. Name "
                "`type` or fields that have words, and check the spelling of each word"
            )


class SettingRange(BaseModel, extra="forbid"):
    min: float = Field(ge=-1e38)
    max: float = Field(le=1e38)


class MessageTable(BaseModel, extra="forbid"):
    version: Literal[1] = 1
    header: Annotated[str, Field(pattern=r"^[^\x00]+\.h$")] = "main/messages.h"
    orders: tuple[str, ...] = Field((), max_length=_MAX_ORDERS)
    heartbeat_s: int = Field(86_400, ge=1)  # what `hil listen` expects until it has seen a few
    settings: dict[_Name, SettingRange] = {}  # those that a downlink may change
    messages: dict[_Name, Message]
    notices: tuple[NoticeRule, ...] = ()

    @model_validator(mode="after")
    def _notices_suit_the_messages(self) -> Self:
        for notice in self.notices:
            notice.check_against(self.messages)
        return self

    @model_validator(mode="after")
    def _types_differ(self) -> Self:
        if len({message.type for message in self.messages.values()}) < len(self.messages):
            raise ValueError("two messages have the same type. Give each its own")
        return self

    @model_validator(mode="after")
    def _orders_suit_the_firmware(self) -> Self:
        for name in self.orders:
            if not re.fullmatch("[a-z0-9_.]{1,31}", name) or name in ("restart", "boot"):
                raise ValueError(
                    f"the order `{name:.40}` needs a name of 1 to 31 of a-z, 0-9 and _, other than "
                    "restart and boot. Rename it"
                )
        if len(set(self.orders)) < len(self.orders):
            raise ValueError("two orders have the same name. Rename one")
        return self

    def checksum(self, code: str) -> str:
        """Covers the table and the header's code, but not how either is formatted. So a header
        stays valid when a later release would write it differently."""
        messages = self.model_dump(exclude_defaults=True)["messages"]
        content = json.dumps(messages, sort_keys=True) + "".join(_CHECKSUM.sub("", code).split())
        return hashlib.sha256(content.encode()).hexdigest()[:16]


def load_table(path: Path) -> MessageTable:
    return load_toml(path, MessageTable)


def write_header(path: Path) -> Path:
    """Writes the header of the table at `path`, and returns where it is."""
    table = load_table(path)
    header = path.parent / table.header
    if header.exists() and not _CHECKSUM.search(header.read_text(errors="replace")):
        raise UsageError(
            f"`hil messages` did not write {header}, and will not replace it. Set `header` in "
            f"{path} to another file."
        )
    code = "\n".join(_header_lines(table))
    write_atomically(header, f"{code}/* checksum {table.checksum(code)} */\n")
    return header


def refuse_stale_header(path: Path) -> None:
    table = load_table(path)
    header = path.parent / table.header
    code = header.read_text(errors="replace") if header.is_file() else ""
    if _CHECKSUM.findall(code) != [table.checksum(code)]:
        raise UsageError(
            f"{header} {'does not match' if code else 'has yet to be made from'} {path.name}. "
            f"Run `hil messages` in {path.parent}, and commit both files."
        )


def _header_lines(table: MessageTable) -> Iterator[str]:
    guard = f"{_c_name(next(iter(table.messages), 'no')).upper()}_MESSAGES_H"
    yield "/* `hil messages` writes this file from messages.toml. Edit that file, not this one."
    yield " * Each function fills a buffer of HIL_MESSAGE_BYTES, and returns the length used. */"
    yield f'/* clang-format off */\n#ifndef {guard}\n#define {guard}\n\n#include "hil/message.h"\n'
    for name, message in table.messages.items():
        yield from _packer_lines(_c_name(name), message)
    yield "#endif\n"


def _packer_lines(name: str, message: Message) -> Iterator[str]:
    for field in message.fields:
        if words := [_c_name(f"{name}_{field.name}_{word}").upper() for word in field.words]:
            yield "enum {\n" + "".join(f"    {word},\n" for word in words) + "};"
    if message.fields:
        yield "typedef struct {"
        for field in message.fields:
            yield f"    {'float' if field.is_real or field.float32 else 'uint32_t'} {field.name};"
        yield f"}} {name}_fields;\n"
    parameter = f", {name}_fields fields" if message.fields else ""
    yield f"static inline uint32_t {name}_pack(uint8_t *bytes{parameter}) {{"
    yield f"    hil_packer packer = {{bytes, 0}};\n    hil_pack_uint(&packer, 8, {message.type});"
    for field in message.fields:
        value = f"fields.{field.name}"
        if field.float32:
            yield f"    hil_pack_float(&packer, {value});"
        elif field.is_real:
            scale, offset = float(field.scale or 1), float(field.offset or 0)
            coding = f"{scale}f, {offset}f, {str(field.nullable).lower()}"
            yield f"    hil_pack_real(&packer, {field.bits}, {value}, {coding});"
        else:
            yield f"    hil_pack_uint(&packer, {field.bits}, {value});"
    yield "    return (packer.bits + 7) / 8;\n}\n"


def _c_name(name: str) -> str:
    return name.replace("-", "_")
