import re
import subprocess
import sys

import pytest

from benchmarks.mutants.bugs import Mutant, load_mutants


def test_every_bug_has_exactly_one_place():
    bugs = load_mutants()
    stale = [bug.name for bug in bugs if len(bug.places(bug.program.source)) != 1]
    assert not stale, "the core has changed: update these in benchmarks/mutants/*.toml"
    assert len({(bug.program, bug.name) for bug in bugs}) == len(bugs) >= 40


def test_every_bug_names_a_test_that_exists(root):
    names = " ".join(
        " ".join([path.stem, *re.findall(r"def (test_\w+)", path.read_text())])
        for path in root.glob("hil/**/test_*.py")
    )
    assert [bug.name for bug in load_mutants() if bug.test.partition(" ")[0] not in names] == []


def test_a_mutant_with_no_place_is_not_applied(root, tmp_path):
    with pytest.raises(LookupError, match="0 times"):
        Mutant("kind", "name", "no such text", "").apply(root / "firmware", tmp_path / "copy")


def test_the_suite_catches_the_quick_subset(root):
    command = [sys.executable, "-m", "benchmarks.mutants", "--quick"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    _, bugs, by_suite, by_loss = done.stdout.splitlines()[-1].split()
    assert int(bugs) == int(by_suite) > int(by_loss)
