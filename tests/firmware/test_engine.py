"""The engine on the host: its C tests under the sanitizers, and the gradient check.

`pytest tests/firmware/test_engine.py -k gradient_check` prints the worst relative error.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

FIRMWARE = Path(__file__).resolve().parents[2] / "firmware"
TESTS = FIRMWARE / "tests/engine"
WARNINGS = "-std=c11 -Wall -Wextra -Werror -ffp-contract=off -pthread"
SANITIZERS = "-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def build(program, core, flags, sources):
    engine = sorted(core.glob("engine/*.c"))
    command = [os.environ.get("CC", "cc"), *f"{WARNINGS} {flags}".split(), "-I", core]
    subprocess.run(
        [*command, *engine, TESTS / "port.c", *sources, "-lm", "-o", program], check=True
    )
    return program


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_c_tests_pass_under_the_sanitizers(tmp_path):
    sources = [TESTS / "cases.c", *TESTS.glob("test_*.c")]
    program = build(tmp_path / "tests", FIRMWARE / "core", SANITIZERS, sources)
    names = run(program).stdout.split()
    written = sum(len(re.findall(r"(?m)^TEST\(", path.read_text())) for path in sources)
    assert len(names) == written > 0
    results = {name: run(program, name) for name in names}
    failures = [f"{name}: {done.stderr}" for name, done in results.items() if done.returncode]
    assert not failures, "\n".join(failures)


def test_gradient_check(tmp_path, capsys):
    flags = "-O1 -DENGINE_DOUBLE"
    done = run(build(tmp_path / "gradcheck", FIRMWARE / "core", flags, [TESTS / "gradcheck.c"]))
    with capsys.disabled():
        print(f"\n{done.stdout}")
    assert done.returncode == 0, done.stdout
    assert "passed: vocabulary 11, context 8, width 16, FFN 64: 3552 parameters" in done.stdout


def test_finite_differences_see_a_small_mistake(tmp_path):
    right, wrong = ".factor - expected)", ".factor - expected * REAL(0.999))"
    core = shutil.copytree(FIRMWARE / "core", tmp_path / "core")
    source = core / "engine/attention.c"
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    done = run(build(tmp_path / "gradcheck", core, "-O1 -DENGINE_DOUBLE", [TESTS / "gradcheck.c"]))
    assert done.returncode == 1
    assert done.stdout.count("FAILED") == 2
