"""What every learner has, whether it trains in steps or follows a stream."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.checks.budgets import Budgets
from hil.files.samples import NO_OPTIONS
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, InitialWeights, NoData
from hil.protocol.export import Export, TensorExport
from hil.protocol.replies import Identity, StoredJob
from hil.protocol.settings import Scalar, Settings, Table
from hil.results.progress import Log


@dataclass(frozen=True)
class NoSettings(Settings):
    pass


@dataclass(frozen=True)
class NoInputs(Table):
    pass


class BaseLearner:
    name = ""
    Settings: type[Any] = NoSettings  # options that are sent to the firmware
    Inputs: type[Any] = NoInputs  # options that stay on the host
    data_format = NO_OPTIONS  # how to read its `data`, from [data_format] in hil.toml
    budgets: str  # the file in fixtures/ that has its quantities and their default limits
    # Folders of its own tests. A file there replaces the generic file of the same name.
    suite: Path | None = None
    smoke: Path | None = None
    trains = False  # True if it trains in steps, so that `hil smoke` and `hil train` apply
    speaks_protocol = True  # False for firmware that only prints
    needs_psram = False

    def choose(self, given: Mapping[str, Any]) -> Any:
        """Returns its Settings, from all the options that were given."""
        return self.Settings.choose(given)

    def dataset(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        """Reads the files that `inputs` names, before the board is touched."""
        return NoData()

    def init(self, data: Any) -> InitialWeights | None:
        """Returns the weights that the job starts from, if they do not come from its seed."""
        return None

    def facts(self, settings: Any, data: Any) -> dict[str, Scalar]:
        """Returns what the results record about the job, beside its settings."""
        return {"data": data.name, "data_sha256": data.sha256} if data.blob else {}

    def own_budgets(self, budgets: Budgets, settings: Any, data: Any) -> Budgets:
        """Returns the budget files' limits as they apply to this job."""
        return budgets

    def confirm(self, client: Client, identity: Identity, settings: Any, data: Any) -> None:
        """Raises an error if the firmware that booted cannot take this job."""

    def export(self, client: Client, stored: StoredJob) -> Export:
        """Returns what writes the board's weights to a file."""
        return TensorExport(client, stored, self.name)
