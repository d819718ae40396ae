"""Remembers which figures a project's tests measured in `hil run`.

`hil smoke` and `hil train` run none of those tests, so they must not wait for such a figure.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from hil.files.paths import state_dir, write_atomically
from hil.project.file import Project


def figures_of_tests(project: Project) -> set[str]:
    """Returns those that the tests, exactly as they are now, have measured on this computer."""
    record = _record(project)
    return set(record.read_text().splitlines()) if record.exists() else set()


def remember(project: Project, by_tests: Iterable[str], by_firmware: Iterable[str]) -> None:
    """Adds to the record, since a test may run on only one kind of board."""
    known = figures_of_tests(project)
    if (names := known.union(by_tests).difference(by_firmware)) != known:
        write_atomically(_record(project), "\n".join(sorted(names)))


def _record(project: Project) -> Path:
    digest = hashlib.sha256(bytes(project.folder.resolve()))
    for path in project.tests:
        for file in filter(Path.is_file, [path, *sorted(path.glob("**/*.py"))]):
            digest.update(file.read_bytes())
    return state_dir() / f"tested-{digest.hexdigest()[:32]}.txt"
