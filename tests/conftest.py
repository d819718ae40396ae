import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("xtensa"):
        from hil.build.xtensa import missing_tools

        if missing := missing_tools():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"the Xtensa tier needs {', '.join(missing)}: run ci/install-packages")


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """No test sees the user's boards, locks or history, or the CI job around it."""
    monkeypatch.setenv("HIL_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("HIL_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "HIL_BENCH"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def klingon_data():
    folder = os.environ.get("HIL_TEST_DATA")
    if not folder:
        pytest.skip("HIL_TEST_DATA does not name a folder with klingon.txt")
    return Path(folder)


@pytest.fixture
def hil(tmp_path):
    """Run the command as a user would, in an empty folder."""

    def run(*args, timeout=300, **kwargs):
        done = subprocess.run(
            [sys.executable, "-m", "hil", *map(str, args)],
            capture_output=True,
            text=True,
            timeout=timeout,
            **{"cwd": tmp_path, **kwargs},
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return run
