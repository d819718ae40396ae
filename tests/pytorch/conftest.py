import textwrap

import pytest

from hil.project.choices import JobChoice

HEAD = """\
import numpy as np, torch
from torch import nn
from hil.learner import Examples, Learner
"""


def write_project(folder, python, toml=""):
    (folder / "learner.py").write_text(HEAD + textwrap.dedent(python))
    (folder / "hil.toml").write_text(f'name = "mine"\npython = "learner.py"\n{toml}')
    return JobChoice(project=folder)


@pytest.fixture(scope="session")
def project_in():
    return write_project


@pytest.fixture
def simple(tmp_path):
    """Makes a project from two expressions, in which `x` has 20 rows of 4 and `y` 3 classes."""

    def make(model="nn.Linear(4, 3)", data="(x, y)", toml="", **given):
        python = f"""\
        x, y = np.linspace(0, 1, 80).reshape(20, 4), np.arange(20) % 3
        class Mine(Learner):
            def model(self, settings):
                return {model}
            def load(self, path, settings):
                return Examples({data}, {data})
        """
        return write_project(tmp_path, python, toml).changed(**given)

    return make
