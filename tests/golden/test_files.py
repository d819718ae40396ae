"""Today's commands take the files that users wrote, or were given, with release 4f1fe29.

The firmware's side is in tests/firmware/test_golden.py.
"""

import json
import lzma
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from hil.files.paths import state_dir
from hil.radio import decode
from hil.weights import load_weights

GOLDEN = Path(__file__).parent / "4f1fe29"
EXPECTED = json.loads((GOLDEN / "files.json").read_text())
BOARD = ("--bench", "virtual")
STORE_OFFSET = 0x110000  # of the data partition, in the chip's flash


def unpack(name):
    return lzma.decompress((GOLDEN / f"{name}.xz").read_bytes())


def extract(name, folder):
    """Returns the archive's one top folder."""
    with tarfile.open(GOLDEN / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
        return folder / archive.getnames()[0]


def answer(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def passed_cases(results):
    assert results["verdict"] == "passed"
    return [case["name"] for case in results["boards"][0]["cases"] if case["outcome"] == "passed"]


@pytest.mark.parametrize(
    ("template", "case"), [("learner", "matches_the_reference"), ("prints", "own_measurements")]
)
def test_a_project_that_hil_init_wrote_passes_unchanged(hil, tmp_path, template, case):
    project = extract(f"init-{template}", tmp_path)
    results = answer(hil("run", *BOARD, "--json", cwd=project))
    assert case in " ".join(passed_cases(results))
    assert not results["partial"]


def test_a_projects_job_resumes_and_ends_with_the_same_export(hil, tmp_path):
    project, expected = extract("init-learner", tmp_path), EXPECTED["project"]
    (state_dir() / "virtual.flash").write_bytes(b"\xff" * STORE_OFFSET + unpack("project.bin"))
    options = ("--steps", 3000, "--checkpoint-every", 500, "--hidden", 16)
    result = answer(hil("train", *BOARD, *options, "--json", cwd=project))
    assert result["resumed_step"] >= expected["resumed_step"]
    # The project calls the host's tanhf() and expf(), whose last bit differs between C libraries.
    assert result["heldout_loss"] == pytest.approx(expected["heldout_loss"], rel=1e-3)
    then = safetensors.numpy.load(unpack("project.safetensors"))
    exported = answer(hil("export", *BOARD, "--json", cwd=project))
    now = safetensors.numpy.load_file(project / exported["path"])
    assert now.keys() == then.keys()
    for name in then:
        np.testing.assert_allclose(now[name], then[name], atol=1e-3, strict=True)


def test_a_hil_toml_keeps_its_meaning(hil, tmp_path):
    project = extract("init-prints", tmp_path)
    shutil.copy(GOLDEN / "hil.toml", project)
    board = answer(hil("run", *BOARD, "--json", cwd=project))["boards"][0]
    measured = {each["name"]: each for each in board["measurements"]}
    assert board["learner"] == "curve.fit_2"
    assert (measured["worst_error"]["unit"], measured["worst_error"]["maximum"]) == ("V", 0.25)
    assert measured["final_loss"]["maximum"] == 0.2


def test_a_recordings_file_gives_the_same_verdicts(hil, tmp_path):
    options = ("--recordings", extract("recordings", tmp_path) / "pump.toml", "--json")
    done = hil("run", *BOARD, "--learner", "vibration", *options, "--", "-k", "test_recording")
    names = ("tuesday.csv", "worn.csv", "unplugged.csv")
    assert passed_cases(answer(done)) == [f"test_recording[{name}]" for name in names]


@pytest.mark.parametrize("name", EXPECTED["text_weights"])
def test_exported_text_weights_give_the_same_logits_and_text(tmp_path, name):
    expected, path = EXPECTED["text_weights"][name], tmp_path / "model.safetensors"
    path.write_bytes(unpack(f"{name}.safetensors"))
    weights = load_weights(path)
    assert weights.facts == expected["facts"]
    assert weights.logits("Qapla")[-1] == pytest.approx(expected["logits"], abs=1e-8)
    assert weights.generate("Qapla", 40, seed=2) == expected["text"]


@pytest.mark.parametrize("message", EXPECTED["radio_messages"])
def test_a_radio_message_decodes_to_the_same_fields(message):
    assert decode(bytes.fromhex(message)).items() >= EXPECTED["radio_messages"][message].items()


def test_the_javascript_formatter_decodes_the_same_fields(formatter):
    messages = EXPECTED["radio_messages"]
    inputs = [{"bytes": list(bytes.fromhex(message)), "fPort": 1} for message in messages]
    for decoded, fields in zip(formatter("decodeUplink", inputs), messages.values(), strict=True):
        assert decoded["data"].items() >= fields.items()


def test_the_jobs_that_hil_run_resumes_are_golden(root):
    copies = sorted((root / "fixtures/stored-jobs").glob("*.xz"))
    assert copies
    for copy in copies:
        assert copy.read_bytes() == (root / "tests/golden/4f1fe29" / copy.name).read_bytes()
