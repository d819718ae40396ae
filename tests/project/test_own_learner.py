import re

import pytest

from hil.errors import UsageError
from hil.project.choices import JobChoice

HEAD = "from dataclasses import dataclass\nfrom hil.learner import *\n"


@pytest.fixture
def project(tmp_path):
    def make(python=None, more=""):
        (tmp_path / "main.c").touch()
        (tmp_path / "learner.py").write_text(HEAD + (python or ""))
        named = 'python = "learner.py"\n' if python else ""
        text = f'name = "mine"\n{named}[firmware]\nsources = ["main.c"]\n{more}'
        (tmp_path / "hil.toml").write_text(text)
        return JobChoice(project=tmp_path)

    return make


def test_settings_come_from_python_then_the_file_then_the_command(project):
    python = """
class Mine(Learner):
    @dataclass(frozen=True)
    class Settings:
        hidden: int = setting(8, "Units.", min=1, max=99)
        lr: float = 0.1
"""
    choice = project(python, '[settings]\nhidden = 16\nlambda = 1\nkind = "relu"')
    expected = {"steps": 1000, "seed": 1, "hidden": 16, "lr": 0.5, "lambda": 1, "kind": "relu"}
    assert choice.changed(lr=0.5).job().settings() == expected
    assert choice.changed(lr=0.5).arguments()[2:] == ["--lr", "0.5"]
    with pytest.raises(UsageError, match="--hidden 100: give a number from 1 to 99"):
        choice.changed(hidden=100).job()


def test_a_table_of_numbers_needs_no_python(project, tmp_path):
    (tmp_path / "d.csv").write_text("x;y\n" + "".join(f"{n},5;{n}\n" for n in range(20)))
    data = project().changed(data=tmp_path / "d.csv").load_data()
    assert (len(data.train), data.heldout.tolist()) == (18, [[18.5, 18], [19.5, 19]])


def test_hil_toml_holds_the_options_for_reading_the_data(project, tmp_path):
    (tmp_path / "d.csv").write_text("0,1\n0.5,2\n0.25,3\n")
    choice = project(more="[data_format]\nskip_rows = 1").changed(data=tmp_path / "d.csv")
    assert choice.load_data().train.tolist() == [[0.5, 2]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", r"give --skip-rows 1.* a key under \[data_format\]"),
        ("skiprows = 1", "unknown key data_format.skiprows. Did you mean skip_rows?"),
        ('separator = ";"', "data_format.separator is ;: give one of comma, semicolon"),
        ('missing = [1, "x"]', "give a number"),
    ],
)
def test_a_missing_or_wrong_data_format_is_named(project, tmp_path, keys, message):
    (tmp_path / "d.csv").write_text("0,1\n0.5,2\n0.25,3\n")
    with pytest.raises(UsageError, match=message):
        project(more=f"[data_format]\n{keys}").changed(data=tmp_path / "d.csv").load_data()


LOAD = "class Mine(Learner):\n    def load(self, path, settings):\n        return {}\n"


@pytest.mark.parametrize(
    ("python", "words"),
    [
        ("class Mine(Learner)\n", "learner.py, line 3: SyntaxError"),
        ("import no_such\n", "line 3: No module named 'no_such'. Install it"),
        ("raise SystemExit(0)\n", "line 3: SystemExit"),
        ("x = 1\n", "defines 0 subclasses"),
        ("class Mine(Learner):\n    def refrence(self): pass\n", "Did you mean reference?"),
        ("class Mine(Learner):\n    def update(self): pass\n", "there is no `reference`"),
        ("class Mine(Learner):\n    def laod(self): pass\n", "Did you mean load?"),
        ("class Mine(Learner):\n    tolerence = 1\n", "Did you mean tolerance?"),
        ("class Mine(Learner):\n    class settings: pass\n", "Did you mean Settings?"),
        ("class Mine(StreamLearner):\n    calibarte = 1\n", "Did you mean calibrate?"),
        (LOAD.format("1 / 0"), "line 5: ZeroDivisionError"),
        (LOAD.format("[[1.0]]"), "returned a list"),
        (LOAD.format("Examples([[1.0]], [])"), "no held-out examples"),
        (LOAD.format("Examples([[1.0], [1e99]], [[1.0]])"), "training example 1 is not finite"),
        (LOAD.format("Examples([[1.0], [1.0, 2.0]], [[1.0]])"), "differ in length"),
        (LOAD.format("Examples([[1.0]], [[1.0, 2.0]])"), "held-out ones float32 (2,)"),
        (LOAD.format("Examples([[2**40]], [[1]])"), "past 32 bits"),
    ],
)
def test_a_mistake_in_the_python_is_named(project, python, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        project(python).load_data()


def test_a_helper_is_no_misspelling(project):
    members = "reference = reference_fn = _updat = train = forward = names = load_csv = None"
    assert project(f"class Mine(Learner):\n    {members}\n").job().seed == 1


def test_all_that_does_not_match_the_firmware_is_named_at_once(hil, root, tmp_path):
    source = (root / "benchmarks/mutants/hand_written/main.c").as_posix()
    (tmp_path / "d.csv").write_text("1.5,2\n" * 20)
    (tmp_path / "hil.toml").write_text(
        f'name = "mine"\ndata = "d.csv"\n[firmware]\nsources = ["{source}"]\n'
        "[settings]\nhiden = 8\nbatch = 1000\nlr = 1\n"
    )
    done = hil("run", "--bench", "virtual")
    message = done.stderr.rpartition("does not match the firmware")[2]
    assert done.returncode == 2
    assert message.count("\n- ") == 3
    for words in ("no setting hiden", "from 1 to 256", "8 bytes here", "example_bytes is 132"):
        assert words in message
