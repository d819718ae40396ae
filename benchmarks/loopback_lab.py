"""A real labgrid coordinator and exporter on loopback, for the tests and for remote.py."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from hil.bench.remote.coordinator import connect
from hil.errors import BenchError

SER2NET = shutil.which("ser2net") or shutil.which("/usr/sbin/ser2net")

_START_S = 120.0

# The exporter has ser2net listen on every interface, and a virtual chip runs what it is sent.
_SER2NET_ON_LOOPBACK = f"""#!/bin/sh
for word; do
    set -- "$@" "$(printf %s "$word" | sed 's/,tcp,/,tcp,127.0.0.1,/')"
    shift
done
exec {SER2NET} "$@"
"""


def serial_resource(url: str) -> dict[str, object]:
    """A pty is served by the exporter's own ser2net, as a real board is."""
    if "://" not in url:
        return {"RawSerialPort": {"port": url}}
    address = urlsplit(url)
    return {"NetworkSerialPort": {"host": address.hostname, "port": address.port}}


@contextlib.contextmanager
def serve_lab(folder: Path, places: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    """Export each place's resources, tag it board=esp32s3, and give the coordinator's address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (folder / "exporter.yaml").write_text(json.dumps(places, indent=1))
    (folder / "ser2net").write_text(_SER2NET_ON_LOOPBACK)
    (folder / "ser2net").chmod(0o700)
    exporter = ["--coordinator", address, "--name", "lab", "--hostname", "127.0.0.1"]
    with _daemon(folder, "coordinator", "--listen", address):
        _wait_for_resources(address, {})
        with connect(address, "lab/admin") as coordinator:
            for name in places:
                coordinator.call("AddPlace", name=name)
                coordinator.call("AddPlaceMatch", placename=name, pattern=f"lab/{name}/*")
                coordinator.set_tags(name, {"board": "esp32s3"})
        with _daemon(folder, "exporter", *exporter, "exporter.yaml"):
            _wait_for_resources(address, {name: len(each) for name, each in places.items()})
            yield address


@contextlib.contextmanager
def _daemon(folder: Path, name: str, *arguments: str) -> Iterator[None]:
    command = [sys.executable, "-m", f"labgrid.remote.{name}", *arguments]
    environment = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    with (
        (folder / f"{name}.log").open("wb") as log,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, process_group=0
        ) as process,
    ):
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _wait_for_resources(address: str, counts: dict[str, int]) -> None:
    deadline = time.monotonic() + _START_S
    while time.monotonic() < deadline:
        with contextlib.suppress(BenchError), connect(address, "lab/admin") as coordinator:
            if {place.name: len(place.resources) for place in coordinator.places()} == counts:
                return
        time.sleep(0.2)
    raise TimeoutError(f"labgrid did not start in {_START_S:g} s")
