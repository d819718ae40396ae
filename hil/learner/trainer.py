"""A learner that trains in steps. docs/projects.md has an example."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import FirmwareError, UsageError
from hil.files.rows import read_rows
from hil.files.usercode import blamed
from hil.learner.base import BaseLearner
from hil.learner.file_options import AS_PROJECT_KEYS, explaining_options
from hil.learner.stream import Findings
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, Examples, InitialWeights, NoData
from hil.protocol.init_file import InitFile
from hil.protocol.job_spec import JobSpec, ObservedJobSpec
from hil.protocol.replies import Status, StoredJob
from hil.protocol.settings import Scalar, Table, setting
from hil.protocol.tensors import WEIGHTS, list_tensors, read_tensor
from hil.results.progress import Log

_WORSE_SHARE = 0.02  # as the display has it, in firmware/core/hil/run/screen.c


@dataclass(frozen=True)
class Inputs(Table):
    data: Path | None = setting(None, "What to learn from, in place of hil.toml's `data`.")


@dataclass(frozen=True)
class InputsWithInit(Inputs):
    init: Path | None = setting(None, "Start from an export, or a state_dict in safetensors.")


class Learner(BaseLearner):
    """A project subclasses this, and gives any of its PUBLIC_MEMBERS."""

    PUBLIC_MEMBERS = (
        "Settings", "load", "reference", "framework", "update", "heldout_loss", "tolerance",
        "reference_outputs",
    )  # fmt: skip

    # reference(self, weights, batch, settings) gives (loss, gradients); with PyTorch, the loss.
    reference: Any = None
    framework = "numpy"  # or "torch"
    # update(self, weights, state, gradients, step, settings) gives (weights, state), in NumPy.
    update: Any = None
    # heldout_loss(self, weights, examples, settings) gives what evaluate() should return, if that
    # is not the reference's mean loss.
    heldout_loss: Any = None
    # reference_outputs(self, weights, inputs, settings) gives what predict() should, in NumPy.
    reference_outputs: Any = None
    tolerance = 1e-3  # of the lock-step check, as a share of each tensor's largest element

    # model(self, settings) gives an nn.Module. It takes the place of the C and of a `reference`.
    model: Any = None

    # clips(self, path, settings) gives the Clips that `hil replay` plays to the app's sensor.
    clips: Any = None

    def load(self, path: Path | None, settings: Any) -> Examples | None:
        """The examples to upload; None if the firmware has its own. By default, the rows of a
        table of numbers as float32, with the last tenth held out."""
        if path is None:
            return None
        with explaining_options(AS_PROJECT_KEYS):
            rows = read_rows(path, self._log, self.data_format)
        split = max(1, len(rows) - max(1, len(rows) // 10))
        return Examples(rows[:split], rows[split:])

    # ---- The rest is not public. ----

    Inputs: type[Any] = InputsWithInit  # options that stay on the host
    budgets = "learner.toml"  # its quantities and their default limits, in fixtures/
    trains = True
    _log: Log | None = None  # `load` is public, so it cannot be given this as an argument
    without_a_run = "Start one with `hil train`."  # what to do with a board that holds none

    def dataset(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        path, init = getattr(inputs, "data", None), getattr(inputs, "init", None)
        self._log = log
        loaded = self.load(path, settings)
        if not isinstance(loaded, Examples | None):
            kind = type(loaded).__name__
            raise UsageError(f"`load` returned a {kind}. Return Examples(train, heldout), or None.")
        data = loaded or NoData()
        if loaded and path:
            data.name = path.resolve().name
        data.init = InitFile.read(init) if init else None
        return data

    def examples_for_board(self, inputs: Any, settings: Any, log: Log) -> Dataset:
        """Loads data for a model that is on a board already."""
        return self.dataset(inputs, settings, log)

    def init(self, data: Any) -> InitialWeights | None:
        return getattr(data, "init", None)

    def facts(self, settings: Any, data: Any) -> dict[str, Scalar]:
        init, facts = self.init(data), super().facts(settings, data)
        return facts | {"init_sha256": init.sha256} if init and init.trained else facts

    def count_params(self, data: Any, on_board: int) -> int:
        return on_board

    def layer_names(self, data: Any) -> dict[str, str]:
        """Returns the name to show for each of the meter's accounts that has only a number."""
        return {}

    def has_model_of(self, stored: StoredJob, data: Any) -> bool:
        """Returns False if a stored job is of another model, though its settings are the same."""
        return True

    def outputs_from_board(self, outputs: NDArray[Any], data: Any) -> NDArray[Any]:
        """Gives predictions, which the board sends as flat rows, the shape that users expect."""
        return outputs

    def expected_outputs(self, board: Any, rows: NDArray[Any]) -> NDArray[Any] | None:
        """Returns the reference's outputs for these examples, if there is a reference. They are
        those of the model that the board holds when this returns."""
        if self.reference_outputs is None:
            return None
        listed = [tensor for tensor in list_tensors(board.client) if tensor.array == WEIGHTS]
        weights = {each.name: read_tensor(board.client, each).astype(np.float64) for each in listed}
        inputs = rows["x"].astype(np.float64 if rows["x"].dtype.kind == "f" else np.int64)
        with blamed(Path(inspect.getfile(self.reference_outputs))):
            return np.asarray(self.reference_outputs(weights, inputs, board.job), np.float64)

    def output_tolerance(self, settings: Any) -> float:
        """Returns how far a prediction may be from the reference's, as a share of the largest."""
        return self.tolerance

    def job_spec(self, client: Client, settings: Any, data: Any) -> JobSpec:
        """Returns what a long run, and the tests of one, need to know of the job."""
        return ObservedJobSpec.of(client, settings, data)

    def result(self, client: Client, stored: StoredJob) -> Findings:
        """Returns what `hil train` shows of a finished run, beside its losses."""
        client.evaluate(stored.eval_windows)  # after a restart, there are none until then
        found = client.metrics()
        lines = [f"{name} {value:.6g}" for name, value in found.items()]
        return Findings(lines, {"measurements": found})

    def failure(self, status: Status, stored: StoredJob) -> FirmwareError | None:
        """Returns the failure of a run that missed a declared limit, or that ended worse than it
        began. The board's display follows the same rule."""
        if stored.verdict_on_limits == "missed":
            return FirmwareError(
                "one of the run's own measurements missed its limit in hil.toml, or never arrived.",
                cause="limit",
            )
        began = stored.first_heldout
        worse = status.job == "finished" and status.heldout > began + _WORSE_SHARE * abs(began)
        if not worse or stored.verdict_on_limits == "learned":
            return None
        return FirmwareError(
            f"the run ended worse than it began: its held-out loss went from {began:.4g} to "
            f"{status.heldout:.4g}. Lower the learning rate or, if the training loss fell, use "
            "more data or fewer steps.",
            cause="no-learning",
        )
