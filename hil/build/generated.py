"""Writes the files that were generated from a model into its project, for the user to commit."""

import hashlib
import json
from pathlib import Path

from hil.build.library import PLACES, differing_copy, write_library
from hil.build.user import GENERATED, UserFirmware
from hil.errors import UsageError
from hil.files.paths import write_atomically
from hil.results.progress import Log

_RECORD = "generated.json"  # the hash of each file as it was written


def write_generated(firmware: Path, user: UserFirmware, log: Log) -> Path:
    """Brings the folder up to date, and returns it. It replaces no file that a user has edited."""
    folder = user.folder / GENERATED
    wanted = {name: _digest(text.encode()) for name, text in user.generated.items()}
    try:
        found = {
            name: _digest((folder / name).read_bytes())
            for name in wanted
            if (folder / name).exists()
        }
        written = _read_record(folder / _RECORD)
        for name, digest in found.items():
            if digest not in (wanted[name], written.get(name)):
                raise UsageError(
                    f"{folder / name} is not as `hil build` wrote it, and would be replaced. Move "
                    "it away. To keep firmware of your own, name it under [firmware] in hil.toml."
                )
        changed = [name for name in wanted if found.get(name) != wanted[name]]
        for name in changed:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, user.generated[name])
        write_atomically(folder / _RECORD, json.dumps(wanted, indent=2) + "\n")
        if (
            "sdkconfig.defaults" in changed
        ):  # A build ignores the defaults once it has one of these.
            for stale in filter(Path.exists, (folder / "sdkconfig", folder / "sdkconfig.esp32s3")):
                stale.replace(f"{stale}.old")
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}.") from error
    library = folder / PLACES[0]
    if user.table.idf == GENERATED and (not library.exists() or differing_copy(firmware, folder)):
        write_library(firmware, library)
    if changed:
        log(f"wrote {', '.join(changed)} in {folder}")
    return folder


def _read_record(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _digest(content: bytes) -> str:
    """Ignores the line endings that git may have changed."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
