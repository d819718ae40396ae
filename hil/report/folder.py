"""Guards the results folder: one run at a time, and only files that `hil` wrote are replaced."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from hil.errors import HilError, UnavailableError, UsageError
from hil.files.paths import state_dir, write_atomically
from hil.report.publish import REPORTS, make_folder
from hil.report.store import RESULTS_NAME, load_results, results_json
from hil.results.model import BoardResult, Case, Results

COVERAGE_PAGE = "coverage.html"
COVERAGE_COUNTS = "hil-coverage.json"  # in gcovr's format
COVERAGE_TITLE = "Coverage of hil run"

_POLL_S = 0.1
_HEAD_BYTES = 1024
# A pattern that matches the start of each report, as any release writes it.
_OURS = {
    RESULTS_NAME: r'\{\s*"version": ?\d+,\s*"command"',
    "junit.xml": r'<testsuites( name="hil |\s*/>)',
    "summary.md": r"\A## \S+ (PASSED(, in part)?|FAILED|NO VERDICT)\n",
    "report.html": r"<title>(Passed(, in part)?|Failed|No verdict): hil ",
    COVERAGE_PAGE: f"<title>{COVERAGE_TITLE}",
    COVERAGE_COUNTS: r'\A\{"gcovr/format_version"',
}


@contextlib.contextmanager
def claim(out: Path, wait_s: float, log: Callable[[str], None]) -> Iterator[None]:
    """Locks the folder. Raises UsageError if publishing would overwrite someone else's file."""
    make_folder(out)
    with _locked(out, wait_s, log):
        for name in REPORTS:
            if os.path.lexists(out / name) and not _is_ours(out / name):
                raise UsageError(
                    f"{out / name} was not written by hil, and would be lost. "
                    "Move it, or give --out another folder."
                )
        yield


def withdraw(out: Path, command: str, error: HilError) -> None:
    """Replaces the reports in a claimed folder with `error`, so that no earlier verdict remains."""
    _keep_a_copy(out)
    case = Case(name="set-up", outcome="error", message=str(error), cause=error.cause)
    board = BoardResult(name="bench", kind="none", cases=(case,))
    results = Results(command=command, started=datetime.now(UTC), boards=(board,))
    ours = [name for name in REPORTS if _is_ours(out / name)]
    try:
        for name in ours:  # delete first, since on a full disk nothing can be written
            (out / name).unlink()
        for name in (COVERAGE_PAGE, COVERAGE_COUNTS):
            if _is_ours(out / name):
                (out / name).unlink()
    except OSError as failure:
        raise UsageError(
            f"cannot replace {failure.filename}: {failure.strerror}, so it still holds an earlier "
            "run's verdict. Give --out another folder."
        ) from failure
    for name in ours:
        write_atomically(out / name, REPORTS[name](results, out))


def withdraw_if_idle(out: Path, command: str, error: HilError) -> None:
    """Does `withdraw` for a command that failed early, unless another run holds the folder."""
    if os.path.isdir(out):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        with contextlib.suppress(UnavailableError), _locked(out, 0, lambda _: None):
            withdraw(out, command, error)


def _keep_a_copy(out: Path) -> None:
    """Saves the previous results, so that a mistyped command does not lose a night's figures."""
    with contextlib.suppress(UsageError):
        earlier = load_results(out)
        if any(board.clock for board in earlier.boards):
            write_atomically(state_dir() / "earlier-results.json", results_json(earlier))


def _is_ours(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode(errors="replace").replace("\r\n", "\n")
    except OSError:
        return False
    return not head or re.search(_OURS[path.name], head) is not None


@contextlib.contextmanager
def _locked(out: Path, wait_s: float, log: Callable[[str], None]) -> Iterator[None]:
    """Locks the folder itself, so that the lock leaves no file and ends with the process."""
    try:
        descriptor = os.open(out, os.O_RDONLY)
    except OSError as error:
        raise UsageError(
            f"cannot open {out}: {error.strerror}. Give --out another folder."
        ) from error
    try:
        deadline, busy = time.monotonic() + wait_s, f"{out} is in use by another run of hil"
        if wait_s and not _try_lock(descriptor):
            log(f"{busy}; waiting up to {wait_s:g} s")
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise UnavailableError(
                    f"{busy}. Try again when that has ended, or give --out another folder.",
                    cause="locked",
                )
            time.sleep(_POLL_S)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # NFS cannot lock a folder, so go on unlocked
    return True
