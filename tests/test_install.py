"""An installed hil works in any folder. Its dependencies are borrowed from this environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def wheel(root, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", root)
    return next((tmp_path / "dist").glob("*.whl"))


def git_url(root, _):
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{root.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_passes_in_an_empty_folder(root, tmp_path, source):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation")
    run(*pip, "--target", site, source(root, tmp_path))
    command = (site / "bin" / "hil", "run", "--bench", "virtual", "--width", 16, "--json")
    results = json.loads(run(*command, cwd=empty, env=os.environ | {"PYTHONPATH": str(site)}))
    assert results["verdict"] == "passed"
    assert Path(results["boards"][0]["firmware"]).is_relative_to(site)
