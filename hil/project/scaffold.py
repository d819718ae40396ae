"""Starting a project from one of the folders in templates/."""

import importlib.metadata
import json
import os
import re
from pathlib import Path

from hil.build.library import PLACES, write_library
from hil.build.program import read_source
from hil.errors import UsageError
from hil.files.paths import packaged
from hil.project.file import FILE_NAME
from hil.results.progress import Log

TEMPLATES = ("learner", "torch", "stream", "prints")

_FOLDER = Path(__file__).with_name("templates")
_WORKFLOW = ".github/workflows/hil.yml"
# The stream template takes these from the learner template, and may add lines to them.
_BUILD_FILES = ("partitions.csv", "platformio.ini", "sdkconfig.defaults")
_WITH_LIBRARY = ("learner", "stream")
_XTENSA_STEP = "      # This board counts instructions"
_UNKNOWN_OWNER = "OWNER"
_NEW_FIRMWARE = """\
sources = ["main/*.c"]  # for the virtual boards
psram_mb = 0
flash_mb = 4
idf = "."               # for a real board, whichever of these two is installed
platformio = ".\""""


def start_project(folder: Path, template: str, log: Log) -> list[str]:
    """Returns what it wrote. Beside firmware that is already there, that is only a hil.toml to
    edit and a workflow."""
    if os.path.lexists(folder / FILE_NAME):
        raise UsageError(f"{folder} is already a project: it has a {FILE_NAME}. Choose another.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        files = _render(template, _name_for(folder), _NEW_FIRMWARE)
        # An attempt that failed may have left some of these files, which are not the user's.
        ours = {folder / name for name, text in files.items() if _holds(folder / name, text)}
        # A model's firmware is generated, so it takes no notice of any that is there.
        if found := "" if template == "torch" else _describe_firmware(folder, ours):
            files = _render(template, _name_for(folder), found)
            if _sketch_files(folder) or [*folder.glob("main/*.cpp"), *folder.glob("src/*.cpp")]:
                files[_WORKFLOW] = files[_WORKFLOW].partition(_XTENSA_STEP)[0]  # it runs only C
            # Only its Python says that a project's firmware is a sensor learner.
            kept = (_WORKFLOW, *["learner.py"] * (template == "stream"))
            description = _without_examples(files[FILE_NAME], keep_python=template == "stream")
            files = {name: files[name] for name in kept} | {FILE_NAME: description}
        description = files.pop(FILE_NAME)
        written = [name for name, text in files.items() if _create(folder / name, text, log)]
        if template in _WITH_LIBRARY and not found and not os.path.lexists(folder / PLACES[0]):
            write_library(packaged("firmware"), folder / PLACES[0])
            written.append(PLACES[0])
        _create(folder / FILE_NAME, description, log)  # last, so that a failure can be retried
    except OSError as error:
        raise UsageError(
            f"cannot write {error.filename or folder}: {error.strerror}. Put that right and run "
            "the same command again, or choose another folder."
        ) from error
    if found:
        then = "Add the C library with `hil library`" if template != "prints" else "Write patterns"
        log(f"{folder} already has firmware. {then}, and check the rest of {FILE_NAME}.")
    if _WORKFLOW in written and _UNKNOWN_OWNER in _action():
        log(f"In {_WORKFLOW}, replace {_UNKNOWN_OWNER} with the owner of your esp-train-hil.")
    return [FILE_NAME, *written]


def _render(template: str, name: str, firmware: str) -> dict[str, str]:
    """Returns a template's files. `dot-` becomes a dot, as a real .gitignore would apply here."""
    values = {"NAME": name, "FIRMWARE": firmware, "ACTION": _action()}
    files = {
        path.relative_to(top).as_posix().replace("dot-", "."): re.sub(
            r"@([A-Z]+)@", lambda found: values[found[1]], path.read_text()
        )
        for top in (_FOLDER / "every", _FOLDER / template)
        for path in sorted(top.rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    }
    for shared in _BUILD_FILES if template == "stream" else ():
        files[shared] = (_FOLDER / "learner" / shared).read_text() + files.get(shared, "")
    if template == "torch":
        del files["CMakeLists.txt"], files["main/CMakeLists.txt"]
        needs = r"\g<0>\n\1requirements: requirements.txt"
        files[_WORKFLOW] = re.sub(r"( +)comment: true", needs, files[_WORKFLOW])
    return files


def _without_examples(description: str, *, keep_python: bool) -> str:
    """Comments out what belongs to the template's own model."""
    top, _, measurement = description.partition("[measurements.")
    top = top if keep_python else re.sub(r"(?m)^(python|data) =", r"# \g<0>", top)
    return top + re.sub(r"(?m)^(?=.)", "# ", f"[measurements.{measurement}")


def _create(path: Path, text: str, log: Log) -> bool:
    """Writes the whole file or none of it. Returns False if the user's own file is there."""
    if _holds(path, text):
        return True
    if os.path.lexists(path):
        log(f"Kept your {path}.")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.hil-init")
    try:
        draft.write_bytes(text.encode())
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    return True


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _name_for(folder: Path) -> str:
    name = "_".join(re.findall("[a-z0-9]+", folder.resolve().name.lower()))[:31]
    return name or "my_model"


def _describe_firmware(folder: Path, ours: set[Path]) -> str:
    """Returns the [firmware] table for the user's files in the folder, or "" if there are none."""

    def has(pattern: str) -> bool:
        return any(path not in ours for path in folder.glob(pattern))

    code = [name for name in ("main", "src", ".") if has(f"{name}/*.[ch]")]
    code += [name for name in ("main", "src") if has(f"{name}/*.cpp") or has(f"{name}/*.ino")]
    keys = [f'sources = ["{code[0]}"]  # for the virtual boards, if it is portable'] if code else []
    if has("*.ino"):
        parts = [pattern for pattern in ("*.ino", "*.c", "*.cpp", "src") if has(pattern)]
        keys = [f"sources = {json.dumps(parts)}  # for the virtual board"]
    tools = {"idf": "CMakeLists.txt", "platformio": "platformio.ini"}
    built = [f'{key} = "."' for key, mark in tools.items() if has(mark)]
    if not built and has("*.ino"):
        built = ['build = "build"  # where Sketch > Export Compiled Binary puts it']
    return "\n".join(keys + built)


def _sketch_files(folder: Path) -> list[Path]:
    cpp = [path for path in folder.glob("src/*.cpp") if b"Arduino.h" in read_source(path)]
    return [*folder.glob("*.ino"), *folder.glob("src/*.ino"), *cpp]


def default_template(folder: Path) -> str:
    """Returns `prints` for an Arduino sketch that does not use the C library, or else `learner`."""
    code = [read_source(path) for path in _sketch_files(folder)]
    return "prints" if code and not any(b"hil.h" in text for text in code) else "learner"


def _action() -> str:
    """Returns the GitHub action of the repository and commit that this package was installed
    from."""
    try:
        record = importlib.metadata.distribution("esp-train-hil").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        record = None
    origin = json.loads(record or "{}")
    named = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id") if named else None
    repository = named[1] if named else f"{_UNKNOWN_OWNER}/esp-train-hil"
    return f"{repository}/.github/actions/run@{commit or 'main'}"
