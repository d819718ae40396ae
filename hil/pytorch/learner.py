"""The learner of a project that has a `model`. PyTorch is imported only when the data is loaded."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from hil.build.user import UserFirmware
from hil.checks.budgets import Budgets, Limit
from hil.checks.declared import Declared
from hil.errors import UsageError
from hil.files.paths import PACKAGE
from hil.learner import Learner
from hil.protocol.client import Client
from hil.protocol.dataset import Examples, Init
from hil.protocol.init_file import InitFile
from hil.protocol.replies import Identity, StoredJob
from hil.protocol.settings import Scalar
from hil.protocol.state_dict import StateDictLayout
from hil.pytorch import firmware
from hil.pytorch.examples import packed, require_pairs
from hil.pytorch.settings import TrainingSettings
from hil.results.progress import Log

if TYPE_CHECKING:
    from torch import nn

    from hil.model.program import Program
    from hil.pytorch.reference import ModuleReference

_INT8_OUTPUT_TOLERANCE = 0.15  # five times what other roundings were seen to cause
_ACCURACY = Declared(unit="percent", meaning="the held-out accuracy", better="higher")


@dataclass(eq=False, repr=False, kw_only=True)
class ModelExamples(Examples):
    """A job's data, with all that was made of its model. It goes to each board's process."""

    train: NDArray[Any]
    heldout: NDArray[Any]
    name: str
    init: Init
    inputs: Any  # the options with which it was loaded
    program: "Program"
    layout: StateDictLayout
    firmware: UserFirmware
    memory: dict[str, Any]  # the facts of the memory plan
    params: int  # as PyTorch counts them


class ModelLearner(Learner):
    """The harness puts this ahead of the project's own class."""

    suite = PACKAGE / "suite/pytorch"
    smoke = PACKAGE / "smoke/pytorch"
    own_firmware: UserFirmware  # as hil.toml describes it

    def choose(self, given: Mapping[str, Any]) -> TrainingSettings:
        settings: TrainingSettings = self.Settings.choose(given)
        return settings.resolved()

    def dataset(self, inputs: Any, settings: TrainingSettings, log: Log) -> ModelExamples:
        """Checks the model, its data and its memory, and shows the memory plan."""
        loaded, module, program = self._compiled(inputs, settings, log)

        from hil.model.c_source import model_symbol
        from hil.pytorch import memory_plan
        from hil.pytorch.module import state_dict_layout

        train = packed(loaded.train, program, "training")
        heldout = packed(loaded.heldout, program, "held-out")
        Examples(train, heldout)  # This refuses them if packing has made them too large.
        board = self.own_firmware.table
        memory = memory_plan.plan_facts(program.plan, train.nbytes + heldout.nbytes, board)
        memory_plan.refuse_unless_it_fits(memory, board)
        for line in memory_plan.describe(program.plan, memory, board, settings.batch):
            log(line)

        layout = state_dict_layout(module, program, train["x"])
        raw = layout.weights({each.name: each.initial for each in program.parameters})
        given = loaded.init.path if loaded.init else None
        sizes = (math.prod(train["x"].shape[1:]), math.prod(program.output_shape))
        source = program.described(layout.description())
        header = firmware.header(model_symbol(self.name), *sizes)
        return ModelExamples(
            train=train,
            heldout=heldout,
            name=loaded.name,
            init=Init(given.name if given else "the module", raw, trained=bool(given), path=given),
            inputs=inputs,
            program=program,
            layout=layout,
            firmware=firmware.with_model(self.own_firmware, self.name, source, header),
            memory=memory,
            params=sum(each.numel() for each in module.parameters()),
        )

    def examples_for_board(self, inputs: Any, settings: TrainingSettings, log: Log) -> Examples:
        """Leaves `model` uncalled: from a few new examples it might count other classes."""
        return self._pairs(inputs, settings, log)

    def _pairs(self, inputs: Any, settings: TrainingSettings, log: Log) -> Examples:
        import torch  # noqa: F401 (so that a missing PyTorch is named before anything else)

        from hil.pytorch.module import seed_everything

        seed_everything(settings.seed)
        return require_pairs(super().dataset(inputs, settings, log))

    def _compiled(
        self, inputs: Any, settings: TrainingSettings, log: Log
    ) -> tuple[Examples, "nn.Module", "Program"]:
        """Calls `load` and then `model`, which may use what `load` has left in `self`."""
        loaded = self._pairs(inputs, settings, log)
        loaded.require(heldout=False)

        from hil.pytorch.module import compile_module, make_module

        x, init = loaded.train["x"], loaded.init if isinstance(loaded.init, InitFile) else None
        module = make_module(self.model, settings, x, init)
        table = self.own_firmware.table
        return loaded, module, compile_module(module, x, settings, self.name, table)

    def module_reference(
        self, data: ModelExamples, settings: TrainingSettings
    ) -> "ModuleReference":
        """Makes the module again, since not every module can be sent to another process."""
        from hil.pytorch.reference import ModuleReference

        _, module, program = self._compiled(data.inputs, settings, lambda _: None)
        if program.fingerprint != data.program.fingerprint:
            raise UsageError(
                "`model` gave another model when it was called again. It must depend only on its "
                "settings and on the data, so seed any generator of your own with settings.seed."
            )
        return ModuleReference(module, program, settings)

    def outputs_from_board(self, outputs: NDArray[Any], data: ModelExamples) -> NDArray[Any]:
        return data.program.output_from_board(outputs)

    def expected_outputs(self, board: Any, rows: NDArray[Any]) -> NDArray[Any]:
        from hil.pytorch.board_module import BoardModule

        weights = BoardModule(board, board.job, board.data.program).initial.weights
        examples = rows.view(board.data.heldout.dtype)
        return self.module_reference(board.data, board.job).infer(weights, examples)[0]

    def output_tolerance(self, settings: TrainingSettings) -> float:
        """Here the reference cannot follow the board's roundings, as the lock-step check does."""
        return max(self.tolerance, _INT8_OUTPUT_TOLERANCE * (settings.precision == "int8"))

    def facts(self, settings: TrainingSettings, data: ModelExamples) -> dict[str, Scalar]:
        return settings.own_settings() | super().facts(settings, data)

    def count_params(self, data: ModelExamples, on_board: int) -> int:
        return data.params

    def layer_names(self, data: ModelExamples) -> dict[str, str]:
        return {f"layer{number}": name for number, name in enumerate(data.program.layer_names)}

    def has_model_of(self, stored: StoredJob, data: ModelExamples) -> bool:
        return stored.keys.get("fingerprint") == str(data.layout.fingerprint)

    def own_budgets(
        self, budgets: Budgets, settings: TrainingSettings, data: ModelExamples
    ) -> Budgets:
        """Declares a classifier's accuracy, and expects no learning of a model that is frozen."""
        limits, declared = dict(budgets.limits), dict(budgets.declared)
        if settings.loss != "mse":
            declared.setdefault("accuracy", _ACCURACY.quantity("accuracy"))
            limits.setdefault("accuracy", Limit(None, None, "every classifier's"))
        drop = limits["heldout_drop_percent"]
        if all(each.frozen for each in data.program.parameters):
            limits["heldout_drop_percent"] = replace(drop, minimum=None)
        return replace(budgets, limits=limits, declared=declared)

    def confirm(
        self, client: Client, identity: Identity, settings: Any, data: ModelExamples
    ) -> None:
        layout = StateDictLayout.of_firmware(client)
        if not layout or layout.fingerprint != data.layout.fingerprint:
            raise UsageError(
                "this firmware was generated from another model, or with other settings. Leave out "
                "--build, or run `hil build` again with the options of this command."
            )
