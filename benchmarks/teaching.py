"""python -m benchmarks.teaching cuts|wear runs the firmware's tests of teaching at full size.

They run on the in-memory port, which is built without sanitizers for speed.
"""

import sys

import click

from benchmarks.field.__main__ import run_on_the_rig

TESTS = {"cuts": "power_cuts", "wear": "ten_years"}


@click.command()
@click.argument("what", type=click.Choice(list(TESTS)), nargs=-1, required=True)
@click.option("--cuts", default=1000, help="For each of two sizes of example.")
@click.option("--additions", default=36_525, help="The examples whose wear is scaled to ten years.")
def main(what: tuple[str, ...], cuts: int, additions: int) -> None:
    scale = {"HIL_TEACHING_CUTS": str(cuts), "HIL_TEACHING_ADDITIONS": str(additions)}
    sys.exit(run_on_the_rig("tests/firmware/test_teaching.py", [TESTS[w] for w in what], scale))


if __name__ == "__main__":
    main()
