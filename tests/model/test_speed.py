"""What a step costs. The counts are exact, so a failure is never noise."""

import pytest

from benchmarks.model_speed import CASES, measure
from benchmarks.reference_models import keywords
from hil.model.plan import Use
from hil.model.program import Options, compile_model


@pytest.mark.xtensa
@pytest.mark.parametrize(
    ("name", "precision", "step_ms", "projected_ms"),
    [
        ("mlp", "float32", 0.65, 0.85),
        ("keywords", "float32", 54, 85),
        ("keywords", "int8", 21, 32),
        ("autoencoder", "float32", 52, 139),
        ("autoencoder", "int8", 30, 111),
        ("keywords-last-layer", "int8", 4.5, 7.1),
        ("ds_cnn-frozen", "int8", 4.5, 5.9),
    ],
)
def test_a_step_keeps_to_its_budget(name, precision, step_ms, projected_ms, tmp_path):
    speed = measure(CASES[name], precision, tmp_path, steps=3)
    assert speed.step_ms <= step_ms
    assert speed.projected_ms <= projected_ms


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_frozen_layers_have_no_gradient_or_state_and_the_backward_pass_stops_at_them(precision):
    module = keywords()
    module[:4].requires_grad_(False)
    program = compile_model(module, (32, 48), Options(precision=precision))
    for use in (Use.GRADIENTS, Use.OPTIMIZER):
        assert {row.layer for row in program.plan.rows if row.use == use} == {"4", "8"}
    assert min(step.layer.name for step in program.training.backward) == "4"
    assert not program.training.backward[-1].layer.input.needs_gradient
