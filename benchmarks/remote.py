"""How much longer `hil run` takes through labgrid than on a local port.

    python benchmarks/remote.py [--rounds N] [-- options for hil run]

Each run gets a blank virtual chip, so each flashes in full. The local chip is on a pty, and the
remote one behind a real coordinator and exporter on loopback. Exits with 1 past twice as long.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loopback_lab import serial_resource, serve_lab

from hil.build.host import build_host
from hil.paths import packaged
from hil.virtual.serve import serve_chip

LIMIT = 2.0


def timed_run(folder: Path, options: list[str]) -> float:
    own = {"HIL_STATE_DIR": str(folder / "state"), "HIL_LOCK_DIR": str(folder / "locks")}
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "hil", "run", *options],
        cwd=folder,
        env={**os.environ, **own},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"hil run {' '.join(options)} did not pass:\n{done.stdout}{done.stderr}")
    return time.monotonic() - started


def local_s(folder: Path, options: list[str]) -> float:
    with serve_chip(folder / "local.flash") as chip:
        return timed_run(folder, ["--port", chip.locate(), *options])


def remote_s(folder: Path, options: list[str]) -> float:
    with (
        serve_chip(folder / "remote.flash", transport="bridge") as chip,
        serve_lab(folder, {"place": serial_resource(chip.locate())}) as address,
    ):
        board = f'coordinator = "{address}"\ntags = {{ board = "esp32s3" }}'
        (folder / "bench.toml").write_text(f"version = 1\n[boards.lab]\n{board}\n")
        return timed_run(folder, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    options = ["--build", str(build_host(packaged("firmware"), print)), *arguments.options]
    ratios = []
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as folder:
            local, remote = local_s(Path(folder), options), remote_s(Path(folder), options)
        ratios.append(remote / local)
        print(f"local {local:.1f} s, remote {remote:.1f} s: {ratios[-1]:.2f} times as long")
    ratio = statistics.median(ratios)
    print(f"median {ratio:.2f}; the limit is {LIMIT:g}")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
