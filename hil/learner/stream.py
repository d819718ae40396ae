"""A learner that follows a stream of samples. docs/sensor-learners.md shows how to write one."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from hil.checks.battery import ASLEEP_UA
from hil.errors import UsageError
from hil.learner.base import BaseLearner
from hil.learner.file_options import FileOptions
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, NoData
from hil.protocol.settings import Scalar, Table, setting
from hil.results.progress import Log


@dataclass(frozen=True)
class Findings:
    """What a command has to show."""

    lines: Sequence[str] = ()  # for the terminal
    facts: Mapping[str, Any] = field(default_factory=dict)  # for --json
    page: str | None = None  # HTML, for `hil replay` to save


@dataclass(frozen=True)
class Battery(Table):
    battery_mah: float = setting(2500.0, "The battery's rated capacity.", min=1, max=10**7)
    sleep_ua: float = setting(ASLEEP_UA, "What the whole board draws asleep.", min=0, max=10**6)


@dataclass(frozen=True)
class StreamInputs(Battery):
    data: Path | None = setting(None, "A recording to test with, in place of the example signal.")


class SignalFile(NoData):
    """A recording that is used as the example signal. It is read once the firmware has said at
    what rate it samples."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.resolve(), path.name


class ReplayRequest(Protocol):
    """One `hil replay`, as a learner's own `replay` sees it."""

    paths: Sequence[Path]  # the command's arguments
    inputs: Any  # the learner's ReplayInputs
    given: Mapping[str, Any]  # the settings that were given as options, by name
    board: str  # its name, once `connect` has returned
    kind: str

    def connect(self) -> Client:
        """Flashes the board. Check the user's files first, since this may take a while."""

    def log(self, message: str) -> None: ...
    def progress(self, done: int, total: int, text: str) -> None: ...


class StreamLearner(BaseLearner):
    """Each field of `Settings` is an option of `hil run`, `hil replay` and `hil deploy`, unless
    `setting(only=...)` gives it to one of them. The class's docstring is their help."""

    Inputs: type[Any] = StreamInputs
    ReplayInputs: type[Any] = FileOptions  # the options of `hil replay` that stay on the host
    budgets = "stream.toml"

    # The seconds into the example signal at which its fault begins. An alarm must follow, and none
    # may come earlier. None means that the signal is healthy throughout.
    fault_s: float | None = None
    # The seconds of healthy signal within which an alarm ends, so that the next fault raises it
    # again. With this, `hil run` also plays the example's fault many times.
    recovery_s: float | None = None
    # True if a gap in the samples should change nothing, although a score covers many frames.
    ignores_gaps = False
    example_settings: Mapping[str, Scalar] = {}  # those that the example signal needs
    # True if a virtual board has no imitation of the sensor. It then gives its signal to the
    # learner directly, and the driver does not run.
    bypass_driver = False

    # calibrate(self, client) reads the live sensor. It adds the option `hil deploy --calibrate`.
    calibrate: Callable[[Client], Findings] | None = None
    # replay(self, request) replaces what `hil replay` does with its files, and what it shows.
    replay: Callable[[ReplayRequest], Findings] | None = None

    def example(self, settings: Any) -> Any:
        """Returns the signal with which `hil run` tests the learner: an array with a row for each
        frame, in the sensor's unit and at the firmware's rate or period."""
        raise UsageError(
            f"{self.name} has no example signal. Give its StreamLearner an `example` method, or "
            "name a recording as `data` in hil.toml."
        )

    def live_settings(self, given: Mapping[str, Any], log: Log) -> Any:
        """Returns the Settings of a job on a live sensor, from the options of `hil deploy`.
        Raises UsageError for settings that the sensor cannot provide."""
        return self.choose(given)

    def complete_export(
        self, weights: Mapping[str, NDArray[Any]], facts: Mapping[str, Any]
    ) -> tuple[Mapping[str, NDArray[Any]], Mapping[str, Any]]:
        """For `hil deploy --init` with a file that holds only weights. Returns the state tensors
        that follow from them, by name, and facts to add to the file's, such as `time_s`. Any
        other state stays as the firmware's `start` leaves it."""
        return {}, {}

    def dataset(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        path = getattr(inputs, "data", None)
        return SignalFile(path) if path else NoData()

    def facts(self, settings: Any, data: Any) -> dict[str, Scalar]:
        if not (isinstance(data, SignalFile) and data.path.is_file()):
            return {}
        with data.path.open("rb") as file:
            return {
                "data": data.name,
                "data_sha256": hashlib.file_digest(file, "sha256").hexdigest(),
            }
