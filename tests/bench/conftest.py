import contextlib
import itertools
import json
import os
import select
import socket
import subprocess
import sys
import time

import pytest

from hil.virtual.serve import serve_chip


class UsbBus:
    """A made-up USB listing, which subprocesses see too."""

    def __init__(self, path):
        self.path = path
        self.ports = []
        self._publish()

    def plug(self, device, *, vid=0x303A, pid=0x1001, serial=None, location=None):
        port = {"device": str(device), "vid": vid, "pid": pid}
        self.ports.append({**port, "serial": serial, "location": location})
        self._publish()

    def plug_bridge(self, device, *, location, serial="0001"):
        self.plug(device, vid=0x10C4, pid=0xEA60, serial=serial, location=location)

    def unplug(self, device):
        self.ports = [port for port in self.ports if port["device"] != str(device)]
        self._publish()

    def _publish(self):
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(self.ports))
        draft.replace(self.path)


@pytest.fixture(autouse=True)
def usb_bus(tmp_path_factory, monkeypatch):
    """No test here sees a port of this machine."""
    path = tmp_path_factory.mktemp("usb") / "ports.json"
    monkeypatch.setenv("HIL_USB_LISTING", str(path))
    return UsbBus(path)


@pytest.fixture
def plug_stranger(usb_bus):
    """Attach a board that nobody has enrolled. The test fails if anything opens it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"rfc2217://127.0.0.1:{listener.getsockname()[1]}"
        yield lambda: usb_bus.plug(url, serial="02:00:00:00:00:01")
        assert not select.select([listener], [], [], 0)[0], (
            "a board that is not enrolled was opened"
        )


@pytest.fixture
def bench_file(tmp_path, monkeypatch):
    """Write bench.toml in the folder where commands run."""
    monkeypatch.chdir(tmp_path)

    def write(boards, name="bench.toml"):
        (tmp_path / name).write_text(f"version = 1\n{boards}\n")
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def virtual_build(root):
    from hil.build.host import build_host

    return build_host(root / "firmware", print)


@pytest.fixture
def chip(tmp_path):
    """Power a virtual chip until the test ends: blank, or holding `build`."""
    with contextlib.ExitStack() as powered:

        def serve(name="chip", *, build=None, **settings):
            flash = tmp_path / f"{name}.flash"
            if build:
                from hil.virtual.flash import preload

                preload(flash, build)
            return powered.enter_context(serve_chip(flash, **settings))

        yield serve


# A user's test that holds its board until told to go on, and notes when it had which.
TAKING_TURNS = """
import os, time
from pathlib import Path

def test_turn(board):
    mac, began = board.client.hello().mac, time.time()
    Path(os.environ["RUN"] + ".holds").write_text(str(os.getpid()))
    while not Path("go").exists():
        time.sleep(0.05)
    assert board.client.hello().mac == mac
    Path(os.environ["RUN"] + ".turn").write_text(f"{mac} {began} {time.time()}")
"""


class Rivals:
    """Several `hil run` at once, in one folder."""

    def __init__(self, folder, build):
        self.folder, self.build, self.runs = folder, build, {}
        (folder / "test_turn.py").write_text(TAKING_TURNS)

    def start(self, name, *options, tests="test_turn"):
        command = ["run", "--build", self.build, "--width", "32", "--out", name, "--wait", "600"]
        with (self.folder / f"{name}.log").open("w") as log:
            self.runs[name] = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "hil",
                    *command,
                    *options,
                    "--",
                    "test_turn.py",
                    "-k",
                    tests,
                ],
                cwd=self.folder,
                env={**os.environ, "RUN": name},
                stdout=log,
                stderr=log,
            )
        return self.runs[name]

    def said(self, name):
        return (self.folder / f"{name}.log").read_text()

    def holders(self):
        return {path.stem for path in self.folder.glob("*.holds")}

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            ended = any(run.poll() is not None for run in self.runs.values())
            assert not ended, [self.said(name) for name in self.runs]
            assert time.monotonic() < deadline, [self.said(name) for name in self.runs]
            time.sleep(0.05)

    def finish(self):
        """Let all go on. They must pass, and no two may have had one board at once."""
        (self.folder / "go").touch()
        for name, run in self.runs.items():
            assert run.wait(600) == 0, self.said(name)
        turns = [(self.folder / f"{name}.turn").read_text().split() for name in self.runs]
        turns = sorted((mac, float(began), float(ended)) for mac, began, ended in turns)
        for (mac, _, ended), (next_mac, began, _) in itertools.pairwise(turns):
            assert mac != next_mac or ended < began
        return [mac for mac, _, _ in turns]


@pytest.fixture
def rivals(tmp_path, virtual_build):
    rivals = Rivals(tmp_path, virtual_build)
    yield rivals
    for run in rivals.runs.values():
        run.terminate()
        run.wait()
