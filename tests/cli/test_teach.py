"""hil deploy, teach, predict, status and export, on the `learner` template and a PyTorch model."""

import json

import numpy as np
import pytest

from hil.errors import UsageError
from hil.files.paths import state_dir
from hil.protocol.dataset import Examples
from hil.protocol.signature import Signature
from hil.protocol.state_dict import StateDictLayout


@pytest.fixture
def project(hil, tmp_path, monkeypatch):
    """Runs a command in a new project, checks its exit code, and returns its JSON."""
    assert hil("init", "circle", "--template", "learner").returncode == 0
    monkeypatch.setenv("HIL_BENCH", "virtual")
    folder = tmp_path / "circle"
    rows = np.loadtxt(folder / "data.csv", delimiter=",", skiprows=1)[:50]
    np.savetxt(folder / "flipped.csv", np.c_[rows[:, :2], 1 - rows[:, 2]], delimiter=",")
    rows[39, 2] = 2
    np.savetxt(folder / "last-is-wrong.csv", rows, delimiter=",")

    def run(line, exit_code=0):
        done = hil(*line.split(), "--json", cwd=folder)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    run.folder = folder
    return run


def test_a_board_is_taught_guarded_exported_and_restored(project):
    first = project("teach --data data.csv")  # The board is blank, so it learns from scratch.
    assert (first["examples"], first["steps"], first["train_loss"] < 0.2) == (240, 1000, True)
    predicted = project("predict")
    assert (np.shape(predicted["outputs"]), predicted["accuracy"] > 90) == ((60, 1), True)

    assert "example 39 has 2" in project("teach --data last-is-wrong.csv", 2)["error"]
    assert "hil export" in project("deploy", 3)["error"]
    exported = project("export")
    saved = np.load(project.folder / exported["examples_path"])
    assert (saved["x"].shape, saved["y"].sum()) == ((240, 2), first["classes"]["1"])

    deployed = project("deploy --init model.safetensors")
    assert (deployed["classes"], deployed["rehearsal_examples"]) == (first["classes"], 300)
    assert project("teach --forget new")["examples"] == 240
    assert project("status")["guarded"] is False
    bad = project("teach --forget all --data flipped.csv", 1)
    assert (bad["cause"], bad["weights_sha256"]) == ("rejected", first["weights_sha256"])

    # --force saves a copy of the job, which holds its examples too.
    assert project("deploy --force")["examples"] == 0
    (copy,) = state_dir().glob("saved-jobs/*")
    project(f"recover {copy}")
    status = project("status")
    assert (status["examples"], status["classes"], status["guarded"]) == (40, bad["classes"], True)


@pytest.mark.parametrize(
    ("x", "y", "complaint"),
    [
        ([[1, 2]], [0], "an input has 2 values here, and the board's model takes 3"),
        ([[1, 2, 3]], [0, 1], "1 inputs and 2 labels"),
        ([[1, 2, 3], [1, 2, 9]], [0, 1], "example 1 has 9, but an id is from 0 to 8"),
        ([[1, 2, 3]], [4], "example 0 has 4, but a label is from 0 to 3"),
        ([[1, 2, 3]], [0.5], "a label must be a whole number"),
        ([[1, 2, np.nan]], [0], "example 0 has nan"),
    ],
)
def test_a_bad_example_is_named(x, y, complaint):
    signature = Signature(16, 3, "int32", 9, outputs=4, label="class", labels=1, classes=4)
    with pytest.raises(UsageError, match=complaint):
        signature.rows((np.array(x), np.array(y)))


OWN_TEST = """
import numpy as np

def test_it_learns_a_corner_that_its_data_lacks(board):
    corner = np.random.default_rng(0).uniform(1.5, 2, (20, 2))
    board.train()
    assert (board.predict(corner) < 0).all()
    assert board.teach((corner, np.ones(20)), steps=1000, lr=0.1, max_drop=10).examples == 20
    board.reboot()
    assert (board.predict(corner) > 0).all()
"""


def test_the_suite_finds_a_prediction_that_is_wrong_or_that_a_reset_changes(hil, project):
    main = project.folder / "main/main.c"
    buggy = "static float s; if (!s) s = 0.1f + weights.b2[0] / 100; outputs[0] = s + forward"
    main.write_text(main.read_text().replace("outputs[0] = forward", buggy))
    (project.folder / "test_corner.py").write_text(OWN_TEST)
    file = project.folder / "hil.toml"
    file.write_text(f'tests = ["test_corner.py"]\n{file.read_text()}')
    chosen = "predictions or lesson or full_store or in_teaching or corner"
    assert hil("run", "--", "-k", chosen, cwd=project.folder).returncode == 1
    (board,) = json.loads((project.folder / "results/results.json").read_text())["boards"]
    failed = {
        case["name"]: case["message"] for case in board["cases"] if case["outcome"] != "passed"
    }
    assert (len(board["cases"]), len(failed)) == (5, 2), board["cases"]
    assert "`predict` is wrong" in failed["test_predictions_match_the_reference"]
    assert "other outputs" in failed["test_a_lesson_is_learned_and_outlives_a_reset"]


MODEL = """
import numpy as np
from torch import nn
from hil.learner import Examples, Learner

class Blobs(Learner):
    def load(self, path, settings):
        file = np.load(path)
        self.classes = len(set(file["y"])) + 1  # so that new data would give another model
        return Examples(**{str(part): (file["x"], file["y"]) for part in file["parts"]})

    def model(self, settings):
        return nn.Sequential(nn.Flatten(), nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, self.classes))
"""


def test_an_int8_model_is_taught_a_class_alone_and_gets_its_examples_back(hil, tmp_path):
    def run(line, exit_code=0):
        done = hil(*line.split(), "--bench", "virtual", "--json")
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def save(name, labels, *parts, shape=(2, 3)):
        x = 3 * np.eye(6)[labels] + np.random.default_rng(0).normal(0, 0.3, (len(labels), 6))
        np.savez(tmp_path / name, x=x.reshape(-1, *shape), y=labels, parts=parts)

    (tmp_path / "learner.py").write_text(MODEL)
    (tmp_path / "hil.toml").write_text(
        'name = "blobs"\npython = "learner.py"\ndata = "old.npz"\n'
        '[settings]\nsteps = 100\nlr = 0.02\nprecision = "int8"'
    )
    save("old", [0, 1, 2] * 10, "train", "heldout")
    save("new", [3, 3], "train")
    save("transposed", [3], "heldout", shape=(3, 2))
    run("train")
    taught = run("teach --data new.npz")
    assert (taught["classes"], taught["steps"], taught["added_accuracy"]) == ({"3": 2}, 300, 100)
    assert "has the shape (3, 2) here" in run("predict --data transposed.npz", 2)["error"]
    run("export")
    deployed = run("deploy --init model.safetensors")
    assert (deployed["classes"], deployed["new_examples"]) == ({"3": 2}, 0)


def test_each_id_of_a_generated_model_has_its_own_limit():
    signature = Signature(12, 2, "float32", 0, outputs=4, label="class", labels=1, classes=4)
    model = StateDictLayout(0, {}, {}, {}, id_limits=np.array([np.inf, 5]), label_shape=())
    pairs = Examples((np.array([[9.5, 4], [0, 5]]), np.array([0, 1]))).train
    assert len(signature.model_rows(pairs[:1], model)) == 1
    with pytest.raises(UsageError, match=r"example 1 has 5\.0, but that id is .* 0 to 4"):
        signature.model_rows(pairs, model)
