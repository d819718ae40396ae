"""The lock-step check of a generated model against its module. docs/pytorch.md describes it.

Only single steps are compared, each from the board's own state. Adam turns a gradient's rounding
noise into a whole step, so two correct runs part within a few steps."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.board import Board
from hil.checks.budgets import Effort
from hil.errors import FirmwareError
from hil.model.int8.log import quantized_steps
from hil.model.int8.reference import INPUT
from hil.oracle.comparison import (
    HELDOUT_LOSS,
    LOSS,
    Array,
    Expected,
    Findings,
    Origin,
    compare,
    is_wrong,
    one_of_each,
)
from hil.oracle.expectations import DivergedError, Key, Model
from hil.procedures.lockstep.board_model import drawn_batch, heldout_sample, noisy_weights
from hil.protocol.error_codes import RefusedError
from hil.pytorch.board_module import BoardModule, heldout_outputs
from hil.pytorch.int8 import ROUNDING, as_stored, rounded_operand, sized_rounding
from hil.pytorch.optimizers import MOMENTS
from hil.pytorch.reference import ModuleReference, moment_name, probe_name
from hil.results.model import Gap, TensorError

_MAX_STEPS_COMPARED = 12
_SHARE_OF_SCHEDULE_TIME = 0.25  # how much of the effort's time goes to training between those
_EVALUATED_EXAMPLES, _OUTPUT_EXAMPLES = 40, 4
_PROBE_SHARE = 0.02  # of the tolerance, since a mean hides most of an element's error
_LOSS_ROUNDING = 1e-6
_OUTPUTS = "the output in eval mode"
_EVAL_INPUTS = "a layer's input in eval mode"
_LARGEST_SUM = float(np.finfo(np.float32).max)
_MAX_NAMED = 6


def check_module(board: Board, reference: ModuleReference, effort: Effort) -> Findings:
    """Compares the first steps of the reference's schedule, steps that are spread over the rest,
    and one from perturbed weights, since fresh weights hide some bugs."""
    check, steps = _start(board, reference), reference.settings.steps
    count = min(_MAX_STEPS_COMPARED, effort.lockstep_bytes // check.board_module.step_bytes)
    # The second step is always among them, since it shows stale state from the first.
    spread = np.linspace(1, steps - 1, max(1, count - 1)).round()
    chosen = sorted({0, *(min(int(step), steps - 1) for step in spread)})
    seconds = effort.schedule_s * _SHARE_OF_SCHEDULE_TIME / len(chosen)
    deadline = time.monotonic() + effort.schedule_s
    reason = "it compares single steps, as the effort's lockstep_bytes and schedule_s allow"
    sound = check.model
    try:
        for step in chosen:
            if time.monotonic() > deadline and 1 < step < chosen[-1]:
                continue
            check.go_to(step, seconds)
            check.compare_step()
            sound = check.model if step == 0 else sound
            if check.failed:
                return check.findings()
        check.compare_evaluation()
    except DivergedError:  # The run itself will show that.
        reason = f"the run diverges after step {check.step:,}"
    compared = check.compared
    if not check.failed:
        check.compare_from_perturbed(sound, steps // 2)
    summary = (
        f"The module and PyTorch's optimizer matched the board in {compared:,} of the schedule's "
        f"{steps:,} steps{', and in one from perturbed weights' * (check.compared > compared)}."
    )
    name = f"{steps - compared:,} of {steps:,} steps in the lock-step check"
    gaps = (Gap(kind="code", name=name, reason=reason),) * (compared < steps)
    return check.findings() + Findings(gaps=gaps, summary="" if check.failed else summary)


def _start(board: Board, reference: ModuleReference) -> "_Check":
    """A board that has no memory to log an int8 batch's roundings is checked on a smaller one."""
    try:
        return _Check(board, reference)
    except RefusedError as error:
        job = reference.settings
        if error.cause != "no-memory" or job.precision != "int8" or job.batch <= 2:
            raise
    reference.settings = job.changed(batch=(job.batch + 1) // 2)
    return _start(board, reference)


class _Check:
    def __init__(self, board: Board, reference: ModuleReference) -> None:
        self._board, self._reference, self._job = board, reference, reference.settings
        self._tolerance: float = board.learner.tolerance
        self._errors: list[TensorError] = []
        self._label = ""
        self.board_module = BoardModule(board, self._job, reference.program)
        self.step, self.model = 0, self.board_module.initial  # where the board is now
        self.compared = 0

    @property
    def failed(self) -> bool:
        return any(map(is_wrong, self._errors))

    @property
    def _state(self) -> str:
        return f"{self._label}step {self.step} of {self._job.steps}"

    def go_to(self, step: int, seconds: float) -> None:
        """Trains towards the step for about this long, and skips what is then left."""
        if step == self.step:
            return
        deadline, stride = time.monotonic() + seconds, 1
        while self.step < step and time.monotonic() < deadline:
            steps = min(stride, step - self.step)
            if not self._train(steps):
                raise DivergedError
            self.step, stride = self.step + steps, 2 * stride
        self.model = self.board_module.read()
        if self.step < step:
            self.board_module.restore(step, self.model)
            self.step = step

    def _train(self, steps: int, *, probe: bool = False) -> tuple[float, ...]:
        """Returns the losses, or none if the board stopped because one was not finite."""
        try:
            return self._board.train(steps, probe=probe).losses
        except FirmwareError as error:
            if error.cause != "not-finite":
                raise
            return ()

    def compare_step(self) -> None:
        before, job = self.model, self._job
        batch = drawn_batch(self._board.data.train, job.batch, job.seed, self.step)
        losses = self._train(1, probe=True)
        after, gradients = self.board_module.read(), self.board_module.gradients()
        reported: dict[Key, Any] = {("activation", LOSS): losses or math.nan, **after.by_key()}
        reported |= {("gradient", name): values for name, values in gradients.items()}
        finite = {name: values for name, values in gradients.items() if np.isfinite(values).all()}
        self._reference.roundings = self.board_module.roundings(before)
        moments = MOMENTS[job.optimizer][: self._reference.program.options.moments]
        quantized = {
            each: [moment_name(each.name, moment) for moment in moments]
            for each in self._reference.program.parameters
            if each.quantized and not each.frozen
        }
        for allowed in self._reference.of_step(before, batch, self.step, finite):
            expected = as_stored(allowed, quantized, before, after, self.step)
            reported |= {key: 0 for key in expected if key[0] == ROUNDING}
            errors = self._compare(reported, expected, self._tolerance)
            if not any(map(is_wrong, errors)):
                break
        else:  # The probes only locate a fault, so they can raise no alarm by themselves.
            probes = self.board_module.probes()
            errors += self._compare(probes, expected, _PROBE_SHARE * self._tolerance)
        self._errors += errors
        self.step, self.model, self.compared = self.step + 1, after, self.compared + 1

    def compare_from_perturbed(self, model: Model, step: int) -> None:
        weights = noisy_weights(model.weights, self._job.seed)
        weights |= {name: np.abs(x) for name, x in weights.items() if name.endswith("running_var")}
        self.step, self.model = step, self.board_module.storable(Model(weights, model.state))
        self.board_module.restore(step, self.model)
        self._label = "perturbed weights, "
        try:
            self.compare_step()
        except DivergedError:
            return
        if not self.failed:
            self.compare_evaluation()

    def compare_evaluation(self) -> None:
        client, heldout = self._board.client, self._board.data.heldout
        few = heldout_sample(heldout, min(_OUTPUT_EXAMPLES, len(heldout)))
        most = self._job.batch if self.model.quantized else _EVALUATED_EXAMPLES  # that a log holds
        many = heldout_sample(heldout, min(most, _EVALUATED_EXAMPLES, len(heldout)))
        found, wanted = [], []
        misfits: list[Array] = []
        for index in range(len(few)):
            found.append(heldout_outputs(client, self._reference.program, len(few), only=index))
            wanted.append(self._infer(few[index : index + 1])[0])
            misfits += self._reference.misfits.values()
        outputs = np.concatenate(wanted)
        self._reference.roundings = None
        if not abs(self._reference.infer(self.model.weights, many)[1]) < _LARGEST_SUM / len(many):
            return
        expected = {("activation", _OUTPUTS): Expected(outputs, float(np.abs(outputs).max()))}
        reported: dict[Key, Any] = {("activation", _OUTPUTS): np.concatenate(found)}
        if np.isfinite(found).all():
            reported["activation", HELDOUT_LOSS] = client.evaluate(len(many)).loss
            _, loss = self._infer(many)
            misfits += self._reference.misfits.values()
            rounding = _LOSS_ROUNDING * (
                float(np.mean(outputs**2)) if self._job.loss == "mse" else 1
            )
            expected["activation", HELDOUT_LOSS] = Expected(loss, abs(loss), rounding)
        if misfits:
            expected[ROUNDING, _EVAL_INPUTS] = sized_rounding(Expected(np.max(misfits), 1))
            reported[ROUNDING, _EVAL_INPUTS] = 0
        self._errors += self._compare(reported, expected, self._tolerance)

    def _infer(self, examples: NDArray[Any]) -> tuple[Array, float]:
        """Asks the reference about the examples that the board has just been given."""
        self._reference.roundings = self.board_module.roundings(self.model, len(examples))
        return self._reference.infer(self.model.weights, examples)

    def _compare(
        self, reported: dict[Key, Any], expected: dict[Key, Expected], tolerance: float
    ) -> list[TensorError]:
        return [
            compare(self._state, *key, reported[key], each, tolerance)
            for key, each in expected.items()
            if key in reported
        ]

    def findings(self) -> Findings:
        return Findings(one_of_each(self._errors), origin_of=_Layers(self._reference).origin_of)


class _Layers:
    """Places each value in a step, by the order in which the module calls its layers."""

    def __init__(self, reference: ModuleReference) -> None:
        self._modules = dict(reference.module.named_modules())
        self._order = {name: number for number, name in enumerate(reference.calls)}
        learning = [each for each in reference.program.parameters if not each.frozen]
        self._learning = {each.name.rpartition(".")[0] for each in learning}
        # The firmware lists its parameters in the order in which the forward pass uses them.
        self._first_use: dict[str, int] = {}
        for number, each in enumerate(reference.program.parameters):
            self._first_use.setdefault(each.name.rpartition(".")[0], number)
        self._weight_owners = {
            layer.name: layer.fields["weight"].name.rpartition(".")[0]
            for layer in quantized_steps(reference.program.training.forward)
        }

    def origin_of(self, error: TensorError) -> Origin:
        owner = error.tensor.rpartition(".")[0]
        if error.tensor in (_OUTPUTS, _EVAL_INPUTS, HELDOUT_LOSS):
            code = "evaluate()" if error.tensor == HELDOUT_LOSS else "the forward pass in eval mode"
            return Origin((4, (_EVAL_INPUTS, _OUTPUTS, HELDOUT_LOSS).index(error.tensor)), code)
        if error.tensor == LOSS:
            return Origin((1,), "the loss, or in the forward pass after the last layer")
        if error.quantity == ROUNDING:
            return self._origin_of_rounding(*rounded_operand(error.tensor))
        if error.quantity == "activation":
            name = error.tensor.removeprefix(probe_name(""))
            return Origin((0, self._order[name], 0), f"the forward pass of {self._named(name)}")
        if error.quantity == "change" and error.tensor.endswith(("running_mean", "running_var")):
            code = f"the running statistics of {self._named(owner)}"
            return Origin((0, self._order.get(owner, 0), 1), code)
        if error.quantity == "gradient":
            code = f"the backward pass of {self._named(owner)}{self._or_what_follows(owner)}"
            return Origin((2, -self._first_use[owner], 0), code)
        if error.quantity == "momentum":
            return Origin((3, 0), "the optimizer's update of its state")
        return Origin((3, 1), "the optimizer's update of the weights, or its schedule")

    def _origin_of_rounding(self, layer: str, operand: str) -> Origin:
        owner = self._weight_owners[layer]
        if operand == INPUT:
            place = self._order.get(layer, self._order.get(owner, len(self._order)))
            return Origin((0, place, -1), f'the forward pass of layer "{layer}", or just before it')
        code = f"the backward pass of {self._named(owner)}{self._or_what_follows(owner)}"
        return Origin((2, -self._first_use[owner], -1), code)

    def _or_what_follows(self, owner: str) -> str:
        """A layer's gradient comes through those that follow it, as far as the next that learns."""
        following = []
        for name in list(self._order)[self._order.get(owner, len(self._order)) + 1 :]:
            if name in self._learning or not any(self._modules[name].children()):
                following.append(self._named(name))
            if name in self._learning or len(following) == _MAX_NAMED:
                break
        return f", or of what follows it: {', '.join(following) or 'the loss'}"

    def _named(self, name: str) -> str:
        kind = type(self._modules[name]).__name__
        return f'layer "{name}" ({kind})' if name else f"the model's own parameters ({kind})"
