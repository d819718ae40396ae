"""Runs a generated C file on the host, with the real library but with no board and no protocol.

with Driver(build(source), inputs, targets, batch=4, optimizer="sgd") as board:
    board.write({"head.weight": values})
    loss = board.step()
    board.gradients()["head.weight"]

Tensors are flat, and in the board's order. Every parallel section is checked against the PSRAM
rule, unless `threads` is set, and every order ends with a check of the arena's guards.
"""

import dataclasses
import functools
import hashlib
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from hil.build import objects
from hil.build.host import host_toolchain
from hil.build.program import read_firmware
from hil.oracle import draws

FIRMWARE = Path(__file__).resolve().parents[2] / "firmware"
DRIVER = "tests/model/driver.c"
LIBRARY = ("core/hil/", "core/nn/", "ports/host/psram.c", "ports/virtual/psram_rule.c", DRIVER)
WEIGHTS, STATE, GRADIENTS = 0, 1, 4
DTYPES = ("u1", "f4", "u2", "i2", "i1", "u2", "i4", "u4", "i8", "u8")  # in hil_dtype's order


class RefusedError(Exception):
    """Its argument is the setting that conflicts, "settings", "dataset" or "memory"."""


@functools.cache
def _library(sanitize):
    """Returns the compiler's command, the library's objects and a folder with its headers."""
    toolchain = host_toolchain()
    if sanitize:
        compiler = (*toolchain.compiler, f"-fsanitize={sanitize}", "-fno-sanitize-recover=all")
        identity = f"{toolchain.identity} {compiler}"
        toolchain = dataclasses.replace(toolchain, compiler=compiler, identity=identity)
    files = read_firmware(FIRMWARE, "host") | {DRIVER: (FIRMWARE / DRIVER).read_bytes()}
    folder = tempfile.TemporaryDirectory(prefix="hil-driver-")
    tree = Path(folder.name)
    for name, content in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)
    names = [
        name
        for name in files
        if name.startswith(LIBRARY) and name.endswith(".c") and "/stream/" not in name
    ]
    compiled = [objects._object(tree, name, files, toolchain) for name in names]
    subprocess.run(["ar", "rcs", tree / "library.a", *compiled], check=True)
    return toolchain.compiler, folder


def build(source, sanitize=""):
    """Returns a program that runs this C text's model. `sanitize` is as in -fsanitize=."""
    compiler, folder = _library(sanitize)
    tree = Path(folder.name)
    name = re.search(r"\bnn_model (\w+) =", source)[1]
    program = tree / hashlib.sha256(source.encode()).hexdigest()[:16]
    if not program.exists():
        source += f"\nconst nn_model *const model_under_test = &{name};\n"
        program.with_suffix(".c").write_text(source)
        flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-pthread", "-I", tree / "core"]
        command = [*compiler, *flags, program.with_suffix(".c"), tree / "library.a", "-o", program]
        subprocess.run(command, check=True)
    return program


def _as_words(array):
    array = np.asarray(array)
    array = array.astype("<f4" if array.dtype.kind == "f" else "<i4")
    return array.reshape(len(array), -1).view("<u4")


class Driver:
    """The last `heldout` examples are held out. Other keywords are the job's settings."""

    def __init__(
        self,
        program,
        inputs,
        targets,
        *,
        heldout=1,
        threads=False,
        internal_bytes=64 << 20,
        psram_bytes=8 << 20,
        **settings,
    ):
        self.seed, self.batch = settings.get("seed", 1), settings.get("batch", 16)
        self.training_count, self.steps_done = len(inputs) - heldout, 0
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, stderr=pipe)
        pairs = [word for pair in settings.items() for word in pair]
        self._ask("boot", internal_bytes, psram_bytes, int(threads), *pairs)
        data = np.hstack([_as_words(inputs), _as_words(targets)]).tobytes()
        if refusal := self._ask("create", len(inputs), heldout, len(data), data=data):
            self.close()
            raise RefusedError(refusal.decode())
        lines = map(str.split, self._ask("tensors").decode().splitlines())
        self.tensors = {
            (int(array), name): (DTYPES[int(dtype)], int(count), int(offset))
            for name, array, offset, count, dtype in lines
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.process.returncode is None:
            errors = self.process.communicate()[1].decode()
            assert (self.process.returncode, errors) == (0, ""), errors

    def _ask(self, *words, data=b""):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + data)
        self.process.stdin.flush()
        if not (length := self.process.stdout.readline()):
            errors = self.process.communicate()[1].decode()
            raise AssertionError(f"{words[0]} ended with {self.process.returncode}: {errors}")
        return self.process.stdout.read(int(length))

    def _read(self, wanted):
        data = self._ask("read", wanted)
        return {
            name: np.frombuffer(data, *place).copy()
            for (array, name), place in self.tensors.items()
            if array == wanted
        }

    def weights(self):
        return self._read(WEIGHTS)

    def state(self):
        return self._read(STATE)

    def gradients(self):
        return self._read(GRADIENTS)

    def write(self, weights):
        for name, values in weights.items():
            dtype, count, offset = self.tensors[WEIGHTS, name]
            data = np.asarray(values, dtype).reshape(count).tobytes()
            self._ask("write", offset, len(data), data=data)

    def next_batch(self):
        """Returns the indices of the examples that the next step will draw."""
        key = draws.key(self.seed, draws.Stream.BATCHES, self.steps_done)
        return (draws.draw(key, np.arange(self.batch)) % self.training_count).astype(int)

    def step(self):
        self.steps_done += 1
        return float.fromhex(self._ask("step").decode())

    def evaluate(self):
        """Returns the held-out `loss`, and a classifier's `accuracy`."""
        words = self._ask("evaluate").decode().split()
        return dict(zip(words[::2], map(float.fromhex, words[1::2]), strict=True))

    def predict(self, example):
        """Returns the outputs for the dataset's example with this index."""
        return np.frombuffer(self._ask("predict", example), "f4").copy()
