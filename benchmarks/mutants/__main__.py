"""Applies each mutant to a copy of the firmware, and sees whether `hil run` fails it.

Exits 1 unless every bug is caught and rightly blamed, and the unaltered firmware passes.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.mutants.bugs import Mutant, load_mutants
from benchmarks.runs import Run, hil_run
from hil.errors import HilError


@dataclass(frozen=True)
class Fate:
    bug: Mutant
    note: str
    caught: bool = False
    blamed: bool = False
    caught_by_loss: bool = False


def try_mutant(bug: Mutant) -> Fate:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "firmware")
        try:
            bug.apply(bug.program.source, copy)
            bug.program.build(copy)  # `hil run` exits 1 for a compiler's error too
        except (LookupError, HilError) as error:
            return Fate(bug, f"NOT BUILT: {error}")
        options = bug.program.arguments(copy)
        # A project has no limit on its training loss, but on the held-out one.
        loss_test = "test_heldout_loss_falls" if "--project" in options else "test_loss_falls"
        # The first failure is usually the right one, and most come early.
        run = hil_run(
            *options, "--", *(("-k", f"{bug.test} or {loss_test}") if bug.test else ["-x"])
        )
        if not any(bug.blames in case.message for case in run.failures):
            run = hil_run(*options)
        if run.exit_code != 1 or not run.failures:
            return Fate(bug, f"MISSED: exit {run.exit_code}")
        fell = _loss_fell(run, loss_test)
        if fell is None:  # the suite ended before that test, or has none
            fell = hil_run(*options, "--", "-k", loss_test).exit_code != 1
    blaming = [case for case in run.failures if bug.blames in case.message]
    note = blaming[0].name if blaming else f"WRONGLY BLAMED: {[c.message for c in run.failures]}"
    return Fate(bug, note, caught=True, blamed=bool(blaming), caught_by_loss=not fell)


def _loss_fell(run: Run, loss_test: str) -> bool | None:
    outcomes = {case.name: case.outcome for case in run.board.cases} if run.board else {}
    return {"passed": True, "failed": False}.get(outcomes.get(loss_test, ""))


def print_totals(fates: Sequence[Fate]) -> None:
    print(f"\n{'kind':16}{'bugs':>6}{'the suite':>11}{'loss fell':>11}")
    for kind in [*dict.fromkeys(fate.bug.kind for fate in fates), "all"]:
        group = [fate for fate in fates if kind in (fate.bug.kind, "all")]
        suite, loss = sum(f.caught for f in group), sum(f.caught_by_loss for f in group)
        print(f"{kind:16}{len(group):6}{suite:11}{loss:11}")


def choose_mutants() -> list[Mutant]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutants", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="bugs, kinds, learners or projects; all by default"
    )
    parser.add_argument("--quick", action="store_true", help="the subset that CI runs")
    options, bugs = parser.parse_args(), load_mutants()
    words = {
        bug: {bug.program.name, bug.kind, bug.kind.partition("-")[0], bug.name} for bug in bugs
    }
    if unknown := set(options.names).difference(*words.values()):
        parser.error(f"no file of bugs has {', '.join(sorted(unknown))}")
    named = [bug for bug in bugs if words[bug] & set(options.names)] or bugs
    return [bug for bug in named if bug.quick or not options.quick]


def main() -> int:
    bugs, fates = choose_mutants(), []
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(os.cpu_count()) as pool:
        if not all(bug.quick for bug in bugs):  # Many builds would fill the user's own cache.
            os.environ["HIL_CACHE_DIR"] = cache
        for program in dict.fromkeys(bug.program for bug in bugs):
            if (sound := hil_run(*program.arguments(program.source))).exit_code:
                print(f"Unaltered, {program.name} fails, so nothing is proved: {sound.reason}")
                return 1
        for fate in pool.map(try_mutant, bugs):
            loss = "loss caught it" if fate.caught_by_loss else ""
            print(f"{fate.bug.name:39}{loss:16}{fate.note}", flush=True)
            fates.append(fate)
    print_totals(fates)
    return 0 if all(fate.blamed for fate in fates) else 1


if __name__ == "__main__":
    sys.exit(main())
