"""The chip's process. Its stdin is a socket to its owner, and it ends when that closes.

Each request and each answer on that socket, or on the one that `link` names, is a line of JSON.
"""

import asyncio
import contextlib
import json
import os
import resource
import selectors
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from hil.errors import HilError
from hil.virtual.chip import Chip
from hil.virtual.conditions import Conditions
from hil.virtual.settings import ChipSettings, Cut

_ORPHAN_CHECK_S = 1.0
_LONGEST_ANSWER_S = 0.5


def main() -> None:
    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If this process is killed outright, the app may be unable to notice. This shell notices when
    # its stdin closes, and ends the process group, which holds itself and the app.
    reaper = subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE)
    # select() is the one way to wait on a pty that every macOS has.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    with contextlib.suppress(asyncio.CancelledError, ConnectionError):
        loop.run_until_complete(_live(socket.socket(fileno=0)))
    reaper.kill()
    reaper.wait()


async def _live(owner: socket.socket) -> None:
    reader, writer = await asyncio.open_unix_connection(sock=owner, limit=1 << 24)
    if not (first_line := await reader.readline()):
        return
    settings = ChipSettings(**json.loads(first_line))
    with contextlib.ExitStack() as cleanup:
        try:
            chip = _power(settings, cleanup)
            if settings.link:
                await _open_to_others(chip, Path(settings.link), cleanup)
        except (HilError, OSError) as error:
            code = error.exit_code if isinstance(error, HilError) else 3
            writer.write(json.dumps({"error": str(error), "exit_code": code}).encode() + b"\n")
            return
        _end_with_owner()
        await _obey(chip, reader, writer)


def _power(settings: ChipSettings, cleanup: contextlib.ExitStack) -> Chip:
    if settings.display:
        from hil.virtual.screen import Screen

        screen = Screen(Path(settings.display))
        cleanup.callback(screen.save)
    chip = Chip(settings, screen.write if settings.display else lambda _: None)
    cleanup.callback(chip.hold_in_reset)
    return chip


def _end_with_owner() -> None:
    """Ends the chip with its owner, even if a forked child of the owner keeps the socket open. A
    signal or an internal error ends it too."""
    loop, task, parent = asyncio.get_running_loop(), asyncio.current_task(), os.getppid()
    assert task is not None

    def check() -> None:
        if os.getppid() != parent:
            task.cancel()
        loop.call_later(_ORPHAN_CHECK_S, check)

    def fail(loop: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        loop.default_exception_handler(context)
        task.cancel()

    check()
    loop.set_exception_handler(fail)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, task.cancel)


async def _open_to_others(chip: Chip, link: Path, cleanup: contextlib.ExitStack) -> None:
    """The socket is not beside its link, because its path may have only about 100 bytes."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            await _obey(chip, reader, writer)

    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hil-"))) / "chip"
    cleanup.callback((await asyncio.start_unix_server(serve, path)).close)
    link.unlink(missing_ok=True)
    link.symlink_to(path)
    cleanup.callback(link.unlink, missing_ok=True)


async def _obey(chip: Chip, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while (line := await reader.readline()).endswith(b"\n"):
        request = json.loads(line)
        if request["do"] == "power-cycle":
            chip.power_cycle(Cut(**cut) for cut in request["cuts"])
        elif request["do"] == "press-boot":
            chip.press_boot()
        elif request["do"] == "reset":
            chip.start(request["reason"])
        elif request["do"] == "impose":
            chip.impose(Conditions(**request["conditions"]))
        elif request["do"] == "run":
            if request["seconds"] is not None:
                chip.run_for(request["seconds"])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(chip.is_held.wait(), _LONGEST_ANSWER_S)
        answer = vars(chip.status())
        if request["do"] == "look":
            answer = vars(chip.display.look())
        elif request["do"] == "dialogue":
            answer = {"rows": list(chip.world.modem.dialogue)}
        elif request["do"] == "calls":
            answer = {"rows": chip.calls}
        writer.write(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
