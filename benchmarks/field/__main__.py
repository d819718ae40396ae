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


@click.command()
@click.argument("what", type=click.Choice(list(TESTS)), nargs=-1, required=True)
@click.option("--cuts", default=1000)
@click.option("--days", default=3653)
def main(what: tuple[str, ...], cuts: int, days: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        build_rig(rig := Path(folder, "rig"))
        scale = {"HIL_FIELD_CUTS": str(cuts), "HIL_FIELD_DAYS": str(days), "HIL_RIG": str(rig)}
        chosen = " or ".join(TESTS[task] for task in what)
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-qs",
            "--tb=line",
            "tests/firmware/test_endless.py",
        ]
        sys.exit(subprocess.call([*command, "-k", chosen], cwd=ROOT, env=os.environ | scale))


if __name__ == "__main__":
    main()
