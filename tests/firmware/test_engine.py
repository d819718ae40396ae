"""The engine on the host: its C tests under the sanitizers, and the gradient check.

`pytest tests/firmware/test_engine.py -k gradient_check` prints the worst relative error.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

FIRMWARE = Path(__file__).resolve().parents[2] / "firmware"
TESTS = FIRMWARE / "tests/engine"
CASES = [TESTS / "cases.c", *TESTS.glob("test_*.c")]
WARNINGS = "-std=c11 -Wall -Wextra -Werror -ffp-contract=off -pthread"
SANITIZERS = "-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def build(program, core, flags, sources):
    folders = ("nn", "nn/fused", "nn/int8", "learners/text", "learners/text/int8")
    engine = sorted(path for folder in folders for path in core.glob(f"{folder}/*.c"))
    engine.append(core / "hil/arena.c")
    command = [os.environ.get("CC", "cc"), *f"{WARNINGS} {flags}".split(), "-I", core]
    subprocess.run(
        [*command, *engine, TESTS / "platform.c", *sources, "-lm", "-o", program], check=True
    )
    return program


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_c_tests_pass_under_the_sanitizers(tmp_path):
    layers = (
        "linear",
        "convolution",
        "depthwise",
        "tiled_matmul",
        "tiling",
        "operand",
        "optimizer",
        "normalization",
        "elementwise",
    )
    sources = [FIRMWARE / f"core/nn/model/{name}.c" for name in layers]
    sources += [*CASES, TESTS / "weighted_layers.c"]
    program = build(tmp_path / "tests", FIRMWARE / "core", SANITIZERS, sources)
    names = run(program).stdout.split()
    written = sum(len(re.findall(r"(?m)^TEST\(", path.read_text())) for path in sources)
    assert len(names) == written > 0
    results = {name: run(program, name) for name in names}
    failures = [f"{name}: {done.stderr}" for name, done in results.items() if done.returncode]
    assert not failures, "\n".join(failures)


def test_gradient_check(tmp_path, capsys):
    flags = "-O1 -DNN_DOUBLE"
    done = run(build(tmp_path / "gradcheck", FIRMWARE / "core", flags, [TESTS / "gradcheck.c"]))
    with capsys.disabled():
        print(f"\n{done.stdout}")
    assert done.returncode == 0, done.stdout
    assert "passed: vocabulary 11, context 8, width 16, FFN 64: 3552 parameters" in done.stdout


def altered(folder, file, right, wrong):
    core = shutil.copytree(FIRMWARE / "core", folder / "core")
    source = core / "nn" / file
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    return core


def test_finite_differences_see_a_small_mistake(tmp_path):
    core = altered(
        tmp_path, "fused/fused_attention.c", "- expected)", "- expected * NN_REAL(0.999))"
    )
    done = run(build(tmp_path / "gradcheck", core, "-O1 -DNN_DOUBLE", [TESTS / "gradcheck.c"]))
    assert done.returncode == 1
    assert done.stdout.count("FAILED") == 4


@pytest.mark.parametrize(
    ("selftest", "file", "right", "wrong"),
    [
        (
            "gradients",
            "fused/fused_attention.c",
            "- expected) * scale",
            "- expected) * scale * 0.95f",
        ),
        ("kernels", "kernels_blocked.c", "nn_multiply_edge(matmul, in_vectors(matmul->n));", ""),
        ("causality", "fused/fused_attention.c", "seen = t + 1;", "seen = h->q.rows;"),
        ("workers", "pipeline.c", "pool->tiles[round % 2]", "pool->tiles[0]"),
    ],
)
def test_each_selftest_sees_its_kind_of_mistake(tmp_path, selftest, file, right, wrong):
    program = build(tmp_path / "tests", altered(tmp_path, file, right, wrong), "-O0", CASES)
    done = run(program, f"selftest_of_{selftest}")
    assert done.returncode == 1
    assert ("engine_boot" if selftest == "kernels" else "passed") in done.stderr
