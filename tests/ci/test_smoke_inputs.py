import json
import os
import subprocess
import sys

import pytest

SHOW = "import json, os, sys; print(json.dumps([os.getppid(), *sys.argv[1:]]))"


@pytest.fixture
def smoke_inputs(root):
    def run(inputs):
        text = inputs if isinstance(inputs, str) else json.dumps(inputs)
        command = [sys.executable, "-S", root / "ci/smoke_inputs.py", sys.executable, "-c", SHOW]
        environment = {**os.environ, "SMOKE_INPUTS": text}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ({"compact": False, "steps": "", "lr": None}, []),
        ({"compact": True, "steps": " 500\n"}, ["--compact", "--steps=500"]),
        ({"compact": "false", "lr": "5e-2", "seed": 0}, ["--lr=5e-2", "--seed=0"]),
        ({"corpus": "my texts/Qapla ñ.txt"}, ["--corpus=my texts/Qapla ñ.txt"]),
        ({"corpus": "--force"}, ["--corpus=--force"]),
    ],
)
def test_inputs_become_options_of_the_same_process(smoke_inputs, inputs, options):
    assert json.loads(smoke_inputs(inputs).stdout) == [os.getpid(), *options]


@pytest.mark.parametrize(
    "inputs",
    [
        {"steps": "5 --force"},
        {"steps": "1,000"},
        {"lr": "nan"},
        {"corpus": "$(id)"},
        {"corpus": "{env:HOME}"},
        {"corpus": "a\n::warning::b ##[warning]c"},
        {"compact": "yes"},
        {"force": True},
        "[]",
        "",
    ],
)
def test_a_bad_input_runs_nothing(smoke_inputs, inputs):
    done = smoke_inputs(inputs)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("::error title=Bad input::")
    assert "##[" not in line


def test_each_of_the_workflows_inputs_is_an_option_of_hil_smoke(smoke_inputs, workflows, hil):
    declared = workflows["smoke"][True]["workflow_dispatch"]["inputs"]
    inputs = {name: form["type"] == "boolean" or "8" for name, form in declared.items()}
    _, *options = json.loads(smoke_inputs(inputs).stdout)
    assert len(options) == len(declared)
    assert hil("smoke", *options, "--help").returncode == 0
