"""The two tools that build for silicon: finding one, and how to run it."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

INSTALL_ADVICE = (
    "Run `tox -e hil`, which brings PlatformIO, or `pip install platformio`; or install ESP-IDF "
    "v5.5 or v6.0 and source its export.sh; or give a finished build with --build."
)


@dataclass(frozen=True)
class BuildTool:
    name: str  # "idf.py" or "PlatformIO"
    command: tuple[str, ...]  # builds the project in the current folder
    environment: Mapping[str, str]  # on top of the user's
    output: str  # where the build lands, within the project


def find_tool() -> BuildTool | None:
    """idf.py if this shell has ESP-IDF set up, else PlatformIO. Runs nothing."""
    return _idf() or _platformio()


def _idf() -> BuildTool | None:
    environment = {"IDF_TARGET": "esp32s3", "SDKCONFIG_DEFAULTS": "sdkconfig.defaults"}
    idf, venv = os.environ.get("IDF_PATH"), os.environ.get("IDF_PYTHON_ENV_PATH")
    script, python = Path(idf or "", "tools", "idf.py"), Path(venv or "", "bin", "python")
    if idf and venv and script.is_file() and python.is_file():
        # idf.py's first line takes any `python`, and under tox that is one without its packages.
        environment["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
        return BuildTool("idf.py", (str(python), str(script), "build"), environment, "build")
    if found := shutil.which("idf.py"):
        return BuildTool("idf.py", (found, "build"), environment, "build")
    return None


def _platformio() -> BuildTool | None:
    installer_bin = os.path.expanduser("~/.platformio/penv/bin")  # noqa: PTH111 (never raises)
    if found := shutil.which("pio") or shutil.which("platformio"):
        program = [found]
    elif importlib.util.find_spec("platformio"):
        program = [sys.executable, "-m", "platformio"]
    elif found := shutil.which("pio", path=installer_bin):
        program = [found]
    else:
        return None
    environment = {"PLATFORMIO_BUILD_DIR": ".pio/build"}
    return BuildTool("PlatformIO", (*program, "run"), environment, ".pio/build")
