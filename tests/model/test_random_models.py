"""Random models match PyTorch. HIL_RANDOM_MODELS=500 tries more of them."""

import os

import pytest

from .comparison import check_model
from .random_models import random_model


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@pytest.mark.parametrize("seed", range(int(os.environ.get("HIL_RANDOM_MODELS", 30))))
def test_outputs_and_gradients_match_pytorch(seed):
    module, shape, options = random_model(seed)
    spare_bytes = (None, 0, 6000)[seed % 3]
    check_model(module, shape, seed=seed, spare_bytes=spare_bytes, **options)
