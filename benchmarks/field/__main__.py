"""python -m benchmarks.field cuts|wear runs the firmware's tests of endless jobs at full size.

They run on the in-memory port, which is built without sanitizers for speed.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.mutants.bugs import ROOT

FIRMWARE = ROOT / "firmware"
TESTS = {"cuts": "test_power_cuts", "wear": "test_flash_lasts"}


def build_rig(program: Path) -> None:
    rig = [path for path in FIRMWARE.glob("tests/rig/*.c") if "fuzz" not in path.name]
    sources = [*FIRMWARE.glob("core/**/*.c"), *FIRMWARE.glob("ports/virtual/parts/*.c"), *rig]
    flags = ["-std=gnu11", "-O1", "-ffp-contract=off", f"-I{FIRMWARE}/core"]
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, *flags, *sorted(sources), "-o", program], check=True)


def run_on_the_rig(file: str, tests: list[str], scale: dict[str, str]) -> int:
    """Runs the file's tests whose names hold any of these words, with these variables."""
    with tempfile.TemporaryDirectory() as folder:
        build_rig(rig := Path(folder, "rig"))
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-qs",
            "--tb=line",
            file,
            "-k",
            " or ".join(tests),
        ]
        return subprocess.call(command, cwd=ROOT, env=os.environ | scale | {"HIL_RIG": str(rig)})


@click.command()
@click.argument("what", type=click.Choice(list(TESTS)), nargs=-1, required=True)
@click.option("--cuts", default=1000)
@click.option("--days", default=3653)
def main(what: tuple[str, ...], cuts: int, days: int) -> None:
    scale = {"HIL_FIELD_CUTS": str(cuts), "HIL_FIELD_DAYS": str(days)}
    sys.exit(run_on_the_rig("tests/firmware/test_endless.py", [TESTS[w] for w in what], scale))


if __name__ == "__main__":
    main()
