"""A learner's settings. Each field of one frozen dataclass is an option of the commands and of
pytest, a key of `configure`, and a field of the stored job, the results and the export."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hil.errors import UsageError
from hil.protocol.timeouts import Cost

Scalar = bool | int | float | str

MAX_STEPS = 10**9  # as in hil/run/settings.h. An endless job has this many.

_KINDS = {
    bool: "true or false", int: "a whole number", float: "a number", str: "a word", Path: "a path",
}  # fmt: skip


@dataclass(frozen=True)
class SettingSpec:
    name: str  # the key on the wire and in files
    attribute: str
    kind: type
    default: Any
    help: str = ""
    min: float | None = None
    max: float | None = None
    choices: tuple[str, ...] = ()
    omit_default: bool = False
    only: str | None = None
    repeats: bool = False  # its value is a tuple, and its option may be given many times

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-").replace(".", "-")

    def parse(self, text: str) -> Any:
        """Converts an option's text to a value, or raises ValueError."""
        if type(self.default) is int and text.removeprefix("-").isdecimal():
            return int(text)
        return bool(int(text)) if self.kind is bool else self.kind(text)

    def problem_with(self, value: Any) -> str | None:
        """Returns a hint such as "give a number", or None if the value is allowed."""
        whole_for_real = self.kind is float and type(value) is int
        if not (type(value) is self.kind or whole_for_real or self.kind is Path):
            return f"give {_KINDS[self.kind]}"
        if self.choices and value not in self.choices:
            return f"give one of {', '.join(self.choices)}"
        if self.kind not in (int, float):
            return None
        least = -math.inf if self.min is None else self.min
        most = math.inf if self.max is None else self.max
        if least <= value <= most and abs(value) != math.inf:
            return None
        if self.min is not None and self.max is not None:
            return f"give a number from {least:,.15g} to {most:,.15g}"
        if self.max is not None:
            return f"give a number up to {most:,}"
        return "give a finite number" + (f", {least:g} or more" if self.min is not None else "")


def setting(
    default: Any,
    help: str = "",
    *,
    min: float | None = None,
    max: float | None = None,
    choices: tuple[str, ...] = (),
    name: str | None = None,
    omit_default: bool = False,
    only: typing.Literal["run", "replay", "deploy"] | None = None,
) -> Any:
    """Declares a field with its help and its range. With `omit_default` it is neither sent nor
    recorded while it has its default, so that baselines from before it was added still match.
    `only` names the one command of a stream learner that offers it; `hil run` offers every
    setting."""
    facts = {"help": help, "min": min, "max": max, "choices": choices, "omit_default": omit_default}
    facts["only"] = only
    named = {"name": name} if name else {}
    return dataclasses.field(default=default, metadata={"hil": facts | named})


def specs_of(table: type) -> tuple[SettingSpec, ...]:
    return _specs_of(typing.cast(Any, table)) if dataclasses.is_dataclass(table) else ()


@functools.cache
def _specs_of(table: Any) -> tuple[SettingSpec, ...]:
    hints = typing.get_type_hints(table)
    return tuple(_spec(table, field, hints[field.name]) for field in dataclasses.fields(table))


def _spec(table: type, field: "dataclasses.Field[Any]", hint: Any) -> SettingSpec:
    facts = {"name": field.name, **field.metadata.get("hil", {})}
    if typing.get_origin(hint) is typing.Literal:
        facts["choices"], hint = typing.get_args(hint), str
    if typing.get_origin(hint) is tuple and not issubclass(table, Settings):
        facts["repeats"], hint = True, typing.get_args(hint)[0]
    kinds = [kind for kind in typing.get_args(hint) or [hint] if kind is not types.NoneType]
    if len(kinds) != 1 or kinds[0] not in _KINDS or field.default is dataclasses.MISSING:
        raise UsageError(
            f"{table.__qualname__}.{field.name} cannot be a setting. Make it an int, a float, a "
            "bool or a str, with a default."
        )
    return SettingSpec(attribute=field.name, kind=kinds[0], default=field.default, **facts)


class Table:
    """The base of a frozen dataclass whose fields are options."""

    @classmethod
    def choose(cls, given: Mapping[str, Any]) -> Self:
        """Builds it from options by name. Raises UsageError for a value that is not allowed."""
        own = [spec for spec in specs_of(cls) if spec.name in given]
        for spec in own:
            for value in given[spec.name] if spec.repeats else [given[spec.name]]:
                if problem := spec.problem_with(value):
                    raise UsageError(f"{spec.flag} {value}: {problem}.")
        return cls(**{spec.attribute: given[spec.name] for spec in own})


class Settings(Table):
    """The settings that are sent to the firmware. The library itself knows `steps` and `seed`."""

    steps: int = 1000
    seed: int = 1

    @classmethod
    def stored(cls, keys: Mapping[str, object]) -> Self:
        """Builds it from the reply to `job` or from a file, or raises ValueError."""
        found = {spec: keys[spec.name] for spec in specs_of(cls) if keys.get(spec.name) is not None}
        return cls(**{spec.attribute: _typed(spec, value) for spec, value in found.items()})

    def settings(self) -> dict[str, Scalar]:
        """Returns the keys of `configure`, which also identify a series in the history."""
        values = {spec: getattr(self, spec.attribute) for spec in specs_of(type(self))}
        return {
            spec.name: value
            for spec, value in values.items()
            if value is not None and not (spec.omit_default and value == spec.default)
        }

    @property
    def shrink_hint(self) -> str:
        return "Make the model or its data smaller."

    def cost(self) -> Cost | None:
        return None

    def changed(self, **values: Any) -> Self:
        return typing.cast(Self, dataclasses.replace(typing.cast(Any, self), **values))

    def shortened(self, steps: int) -> Self:
        """Returns the settings for a short run, which must still show that the job learns."""
        has_steps = any(spec.attribute == "steps" for spec in specs_of(type(self)))
        return self.changed(steps=steps) if has_steps else self

    def matches(self, stored: "Settings") -> bool:
        """Compares with a stored job's settings. A board prints seven digits of a float32."""
        return all(
            _same(ours, getattr(stored, spec.attribute))
            for spec in specs_of(type(self))
            if (ours := getattr(self, spec.attribute)) is not None or spec.omit_default
        )


def _typed(spec: SettingSpec, value: object) -> Any:
    if isinstance(value, str):
        return spec.parse(value)
    if not isinstance(value, int | float) or (spec.kind is not float and value % 1):
        raise ValueError(f"{spec.name} is {value!r}")
    return spec.kind(value)


def _same(ours: Scalar | None, theirs: Scalar | None) -> bool:
    if isinstance(ours, float) and isinstance(theirs, int | float):
        return math.isclose(ours, theirs, rel_tol=2e-6)
    return ours == theirs
