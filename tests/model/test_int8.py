"""Int8 models match PyTorch under their own roundings. HIL_RANDOM_MODELS=500 tries more."""

import os

import pytest
import torch
from torch import nn

from .int8_comparison import check_int8_model
from .random_models import random_model

pytestmark = pytest.mark.filterwarnings("ignore:Using padding=.same.")


@pytest.mark.parametrize("seed", range(int(os.environ.get("HIL_RANDOM_MODELS", 9))))
def test_a_random_model_matches_pytorch(seed):
    module, shape, options = random_model(seed)
    check_int8_model(module, shape, seed=seed, spare_bytes=(None, 0, 6000)[seed % 3], **options)


@pytest.mark.parametrize("spare_bytes", [None, 0])
def test_frozen_batch_norms_are_folded_into_convolutions(spare_bytes):
    torch.manual_seed(1)
    body = nn.Sequential()
    for inputs, outputs, groups, relu in ((3, 7, 1, 1), (7, 14, 7, 1), (14, 14, 14, 0)):
        norm = nn.BatchNorm2d(outputs)
        for each in (norm.weight, norm.bias, norm.running_mean):
            each.data.normal_()
        norm.running_var.uniform_(0.5, 2)
        body.extend([nn.Conv2d(inputs, outputs, 3, padding=1, groups=groups), norm])
        body.extend([nn.ReLU()] * relu)
    module = nn.Sequential(body.requires_grad_(False), nn.Flatten(), nn.Linear(14 * 5 * 6, 3))
    program = check_int8_model(module, (3, 5, 6), spare_bytes=spare_bytes)
    assert "nn_batch_norm_forward" not in program.source
