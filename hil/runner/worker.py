"""The process that runs one board's tests. It ends with its parent, however that ends."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from hil.errors import UsageError
from hil.runner.assignment import Assignment
from hil.runner.hooks import RunHooks
from hil.runner.messages import GRACE_S, Finished, LogLine, Progress
from hil.runner.run import Listener, Run

_ORDINARY_ENDS = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    parent = Connection(descriptor)
    assignment: Assignment = parent.recv()
    _stop_with(parent)
    gc.freeze()  # The modules last as long as the process, so no collection need look at them.

    def send(message: object) -> None:
        with contextlib.suppress(OSError):
            parent.send(message)

    listener = Listener(lambda text: send(LogLine(text)), lambda text: send(Progress(text)), send)
    with contextlib.suppress(KeyboardInterrupt):
        with Run(assignment, listener) as run:
            usage = run_tests(run)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # freeing the board must not be cut short
        send(Finished(usage))


def _stop_with(parent: Connection) -> None:
    """Interrupts the tests once, when the parent sends any message or dies."""
    main_thread = threading.get_ident()

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            parent.recv()
        signal.pthread_kill(main_thread, signal.SIGTERM)
        time.sleep(GRACE_S)
        os._exit(3)

    signal.signal(signal.SIGTERM, interrupt)
    threading.Thread(target=watch, daemon=True).start()


def run_tests(run: Run) -> str | None:
    """Runs the tests, and again after each recovery. Returns a usage error's message, if any."""
    while True:
        hooks = RunHooks(run)
        code = pytest.main(_arguments(run.assignment), plugins=[hooks])
        if hooks.interrupted:
            raise KeyboardInterrupt
        if usage := _usage_problem(code, hooks):
            return usage
        if code not in _ORDINARY_ENDS:
            raise RuntimeError(f"pytest ended with {code!r}")
        if not run.recover():
            run.finish()
            return None


def _arguments(assignment: Assignment) -> list[str]:
    """Returns pytest's arguments. No ini file or environment variable may change the tests."""
    os.environ.pop("PYTEST_ADDOPTS", None)
    here = Path.cwd()
    return [
        "-p", "hil.plugin", "-p", "no:labgrid", "-p", "no:cacheprovider", "-c", os.devnull,
        f"--rootdir={here}", f"--confcutdir={here}", "--color=no", "--tb=short", "-v",
        "--no-header",  # Some plugins take a second to write their line of it.
        *map(str, (*assignment.suite, *assignment.project_tests)), *assignment.request.pytest_args,
    ]  # fmt: skip


def _usage_problem(code: int, hooks: RunHooks) -> str | None:
    if hooks.collection_errors:
        return f"pytest could not load the tests:\n{hooks.collection_errors[0][-2000:]}"
    if isinstance(hooks.run.fatal, UsageError):
        return str(hooks.run.fatal)
    if code == pytest.ExitCode.USAGE_ERROR:
        return "pytest refused the arguments after `--`."
    if code == pytest.ExitCode.NO_TESTS_COLLECTED or (code == 0 and not hooks.run.result.cases):
        return "the arguments after `--` run no test."
    return None


if __name__ == "__main__":
    main()
