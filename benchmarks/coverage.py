"""How much of the core `hil run` executes, for each built-in learner and for all together.

Exits 1 unless every run passes and every target is met.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.runs import hil_run
from hil.files.paths import PACKAGE, packaged
from hil.report.folder import COVERAGE_COUNTS

LEARNERS = ("text", "llama", "vibration", "soil")
EACH_LINES_PERCENT, JOINT_LINES_PERCENT, JOINT_BRANCHES_PERCENT = 95, 97, 88

Line = tuple[str, int]


@dataclass
class Counts:
    """Whether each line and branch that is linked was executed."""

    lines: dict[Line, bool] = field(default_factory=dict)
    branches: dict[tuple[Line, int], bool] = field(default_factory=dict)
    compiled: set[Line] = field(default_factory=set)  # linked or not

    def add(self, file: Path) -> "Counts":
        for source in json.loads(file.read_bytes())["files"]:
            for line in source["lines"]:
                at = (source["file"], line["line_number"])
                self.compiled.add(at)
                if line.get("gcovr/excluded"):
                    continue
                self.lines[at] = self.lines.get(at, False) or line["count"] > 0
                for index, branch in enumerate(line["branches"]):
                    taken = self.branches.get((at, index), False) or branch["count"] > 0
                    self.branches[at, index] = taken
        return self


def percent(executed: Mapping[Line, bool] | Mapping[tuple[Line, int], bool]) -> float:
    return 100 * sum(executed.values()) / len(executed)


def print_missed(counts: Counts) -> None:
    missed = defaultdict[str, list[str]](list)
    for (file, number), executed in sorted(counts.lines.items()):
        missed[file] += [] if executed else [str(number)]
    for file, numbers in missed.items():
        if numbers:
            print(f"  {file}: {' '.join(numbers)}")


def report(files: Mapping[str, Path], *, missed: bool) -> bool:
    """Prints the table, and returns whether the targets are met."""
    each = {name: Counts().add(file) for name, file in files.items()}
    joint = Counts()
    for file in files.values():
        joint.add(file)
    print(f"{'':10}{'linked lines':>14}{'executed':>10}{'branches':>10}{'taken':>8}")
    for name, counts in {**each, "together": joint}.items():
        print(
            f"{name:10}{len(counts.lines):14,}{percent(counts.lines):9.1f}%"
            f"{len(counts.branches):10,}{percent(counts.branches):7.1f}%"
        )
    print(f"{len(joint.compiled) - len(joint.lines):,} more lines are linked only by projects.")
    if missed:
        print_missed(joint)
    return (
        all(percent(counts.lines) >= EACH_LINES_PERCENT for counts in each.values())
        and percent(joint.lines) >= JOINT_LINES_PERCENT
        and percent(joint.branches) >= JOINT_BRANCHES_PERCENT
    )


def measure(learner: str, folder: Path) -> Path:
    """Returns the file of a learner's counts. It runs the learner unless `folder` has counts of
    this very source."""
    file = folder.resolve() / f"{learner}-{_source_digest()}" / COVERAGE_COUNTS
    if not file.exists():
        run = hil_run("--coverage", "--out", file.parent, "--learner", learner)
        if run.exit_code:
            file.unlink(missing_ok=True)
            sys.exit(f"Unaltered, {learner} fails, so nothing is proved: {run.reason}")
    return file


def _source_digest() -> str:
    """Covers the firmware and the suites that run it."""
    paths = [*packaged("firmware").rglob("*.[ch]"), *PACKAGE.rglob("*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--missed", action="store_true", help="list the lines that nothing ran")
    parser.add_argument("--counts", type=Path, help="a folder that keeps the counts, to use again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = {name: measure(name, options.counts or Path(folder)) for name in LEARNERS}
        return 0 if report(files, missed=options.missed) else 1


if __name__ == "__main__":
    sys.exit(main())
