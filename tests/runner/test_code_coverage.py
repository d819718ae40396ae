"""`hil run --coverage`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hil.build.instrumented import find_gcov
from hil.errors import BenchError
from hil.runner.code_coverage import exclude_unlinked

RUN = ("run", "--bench", "virtual", "--coverage")


def marks(page: str) -> dict[str, str]:
    """Returns what the page says of each line that holds one of the numbers 101 to 109."""
    rows = re.findall(r'<td class="src (\w+)Line[^\n]*?>(10[1-9])<', page)
    return {number: status for status, number in rows}


def test_a_line_that_never_runs_is_reported(hil, tmp_path):
    assert hil("init", ".").returncode == 0
    main = tmp_path / "main/main.c"
    added = "\n    static volatile int mark;\n    if (mark)\n        mark = 101;\n    mark = 102;\n"
    main.write_text(re.sub(r"void app_main\(void\) \{", rf"\g<0>{added}", main.read_text()))

    done = hil(*RUN, "--json", "--", "-k", "test_median_step or headroom")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert 50 < results["coverage"]["lines_percent"] < 100
    assert 0 < results["coverage"]["branches_percent"] < 100
    page = tmp_path / "results/coverage.html"
    assert marks(page.read_text()) == {"101": "uncovered", "102": "covered"}
    assert "dispatch.c" not in page.read_text()

    measurements = results["boards"][0]["measurements"]
    assert {"step_median_us", "stack0_free_min"} <= {each["name"] for each in measurements}
    judged = {(each["nature"], each["minimum"], each["maximum"]) for each in measurements}
    assert judged == {("untracked", None, None)}
    assert not list(Path(os.environ["HIL_STATE_DIR"]).glob("history*"))
    assert "--coverage" in hil("baseline").stderr

    refused = hil("run", "--bench", "xtensa", "--coverage")
    assert refused.returncode == 2
    assert "only on the virtual board" in refused.stderr
    assert not page.exists()


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_sketch_is_measured_in_its_own_files_and_has_the_stack_of_arduino(hil, tmp_path):
    files = {
        "a.ino": '#include "a.h"\nvoid setup() {\nif (mark)\nmark = 101;\nfinish();\n}',
        "b.ino": 'void finish() {\nmark = 102;\nSerial.println("step 1 done");\n}\nvoid loop() {}',
        "a.h": "volatile int mark;",
        "hil.toml": 'name = "a"\nfirmware.sources = ["*.ino"]\n'
        'prints = { patterns = ["step {step}"], until = "done" }',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = hil(*RUN, "--json")
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "results/coverage.html").read_text()
    assert marks(page) == {"101": "uncovered", "102": "covered"}
    (board,) = json.loads(done.stdout)["boards"]
    assert 0 < next(m["value"] for m in board["measurements"] if "stack" in m["name"]) < 8192


def test_a_missing_gcov_is_named(monkeypatch):
    real = shutil.which
    monkeypatch.setattr("shutil.which", lambda name: None if "cov" in name else real(name))
    with pytest.raises(BenchError, match=r"--coverage needs (gcov|llvm-cov)"):
        find_gcov()


@pytest.mark.skipif(sys.platform == "darwin", reason="it reads ELF symbols")
def test_a_function_that_is_not_linked_is_not_counted(tmp_path):
    """Each file has a static function of the same name, and only one of them can be reached."""
    helper = "static int helper(void) { return 0; }\n"
    (tmp_path / "used.c").write_text(helper + "int main(void) { return helper(); }\n")
    (tmp_path / "unused.c").write_text(helper + "int unused(void) { return helper(); }\n")
    flags = ["-ffunction-sections", "-Wl,--gc-sections"]
    subprocess.run(["cc", *flags, "used.c", "unused.c", "-o", "app"], cwd=tmp_path, check=True)
    files = {"used.c": ["helper", "main"], "unused.c": ["helper", "unused"]}
    report = [
        {"file": file, "lines": [{"function_name": name, "branches": []} for name in names]}
        for file, names in files.items()
    ]
    (counts := tmp_path / "counts.json").write_text(json.dumps({"files": report}))
    exclude_unlinked(counts, tmp_path / "app")
    lines = [line for file in json.loads(counts.read_text())["files"] for line in file["lines"]]
    assert ["gcovr/excluded" in line for line in lines] == [False, False, True, True]
