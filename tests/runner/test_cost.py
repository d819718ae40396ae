"""What a default run costs a real board: counted on the virtual one, and projected."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from hil.bench.session import connect
from hil.checks.budgets import load_budgets
from hil.checks.projection import Counts
from hil.job import Job
from hil.learners.text.corpus import load_corpus
from hil.learners.text.job_spec import TextJobSpec
from hil.learners.text.suite import job_specs
from hil.project.choices import BoardChoice, BuildChoice
from hil.protocol.baud import FAST_BAUDS
from hil.results.model import LEFT_TO_VIRTUAL

pytestmark = pytest.mark.xtensa

# These are assumptions, not projections: the flash chip's typical times, which the virtual board
# also takes, a UART bridge that holds the highest rate, a restart, and SHA-256.
ASSUMED_SECONDS_EACH = {
    "reboot": 1.5, "serial_s": 1, "hashed_bytes": 0.5e-6,
    "block_erases": 0.239, "sector_erases": 0.045, "written_bytes": 1.4e-3 / 256,
}  # fmt: skip
PAUSE_S = 3.5  # the harness waits this long for training to go on after an export
PSRAM_TEST_S = 1.0  # the most that the firmware spends on it


@dataclass(frozen=True)
class Cost:
    default_steps: float  # all the arithmetic, in steps of the default model
    seconds: dict[str, float]
    counts: dict[str, float]
    output: str


def quiet(_):
    pass


def real_effort():
    """Returns a budget file that asks as much of a virtual board as of a real one."""
    effort = load_budgets(None, "esp32s3").effort.model_dump(exclude_none=True)
    del effort["checkpoint_floor_s"]  # the port sets it
    return "[virtual.effort]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in effort.items())


def projected_step_s(client, spec):
    spec.configure(client)
    client.train(1, count=True)
    client.wait()
    return Counts.from_counters(client.counters()).project().total_s


@pytest.fixture(scope="module")
def cost_of(tmp_path_factory):
    """Gives a command's cost. A step's time is projected as `hil profile` does it."""
    corpus = load_corpus(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HIL_STATE_DIR", str(tmp_path_factory.mktemp("xtensa")))
        with connect(BoardChoice(bench="xtensa").target(), quiet) as session:
            session.provision(BuildChoice().make("xtensa", quiet))
            step_s = projected_step_s(session.client, TextJobSpec(Job(), corpus))
            # Nearly all sequences are the soak test's, whose model has next to no arithmetic. This
            # is on the high side, since the counters' own instructions are in it.
            sequence_s = projected_step_s(session.client, job_specs.least(seed=1))

    @functools.cache
    def count(command):
        folder = tmp_path_factory.mktemp(command)
        (folder / "real.toml").write_text(real_effort())
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        uart = {"HIL_VIRTUAL_BAUD": str(FAST_BAUDS[0])}
        done = subprocess.run(
            [sys.executable, "-m", "hil", command, "--bench", "virtual", "--budgets", "real.toml"],
            env=os.environ | {"PYTEST_PLUGINS": "tally", "PYTHONPATH": paths} | uart,
            cwd=folder, capture_output=True, text=True, timeout=300,
        )  # fmt: skip
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        counts = json.loads((folder / "tally.json").read_text())
        steps = counts["mac"] / Job().step_mac(corpus.vocab)
        seconds = {name: counts[name] * each for name, each in ASSUMED_SECONDS_EACH.items()}
        seconds["arithmetic"] = steps * step_s + counts["sequences"] * sequence_s
        seconds |= {"pause": PAUSE_S, "psram_test": PSRAM_TEST_S}
        return Cost(steps, seconds, counts, done.stdout + done.stderr)

    return count


@pytest.mark.parametrize(("command", "its_steps"), [("run", 20), ("smoke", 36)])
def test_it_trains_few_steps_and_wears_the_flash_little(cost_of, command, its_steps):
    cost = cost_of(command)
    print({key: n for key, n in cost.counts.items() if key.endswith(("erases", "wear", "reboot"))})
    assert its_steps < cost.default_steps <= 60
    assert cost.counts["worst_wear"] <= 100


@pytest.mark.parametrize(("command", "most_s"), [("run", 100), ("smoke", 150)])
def test_it_costs_a_real_board_a_few_minutes(cost_of, command, most_s):
    seconds = cost_of(command).seconds
    total_s = sum(seconds.values())
    print(f"hil {command}: {total_s:.0f} s", {name: round(s) for name, s in seconds.items()})
    assert total_s <= most_s


@pytest.mark.parametrize("command", ["run", "smoke"])
def test_the_verdict_names_what_is_left_to_a_virtual_board(cost_of, command):
    said = " ".join(cost_of(command).output.split())
    left_out = next(line for line in said.split("not exercised: ") if LEFT_TO_VIRTUAL in line)
    assert "a run of over 65,536 steps" in left_out
    assert "a stored job that diverges" in left_out
    assert ("failing flash" in left_out) == (command == "run")
    assert "Checks left to the virtual board: " in said
