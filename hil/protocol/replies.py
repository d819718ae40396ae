"""The board's replies, as typed values."""

import base64
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from hil.errors import FirmwareError
from hil.protocol.settings import Settings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_T = TypeVar("_T")
_Settings = TypeVar("_Settings", bound=Settings)
_Record = TypeVar("_Record", bound="DataclassInstance")


@dataclass(frozen=True)
class Reply:
    """A reply's keys. A missing or malformed key raises FirmwareError."""

    verb: str
    keys: Mapping[str, str]

    def text(self, key: str) -> str:
        return self._get(key, str)

    def integer(self, key: str) -> int:
        return self._get(key, int)

    def real(self, key: str) -> float:
        return self._get(key, float)

    def flag(self, key: str) -> bool:
        return self._get(key, {"0": False, "1": True}.__getitem__)

    def data(self, key: str = "data", *, item_bytes: int = 1) -> bytes:
        def decode(text: str) -> bytes:
            raw = base64.b64decode(text, validate=True)
            if len(raw) % item_bytes:
                raise ValueError
            return raw

        return self._get(key, decode)

    def into(self, record: type[_Record]) -> _Record:
        """Fill a dataclass whose fields are named as the keys are. A field with a default may be
        absent from the reply."""
        readers: dict[Any, Callable[[str], object]] = {
            str: self.text, int: self.integer, float: self.real, bool: self.flag,
        }  # fmt: skip
        fields = [
            f for f in dataclasses.fields(record)
            if f.type in readers and (f.name in self.keys or f.default is dataclasses.MISSING)
        ]  # fmt: skip
        return record(**{f.name: readers[f.type](f.name) for f in fields})

    def _get(self, key: str, convert: Callable[[str], _T]) -> _T:
        try:
            return convert(self.keys[key])
        except (KeyError, ValueError):
            found = f"{key}={self.keys[key]:.40}" if key in self.keys else f"no {key}"
            raise FirmwareError(
                f"the reply to `{self.verb}` has {found}, against docs/reference/protocol.md",
                cause="protocol",
            ) from None


@dataclass(frozen=True)
class Identity:
    protocol: int
    build: str
    kind: str
    clock: str
    chip: str
    mac: str
    boot: str
    reset: str
    flash_bytes: int
    psram_bytes: int
    store_bytes: int
    kernels: str
    learner: str
    example_bytes: int
    outputs: int = 0  # the size of a prediction, if the learner has `predict`


@dataclass(frozen=True)
class Line:
    """What `hello` says of the serial line. Firmware that says nothing takes one request at a
    time, at the boot rate."""

    rx_bytes: int = 0
    max_baud: int = 0


@dataclass(frozen=True)
class Memory:
    """The reply to `memory`. All sizes are in bytes."""

    internal_free: int
    internal_free_min: int
    internal_largest: int
    psram_free: int
    psram_free_min: int
    psram_largest: int
    stack0_size: int
    stack0_free_min: int
    stack1_size: int
    stack1_free_min: int
    state_bytes: int
    static_bytes: int
    intact: bool


@dataclass(frozen=True)
class Plan:
    params: int
    internal_bytes: int
    psram_bytes: int
    checkpoint_bytes: int
    flash_needed: int


@dataclass(frozen=True)
class Model:
    params: int
    state_bytes: int


@dataclass(frozen=True)
class Status:
    state: str
    error: str
    step: int
    steps: int
    loss: float
    heldout: float
    step_us: int
    elapsed_us: int
    left_s: int
    job: str
    guarded: bool
    loaded: bool
    saved_step: int
    checkpoint_us: int
    checkpoint_every: int
    resumed_step: int
    fallback: bool
    crashes: int
    crash_reason: str
    corpus_damaged: bool
    taught: bool = False  # whether the finished job has been given examples

    @property
    def readable(self) -> bool:
        """Whether there is a stored job whose settings the firmware can read."""
        return self.job not in ("none", "unknown", "damaged")

    @property
    def working(self) -> bool:
        return self.state in ("training", "loading")


@dataclass(frozen=True)
class StepRecord:
    step: int
    loss: float
    us: int


@dataclass(frozen=True)
class Evaluation:
    loss: float
    windows: int
    us: int


@dataclass(frozen=True)
class WeightsHash:
    sha256: str
    step: int


@dataclass(frozen=True)
class Checkpoint:
    step: int
    us: int


@dataclass(frozen=True)
class Selftest:
    passed: bool
    cases: int
    worst: float
    limit: float
    where: str


@dataclass(frozen=True)
class StoredJob:
    mode: str
    sha256: str  # the hash of the dataset
    steps: int
    seed: int
    checkpoint_every: int
    eval_every: int
    eval_windows: int
    exported: bool
    dataset_bytes: int
    first_heldout: float  # NaN unless it was evaluated before it was stored
    verdict_on_limits: str = ""  # "missed" or "learned", once the board has judged them
    limits_crc: int = 0  # the CRC-32 of the limits that the board judges
    init_hash: str = ""  # the hash of the initial weights, if the host wrote them
    keys: Mapping[str, str] = dataclasses.field(default_factory=dict)  # all keys, settings included

    def settings(self, table: type[_Settings]) -> _Settings:
        try:
            return table.stored(self.keys)
        except ValueError as error:
            message = f"the reply to `job` has a malformed setting: {error}"
            raise FirmwareError(message, cause="protocol") from None


@dataclass(frozen=True)
class HistoryPoint:
    step: int
    train_loss: float
    heldout_loss: float  # NaN where it was not evaluated
