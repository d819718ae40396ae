"""Starts a virtual chip in a process of its own, or attaches to one that is already served."""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hil.errors import BenchError, UsageError
from hil.files.paths import cache_dir
from hil.virtual.conditions import Call, Conditions
from hil.virtual.oled import Sight
from hil.virtual.settings import FAULTS, ChipSettings, ChipStatus, Cut, Transport, mac_for

_ANSWER_WAIT_S = 60.0
_EXIT_WAIT_S = 5.0
# The chip's process is started by path, so that it runs this very copy of the package.
_START = "import sys; sys.path.insert(0, sys.argv[1]); from hil.virtual.process import main; main()"


class ServedChip:
    """A powered chip. It is a `ClaimedBoard`."""

    def __init__(self, control: socket.socket, name: str) -> None:
        control.settimeout(_ANSWER_WAIT_S)
        self._control, self._name = control, name
        self._one_at_a_time = threading.Lock()
        status = self.status()
        self.mac, self.usb_jtag = status.mac, status.transport == "usb-jtag"

    def status(self) -> ChipStatus:
        return ChipStatus(**self._ask({"do": "status"}))

    def locate(self) -> str:
        port = self.status().port
        if port is None:
            raise BenchError(f"{self._name}: its port has vanished.", cause="unplugged")
        return port

    def lock_chip(self, mac: str) -> None:
        """Does nothing, because a virtual chip has only one port."""

    def power_cycle(self, cuts: Iterable[Cut] = ()) -> bool:
        """Restarts the chip. Each later boot ends in the next of `cuts`, after which power
        returns."""
        self._ask({"do": "power-cycle", "cuts": [dataclasses.asdict(cut) for cut in cuts]})
        return True

    def press_boot(self) -> None:
        self._ask({"do": "press-boot"})

    def reset(self, reason: str) -> None:
        """Restarts the app at once, which then finds this reset reason."""
        self._ask({"do": "reset", "reason": reason})

    def impose(self, conditions: Conditions) -> None:
        self._ask({"do": "impose", "conditions": vars(conditions)})

    def run_for(self, seconds: float | None) -> ChipStatus:
        """Lets a stepped world's clock run. If the status is not yet `is_held`, call it with None
        to wait a little longer."""
        return ChipStatus(**self._ask({"do": "run", "seconds": seconds}))

    def look(self) -> Sight:
        """Looks at the display that `impose` attached."""
        return Sight(**self._ask({"do": "look"}))

    def dialogue(self) -> list[tuple[float, str]]:
        """Returns the latest commands that the modem has had since `impose`, each after its time
        in seconds on the world's clock."""
        return [tuple(row) for row in self._ask({"do": "dialogue"})["rows"]]

    def calls(self) -> list[Call]:
        """Returns those since `impose`, if the board has started with `weak_flash`."""
        return [Call(*row) for row in self._ask({"do": "calls"})["rows"]]

    def record(self, trouble: str | None) -> None:
        """Does nothing, because a virtual board is never quarantined."""

    def wait(self) -> None:
        """Block until the chip has ended."""
        self._control.settimeout(None)
        with contextlib.suppress(ConnectionError):
            self._control.recv(1)

    def _ask(self, request: dict[str, object]) -> dict[str, Any]:
        with self._one_at_a_time:
            with contextlib.suppress(OSError):  # a chip that could not start has left its reason
                _send(self._control, request)
            try:
                with self._control.makefile("rb") as answers:
                    answer = json.loads(answers.readline())
            except (OSError, ValueError) as error:
                raise BenchError(
                    f"{self._name}: the virtual chip has stopped. Run the command again.",
                    cause="unplugged",
                ) from error
        if "error" in answer:
            failure = UsageError if answer["exit_code"] == UsageError.exit_code else BenchError
            raise failure(f"{self._name}: {answer['error']}")
        return dict(answer)


@contextlib.contextmanager
def serve_chip(
    flash: Path,
    *,
    mac: str | None = None,
    transport: Transport = "pty",
    tcp_port: int = 0,
    fault: str | None = None,
    paced: bool = False,
    long_sleeps: bool = False,
    display: Path | None = None,
    stuck_display: bool = False,
    seed: int = 1,
    link: Path | None = None,
) -> Iterator[ServedChip]:
    """Powers a chip until the `with` block or this process ends. A new flash starts blank."""
    if fault is not None and fault not in FAULTS:
        raise UsageError(f"there is no fault {fault!r}. Choose from {', '.join(FAULTS)}.")
    settings = ChipSettings(
        flash=str(flash.absolute()),
        cache=str(cache_dir()),
        mac=(mac or mac_for(flash.stem)).replace(":", "").lower(),
        transport=transport,
        tcp_port=tcp_port,
        fault=fault,
        paced=paced,
        long_sleeps=long_sleeps or paced,
        display=str(display.absolute()) if display else None,
        stuck_display=stuck_display,
        seed=seed,
        link=str(link.absolute()) if link else None,
    )
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(Path(__file__).resolve().parents[2])],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                process_group=0,  # Ctrl-C goes only to the owner, which may still need the chip
            )
        try:
            _send(ours, dataclasses.asdict(settings))
            yield ServedChip(ours, flash.stem)
        finally:
            _power_off(ours, process)


@contextlib.contextmanager
def attach_chip(link: Path) -> Iterator[ServedChip | None]:
    """Yields the chip that is served at `link`, or None if there is none."""
    with socket.socket(socket.AF_UNIX) as control:
        chip = None
        with contextlib.suppress(OSError, BenchError):
            if link.stat().st_uid == os.geteuid():
                control.connect(str(link.readlink()))
                chip = ServedChip(control, link.stem)
        yield chip


def _send(control: socket.socket, message: dict[str, object]) -> None:
    control.sendall(json.dumps(message).encode() + b"\n")


def _power_off(control: socket.socket, process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        control.shutdown(socket.SHUT_WR)
    try:
        process.wait(_EXIT_WAIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
