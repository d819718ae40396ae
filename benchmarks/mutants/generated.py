"""Draws mutants of the firmware at random, and reports the share that `hil run` catches.

The learners take turns. A mutant is drawn from the functions that its learner links, and is drawn
again if it does not compile, or compiles to the same machine code. A survivor may be harmless,
which only a reader can judge, so each is printed with its line."""

import argparse
import functools
import json
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

from benchmarks.coverage import LEARNERS, measure
from benchmarks.mutants.bugs import ROOT, Program
from benchmarks.mutants.mutations import KINDS, Mutation, mutations_of
from benchmarks.runs import hil_run
from hil.build.app import find_app
from hil.build.host import build_host
from hil.errors import FirmwareError

_FIRMWARE = ROOT / "firmware"


@dataclass(frozen=True)
class Candidate:
    file: str  # within firmware/
    mutation: Mutation
    is_executed: bool  # False if the unaltered firmware's run never reaches its line

    def __str__(self) -> str:
        change = self.mutation
        line = (_FIRMWARE / self.file).read_text().splitlines()[change.line - 1].strip()
        old = " ".join(change.old.split())
        return f"{self.file}:{change.line}: `{old[:40]}` became `{change.new}` in: {line}"


@dataclass(frozen=True)
class Fate:
    learner: str
    candidate: Candidate
    caught: bool
    note: str


class Population:
    """The mutations of the code that one learner links."""

    def __init__(self, learner: str, counts_folder: Path) -> None:
        self.program = Program(learner)
        self._machine_code = _machine_code(_FIRMWARE, learner)
        self._by_kind: dict[str, list[Candidate]] = {kind: [] for kind in KINDS}
        for file, counts in sorted(_line_counts(measure(learner, counts_folder)).items()):
            for mutation in mutations_of((_FIRMWARE / file).read_bytes()):
                if not counts.keys().isdisjoint(mutation.function_lines):
                    candidate = Candidate(file, mutation, counts.get(mutation.line) != 0)
                    self._by_kind[mutation.kind].append(candidate)

    def candidates(self, seed: str) -> Iterator[Candidate]:
        """Yields candidates without end. Each kind of mutation is equally likely."""
        draws = random.Random(seed)
        while True:
            yield draws.choice(self._by_kind[draws.choice(KINDS)])

    def try_one(self, seed: str) -> Fate:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "firmware")
            shutil.copytree(_FIRMWARE, copy, ignore=shutil.ignore_patterns("esp32s3", "tests"))
            candidate = next(each for each in self.candidates(seed) if self._differs(each, copy))
            if not candidate.is_executed:
                return Fate(self.program.name, candidate, False, "never executed")
            run = hil_run(*self.program.arguments(copy), "--", "-x")
        caught = run.exit_code == 1
        note = " ".join(run.reason.split())[:150] if run.exit_code else "passed"
        return Fate(self.program.name, candidate, caught, note)

    def _differs(self, candidate: Candidate, copy: Path) -> bool:
        """Leaves the mutant in `copy` if it builds, and differs from the unaltered firmware."""
        source = (_FIRMWARE / candidate.file).read_bytes()
        (copy / candidate.file).write_bytes(candidate.mutation.applied_to(source))
        try:
            if _machine_code(copy, self.program.name) != self._machine_code:
                return True
        except FirmwareError:
            pass
        (copy / candidate.file).write_bytes(source)
        return False


def _line_counts(counts: Path) -> dict[str, dict[int, int]]:
    """Returns how often the unaltered firmware's run executes each linked line of each C file."""
    files = json.loads(counts.read_bytes())["files"]
    return {
        file["file"][file["file"].rindex("core/") :]: {
            line["line_number"]: line["count"]
            for line in file["lines"]
            if not line.get("gcovr/excluded")
        }
        for file in files
        if file["file"].endswith(".c")
    }


def _machine_code(firmware: Path, learner: str) -> list[bytes]:
    (elf,) = build_host(firmware, lambda _: None, find_app(firmware, learner)).glob("*.elf")
    with elf.open("rb") as file:
        sections = ELFFile(file).iter_sections()
        return [each.data() for each in sections if each.name in (".text", ".rodata", ".data")]


def print_shares(fates: Sequence[Fate]) -> None:
    print(f"\n{'':20}{'mutants':>8}{'caught':>8}{'share':>8}")
    for group in (*LEARNERS, *KINDS, "all"):
        members = [f for f in fates if group in (f.learner, f.candidate.mutation.kind, "all")]
        if members:
            caught = sum(fate.caught for fate in members)
            print(f"{group:20}{len(members):8}{caught:8}{caught / len(members):8.0%}")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.mutants.generated", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="go on from the mutant of this number")
    parser.add_argument("--counts", type=Path, help="as for `benchmarks.coverage`")
    parser.add_argument("--learner", action="append", choices=LEARNERS, help="all by default")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options, began, fates = parser.parse_args(), time.monotonic(), []
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(options.jobs) as pool:
        os.environ["HIL_CACHE_DIR"] = cache  # so that no mutant outlives the benchmark
        populate = functools.partial(Population, counts_folder=options.counts or Path(cache))
        populations = list(pool.map(populate, options.learner or LEARNERS))

        def try_number(number: int) -> Fate:
            return populations[number % len(populations)].try_one(f"{options.seed}-{number}")

        numbers = range(options.first, options.count)
        for number, fate in zip(numbers, pool.map(try_number, numbers), strict=True):
            verdict = f"{number:<4}{'caught' if fate.caught else 'SURVIVED':9}{fate.learner:10}"
            print(f"{verdict}{fate.candidate}\n{'':23}{fate.note}", flush=True)
            fates.append(fate)
    print_shares(fates)
    print(f"\nThis took {(time.monotonic() - began) / 60:.1f} minutes.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
