"""Builds a user's firmware for a real ESP32-S3 with their own tool, or finds a finished build."""

import configparser
import hashlib
import os
from dataclasses import replace
from pathlib import Path

from hil.build.espressif import BuildTool, find_idf, find_platformio
from hil.build.generated import write_generated
from hil.build.library import differing_copy
from hil.build.load import load_build
from hil.build.tool_run import LOCK_WAIT_S, failure, run_build
from hil.build.user import UserFirmware
from hil.errors import BenchError, UsageError
from hil.files.locks import hold
from hil.files.paths import cache_dir
from hil.files.textfile import read_text
from hil.results.progress import Log

_INSTALL = {
    "idf": "source ESP-IDF's export.sh",
    "platformio": "run `pip install platformio`",
}


def build_user_silicon(firmware: Path, user: UserFirmware, log: Log) -> Path:
    if user.generated:
        write_generated(firmware, user, log)
    if user.table.build:
        return _finished(user.folder / user.table.build)
    tool, project = _choose_tool(user)
    key = hashlib.sha256(os.fsencode(project)).hexdigest()[:12]
    log_path = cache_dir() / "projects" / f"{key}.log"
    try:
        log_path.parent.mkdir(exist_ok=True)
        if copy := differing_copy(firmware, project):
            log(f"{copy} is not the library that the virtual boards test. Run `hil library`.")
        with hold(log_path.parent, key, label="the build", wait_s=LOCK_WAIT_S, log=log):
            log(f"Building {project} with {tool.name}; this may take minutes. Log: {log_path}")
            if run_build(tool, project, log_path, log, {}):
                raise failure(tool, log_path, project / tool.output)
            return load_build(project / tool.output).folder
    except OSError as error:
        raise BenchError(f"cannot build with {tool.name}: {error}. Check that it runs.") from error


def _finished(folder: Path) -> Path:
    if not folder.exists():
        raise UsageError(
            f"firmware.build names {folder}, which is not there. Build the firmware first "
            "(Arduino IDE: Sketch > Export Compiled Binary), or correct the path."
        )
    return folder


def _choose_tool(user: UserFirmware) -> tuple[BuildTool, Path]:
    table = user.table
    if table.idf and (tool := find_idf()):
        environment = dict(tool.environment)
        del environment["SDKCONFIG_DEFAULTS"]  # the project chooses its own defaults
        return replace(tool, environment=environment), (user.folder / table.idf).resolve()
    if table.platformio and (tool := find_platformio()):
        project = (user.folder / table.platformio).resolve()
        name = _environment(project / "platformio.ini", table.environment)
        command, output = (*tool.command, f"--environment={name}"), f"{tool.output}/{name}"
        return replace(tool, command=command, output=output), project
    if ways := [way for key, way in _INSTALL.items() if getattr(table, key)]:
        raise BenchError(
            f"the tool that builds {user.folder} was not found: {', or '.join(ways)}; or give a "
            "finished build with --build.",
            cause="no-tool",
        )
    raise UsageError(
        "hil.toml does not say how to build for a real board. Add idf, platformio or build to its "
        "[firmware] table, or use `--bench virtual`."
    )


def _environment(file: Path, chosen: str | None) -> str:
    """Returns the one PlatformIO environment to build, so that no stale output is flashed."""
    if chosen:
        return chosen
    ini = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
    )
    try:
        ini.read_string(read_text(file, max_bytes=1 << 20, limit="the limit is 1 MiB."), str(file))
    except configparser.Error as error:
        raise UsageError(f"{file} is malformed: {error}") from error
    names = ini.get("platformio", "default_envs", fallback="").replace(",", " ").split()
    names = names or [name[4:] for name in ini.sections() if name.startswith("env:")]
    if len(names) != 1:
        raise UsageError(
            f"{file} builds {', '.join(names) or 'no environment'}. Name the ESP32-S3's in "
            'hil.toml: environment = "NAME", under [firmware].'
        )
    return names[0]
