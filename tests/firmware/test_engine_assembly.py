"""The assembly kernels as the chip's build sees them."""

import re
import subprocess
from dataclasses import dataclass

import pytest

pytestmark = pytest.mark.xtensa

LATENCY = 4  # instructions that must stand between a madd.s and one that uses its result

FILES = (
    "xtensa_loops.S",
    "xtensa_blocks.S",
    "xtensa_curves.S",
    "int8_loops.S",
    "int8_rows.S",
    "int8_floats.S",
)


def as_one_instruction(names):
    return "".join(f".macro {name} operands:vararg\nor a1, a1, a1\n.endm\n" for name in names)


@pytest.fixture
def source(root):
    def preprocess(file):
        """With a stand-in for each of the S3's own instructions."""
        path = root / "firmware/core/nn" / file
        command = ["clang-22", "-E", "-P", "-DNN_XTENSA_KERNELS=1", path]
        text = subprocess.check_output(command, text=True)
        return re.sub(r"(?m)^\s*ee\..*", "or a1, a1, a1", text)

    return preprocess


@dataclass(frozen=True)
class Instruction:
    name: str
    operands: tuple[str, ...]

    @property
    def target(self):
        return int(self.operands[-1], 16)


@pytest.fixture
def assemble(tmp_path):
    def by_address(text):
        path = tmp_path / "loops.o"
        assembler = ["llvm-mc-22", "-triple=xtensa", "-mcpu=esp32", "-filetype=obj", "-o", path]
        subprocess.run(assembler, input=text, text=True, check=True)
        dump = ["llvm-objdump-22", "-d", "--mcpu=esp32", "--no-show-raw-insn", path]
        lines = re.findall(
            r"(?m)^ *([0-9a-f]+):\s+(\S+)[ \t]*([^<\n]*)", subprocess.check_output(dump, text=True)
        )
        return {
            int(address, 16): Instruction(name, tuple(operands.replace(",", " ").split()))
            for address, name, operands in lines
        }

    return by_address


def successors(code):
    """Where each instruction can lead: on, along a branch, or round a hardware loop."""
    following = dict(zip(code, [*list(code)[1:], None], strict=True))
    loop_tops = {i.target: following[at] for at, i in code.items() if i.name.startswith("loop")}
    paths = {}
    for at, instruction in code.items():
        jumps = re.match(r"b|j$|loop", instruction.name)
        paths[at] = {instruction.target} if jumps else set()
        if not re.match(r"j$|retw", instruction.name):
            paths[at] |= {following[at], loop_tops.get(following[at])}
    return {at: ahead & code.keys() for at, ahead in paths.items()}


def stalls(code):
    """Pairs of addresses: a product, and a madd.s that needs it too soon on some path."""
    paths, found = successors(code), set()
    for at, producer in code.items():
        near = {at} if producer.name in ("madd.s", "mul.s") else set()
        for _ in range(LATENCY):
            near = {after for address in near for after in paths[address]}
            found |= {
                (at, address)
                for address in near
                if code[address].name == "madd.s" and producer.operands[0] in code[address].operands
            }
    return found


def test_no_madd_follows_within_four_instructions_of_one_that_it_needs(source, assemble):
    code = assemble(source("xtensa_loops.S"))
    assert sum(instruction.name == "madd.s" for instruction in code.values()) > 250
    assert not stalls(code)


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("madd.s f0,f8,f9; nop; nop; nop; madd.s f0,f8,f9", 1),
        ("madd.s f0,f8,f9; nop; nop; nop; nop; madd.s f0,f8,f9", 0),
        ("mul.s f0,f8,f9; madd.s f1,f0,f9", 1),
        ("loopnez a2,1f; madd.s f0,f8,f9; nop; nop; nop; 1: nop", 1),
        ("1: madd.s f0,f8,f9; bnez a2,1b; nop", 1),
    ],
)
def test_the_distance_rule_sees_straight_lines_loops_and_branches(assemble, body, count):
    assert len(stalls(assemble(body.replace(";", "\n") + "\nretw\n"))) == count


@pytest.mark.parametrize("file", FILES)
def test_every_assembly_symbol_has_the_prefix(source, assemble, tmp_path, file):
    assemble(source(file))
    names = subprocess.check_output(["llvm-nm-22", "-gj", tmp_path / "loops.o"], text=True).split()
    assert names
    assert [name for name in names if not name.startswith("nn_")] == []


@pytest.mark.parametrize("file", FILES)
def test_gnu_as_accepts_the_directives_and_macros(source, tmp_path, file):
    """Debian's GNU as is for the lx106, so the opcodes that it lacks are stood in for."""
    lacking = (
        "entry retw loopnez madd.s mul.s add.s sub.s abs.s float.s olt.s movt.s movf.s lsi lsip "
        "lsxp ssi ssip wfr rfr sext min max maxu msub.s lsx ssxp mull "
        "ole.s neg.s mov.s"
    )
    text = as_one_instruction(lacking.split()) + source(file)
    command = ["xtensa-lx106-elf-as", "--fatal-warnings", "-o", tmp_path / "loops.o"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
