"""listen.toml. It holds secrets, so no message from here repeats any of its values."""

import os
import re
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, SecretStr, ValidationError

from hil.errors import UsageError
from hil.files.textfile import read_text
from hil.files.tomlfile import MAX_BYTES, suggest

_EXAMPLE = "docs/listen.md has an example."


class Config(BaseModel, extra="forbid", frozen=True):
    version: Literal[1] = 1
    network: Literal["things-stack", "chirpstack"]
    host: str = Field(pattern=r"^[\w-]{1,63}(\.[\w-]{1,63})*\.?$|^[0-9a-f]*(:[0-9a-f]*){2,7}$")
    port: int | None = Field(default=None, ge=1, le=65535)
    tls: bool = True
    ca_file: Path | None = None  # for a broker whose certificate is signed privately
    application: str = Field(pattern=r"^[\w@.-]{1,200}$")
    username: str | None = None
    password: SecretStr | None = None
    notify: tuple[SecretStr, ...] = ()
    names: dict[str, str] = {}  # what to call a board, by its device ID or DevEUI
    low_battery_v: float = Field(default=3.4, ge=0, strict=True)
    silent_after_h: float | None = Field(default=None, gt=0, strict=True)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)


def load_config(path: Path) -> Config:
    """Reads the file. HIL_LISTEN_PASSWORD and HIL_LISTEN_NOTIFY take the place of its own keys."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a long name, and shows it)
        raise UsageError(f"there is no listen.toml here, or no such file as you named. {_EXAMPLE}")
    try:
        data = tomllib.loads(read_text(path, max_bytes=MAX_BYTES, limit="it may have 1 MiB."))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = "".join(re.findall(r" \(at line \d+, column \d+\)$", str(error)))
        raise UsageError(f"{path} is not valid TOML{place}. Put text in straight quotes.") from None
    if password := os.environ.get("HIL_LISTEN_PASSWORD", "").strip():
        data["password"] = password
    if urls := os.environ.get("HIL_LISTEN_NOTIFY", "").split():
        data["notify"] = urls
    if isinstance(data.get("notify"), str):
        data["notify"] = [data["notify"]]
    if isinstance(data.get("ca_file"), str):
        data["ca_file"] = path.parent / data["ca_file"]
    try:
        return Config.model_validate(data)
    except ValidationError as failure:
        first = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key, problem = str(first["loc"][0]), first["msg"]
    if first["type"] == "extra_forbidden":
        raise UsageError(f"{path}: unknown key {key:.20}. {suggest(key, [*Config.model_fields])}")
    if first["type"] == "string_pattern_mismatch":
        problem = "Give the bare name, with no scheme, port, slash or space"
    raise UsageError(f"{path}: {key}: {problem}. {_EXAMPLE}")
