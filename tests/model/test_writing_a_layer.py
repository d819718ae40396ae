"""The layer of docs/writing-a-layer.md works as it is printed."""

import re
from unittest import mock

import pytest
from torch import nn

from hil.model.graph import RULES

from . import comparison, driver


class RunningSums(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Conv1d(3, 5, 2), nn.Linear(30, 4)

    def forward(self, x):
        return self.after(self.before(x).cumsum(1).cumsum(2).flatten(1))


@pytest.mark.parametrize("spare_bytes", [None, 0])
def test_the_manuals_layer_matches_pytorch(root, monkeypatch, spare_bytes):
    blocks = dict(
        re.findall(r"(?s)```(\w+)\n(.*?)```", (root / "docs/writing-a-layer.md").read_text())
    )
    monkeypatch.setattr(
        comparison, "build", lambda text, *more: driver.build(blocks["c"] + text, *more)
    )
    with mock.patch.dict(RULES):
        exec(blocks["python"], {})
        comparison.check_model(RunningSums(), (3, 7), spare_bytes=spare_bytes)
