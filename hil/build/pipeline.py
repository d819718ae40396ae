"""The ESP32-S3's pipeline: which instructions of a straight run wait, and for how long.

An instruction starts one cycle after the last, or when its operands are ready if that is later.
docs/speed.md gives the source of each figure.
"""

import re
from dataclasses import dataclass, field
from functools import cache

TAKEN_STALLS = 2  # of a branch, jump, call or return; a hardware loop repeats for nothing

_LOAD_CYCLES = 2  # from an instruction's start until its result can be used
_MULTIPLY_CYCLES = 2
# Float arithmetic reads its operands a cycle late, so it follows itself after 4, a load at once.
_FLOAT_CYCLES = 5
_CONVERT_CYCLES = 2
# Instructions that hold everything up. The two float ones stand for whole routines, in runtime.S.
_BLOCKING = {
    "loop": 4,
    "loopnez": 4,
    "loopgtz": 4,
    "jx": 3,
    "quos": 4,
    "quou": 4,
    "rems": 4,
    "remu": 4,
    "mkdadj.s": 33,
    "mksadj.s": 103,
}
_WIDE_STORE = re.compile(r"ee\.((vst|stf)\.128|.*\.st\.incp)")
_WIDE_STORE_STALLS = 1
_REGISTER = re.compile(r"[abfq]\d+")

# Each pattern's operands: w written, W written late, r read, b both, B read and written late.
_ROLES = (
    (r"ee\.ldf\.128\..p", "WWWWbr", _LOAD_CYCLES),
    (r"ee\.stf\.128\..p", "rrrrbr", 1),
    (r"ee\.(vld|vmulas\..*\.ld)\..*", "Wbrrr", _LOAD_CYCLES),
    (r"ee\..*\.ld\.incp", "Wbwrr", _LOAD_CYCLES),
    (r"ee\..*\.st\.incp", "rbwrr", 1),
    (r"ee\.(vldbc|vmul)\..*", "Wrr", _LOAD_CYCLES),
    (r"ee\.movi\.32\.a", "rw", 1),
    (r"ee\.mov\..*", "r", 1),
    (r"ee\.vst\..*|ss[ix]p", "rbr", 1),
    (r"ee\.(ld|st)\.accx\.ip", "b", 1),
    (r"ee\.v(un)?zip\..*", "bb", 1),
    (r"ee\.vs?mulas\..*|s(8|16|32)i|ss[ixlr]|ssa8.|wsr.*|wur.*|b.*|loop.*|jx|callx.*", "rrr", 1),
    (r"l(8ui|16[su]i|32[ir])|ls[ix]|rsr.*", "Wrr", _LOAD_CYCLES),
    (r"ls[ix]p", "Wbr", _LOAD_CYCLES),
    (r"mul(l|16.|.h)", "Wrr", _MULTIPLY_CYCLES),
    (r"(madd|msub)\.s", "Brr", _FLOAT_CYCLES),
    (r"(add|sub|mul)\.s", "Wrr", _FLOAT_CYCLES),
    (r"(u?float|u?trunc|round|floor|ceil)\.s", "Wr", _CONVERT_CYCLES),
    (r"mov(eqz|nez|ltz|gez|t|f)(\.s)?", "brr", 1),
    (r".*", "wrrr", 1),
)


@dataclass(frozen=True)
class Instruction:
    name: str  # without the .n of a narrow form
    operands: tuple[str, ...]


@cache
def _roles(name: str) -> tuple[str, int]:
    return next((roles, late) for pattern, roles, late in _ROLES if re.fullmatch(pattern, name))


@dataclass
class Pipeline:
    cycle: int = 0
    ready: dict[str, int] = field(default_factory=dict)  # the cycle from which each can be read

    def start(self, instruction: Instruction) -> int:
        """Run it, and return its stalls, but for those of a taken branch."""
        name = instruction.name
        roles, late = _roles(name)
        registers = [
            (register, role)
            for register, role in zip(instruction.operands, roles, strict=False)
            if _REGISTER.fullmatch(register)
        ]
        # The multiplier takes its own sums back at once. Anything else has to wait for them.
        if name.startswith(("ee.vmulas", "ee.vsmulas", "ee.ld.accx")):
            registers.append(("sums", "W"))
            late = _MULTIPLY_CYCLES
        elif name.startswith(("ee.srs", "ee.srcmb", "ee.st.accx")):
            registers.append(("sums", "r"))
        needed = max([0, *(self.ready.get(r, 0) for r, role in registers if role in "rbB")])
        begins = max(self.cycle, needed - (late == _FLOAT_CYCLES))
        for register, role in registers:
            if role != "r":
                self.ready[register] = begins + (late if role.isupper() else 1)
        stalls = begins - self.cycle + _BLOCKING.get(name, 0)
        stalls += _WIDE_STORE_STALLS * bool(_WIDE_STORE.match(name))
        self.cycle += stalls + 1
        return stalls
