"""An installed hil works in any folder. Its dependencies are borrowed from this environment."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def wheel(root, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", root)
    return next((tmp_path / "dist").glob("*.whl"))


def git_url(root, tmp_path):
    """A new repository of HEAD's files. The checkout may be shallow, as CI's is, and when pip makes
    its partial clone of a shallow one, git 2.39 starts `git fetch` inside itself without end."""
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    copy = tmp_path / "repository"
    run("git", "init", copy)
    run("tar", "-x", cwd=copy, input=run("git", "archive", "HEAD", cwd=root))
    run("git", "add", "--all", "--force", cwd=copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "HEAD", cwd=copy)
    return f"git+{copy.as_uri()}"


def test_pip_is_never_given_a_shallow_repository(root, tmp_path):
    shallow = tmp_path / "shallow"
    whole = git_url(root, tmp_path / "first").removeprefix("git+")
    run("git", "clone", "--depth", 1, whole, shallow)
    given = url2pathname(urlparse(git_url(shallow, tmp_path)).path)
    is_shallow = ("git", "rev-parse", "--is-shallow-repository")
    assert (run(*is_shallow, cwd=shallow), run(*is_shallow, cwd=given)) == (b"true\n", b"false\n")


def install(source, site):
    pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation")
    run(*pip, "--target", site, source)
    return site


@pytest.fixture(scope="module")
def from_wheel(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return install(wheel(root, folder), folder / "site")


@pytest.fixture
def from_git(root, tmp_path):
    return install(git_url(root, tmp_path), tmp_path / "site")


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_it_passes_in_an_empty_folder(request, tmp_path, source):
    site, empty = request.getfixturevalue(source), tmp_path / "empty"
    empty.mkdir()
    command = (site / "bin" / "hil", "run", "--bench", "virtual", "--width", 16, "--json")
    command += ("--", "-k", "the_job_matches or loss_falls")
    results = json.loads(run(*command, cwd=empty, env=os.environ | {"PYTHONPATH": str(site)}))
    assert results["verdict"] == "passed"
    assert Path(results["boards"][0]["firmware"]).is_relative_to(site)


@pytest.mark.parametrize(
    ("template", "case"),
    [
        ("learner", "matches_the_reference"),
        ("torch", "matches_the_reference"),
        ("prints", "own_measurements"),
    ],
)
def test_a_new_project_passes(from_wheel, tmp_path, template, case):
    hil, place = from_wheel / "bin/hil", {"env": os.environ | {"PYTHONPATH": str(from_wheel)}}
    run(hil, "init", "--template", template, cwd=tmp_path, **place)
    results = json.loads(run(hil, "run", "--bench", "virtual", "--json", cwd=tmp_path, **place))
    passed = [each["name"] for each in results["boards"][0]["cases"] if each["outcome"] == "passed"]
    assert results["verdict"] == "passed"
    assert case in " ".join(passed)


def test_the_wheel_states_its_licence(from_wheel):
    (record,) = from_wheel.glob("*.dist-info")
    assert "License-Expression: Apache-2.0" in (record / "METADATA").read_text()
    assert (record / "licenses/LICENSE").is_file()
