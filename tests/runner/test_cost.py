"""What a default run asks of a real board, counted from its requests in nominal multiply-adds."""

import os

import pytest

from hil.job import Job

TALLY = """
import pathlib
from hil.job import Job
from hil.protocol.exchange import Exchange

ask, model, mac = Exchange.ask, {}, 0


def counting(self, verb, keys, *timeouts):
    global mac
    reply = ask(self, verb, keys, *timeouts)
    if verb in ("corpus", "configure"):
        model.update(keys)
    if verb == "selftest":
        mac += Job().sequence_mac(31)  # their models are a fraction of one sequence
    elif verb in ("train", "eval", "sample"):
        sequence = Job(model["width"], model["context"]).sequence_mac(model["vocab"])
        if verb == "train":
            mac += keys.get("steps", model["steps"]) * model["batch"] * sequence
        else:
            mac += (reply.integer("windows") if verb == "eval" else keys["length"]) * sequence // 3
    pathlib.Path("mac").write_text(str(mac))
    return reply


Exchange.ask = counting
"""


@pytest.mark.parametrize(("command", "its_own_steps"), [("run", 20), ("smoke", 36)])
def test_it_costs_at_most_sixty_steps(hil, tmp_path, command, its_own_steps):
    (tmp_path / "tally.py").write_text(TALLY)
    environment = os.environ | {"PYTEST_PLUGINS": "tally", "PYTHONPATH": str(tmp_path)}
    assert hil(command, "--bench", "virtual", env=environment).returncode == 0
    steps = int((tmp_path / "mac").read_text()) / Job().step_mac(31)
    print(f"hil {command} costs {steps:.1f} steps")
    assert its_own_steps < steps <= 60
