"""What the memory plan promises."""

import pytest
from torch import nn

from benchmarks.reference_models import MODELS, keywords
from hil.model.plan import INTERNAL_BYTES
from hil.model.program import Options, compile_model


def plan_of(module, shape, **options):
    return compile_model(module, shape, Options(**options)).plan


@pytest.mark.parametrize(("precision", "most_bytes"), [("float32", 700_000), ("int8", 400_000)])
def test_the_keyword_model_stays_small(precision, most_bytes):
    plan = plan_of(keywords(), (32, 48), precision=precision)
    assert plan.internal_bytes + plan.psram_bytes <= most_bytes


def test_a_model_with_only_its_last_layer_trainable_needs_no_psram():
    module = keywords()
    module[:-1].requires_grad_(False)
    assert plan_of(module, (32, 48), psram_bytes=0).psram_bytes == 0


def test_a_plan_leaves_the_internal_ram_that_is_reserved():
    assert plan_of(keywords(), (32, 48)).internal_bytes > 176 << 10
    assert plan_of(keywords(), (32, 48), reserved_bytes=64 << 10).internal_bytes <= 176 << 10


def test_a_plan_leaves_room_for_the_records_of_many_parameters():
    deep = nn.Sequential(*(nn.Linear(32, 32) for _ in range(64)))
    assert plan_of(deep, (32,)).internal_bytes <= 228 << 10


@pytest.mark.parametrize("batch", [1, 7, 16])
@pytest.mark.parametrize("name", MODELS)
def test_a_plan_keeps_within_internal_ram(name, batch):
    model = MODELS[name]
    plan = plan_of(model.build(), model.input_shape, loss=model.loss, batch=batch)
    assert plan.internal_bytes <= INTERNAL_BYTES
    assert 1 <= plan.examples_per_pass <= batch


def test_a_layer_updates_only_what_is_its_own_and_comes_from_one_matmul():
    shared = nn.Linear(4, 4)
    module = nn.Sequential(
        nn.Conv1d(4, 4, 3, groups=2), shared, shared, nn.Flatten(), nn.Linear(16, 3)
    )
    names = {each.name for each in plan_of(module, (4, 6)).updated_by_layer}
    assert names == {"0.bias", "4.weight", "4.bias"}
