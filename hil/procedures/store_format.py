"""A model of a stored job's bytes, and of the flash calls that write them, as
docs/reference/checkpoints.md describes both."""

import itertools
import math
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hil.procedures.virtual_board import BLOCK_BYTES as BLOCK_BYTES
from hil.procedures.virtual_board import RECORD_BYTES, VirtualBoard
from hil.protocol.settings import SettingSpec
from hil.virtual.conditions import Call

SECTOR_BYTES, PAGE_BYTES = 4096, 256
DIVERGED_AT, CRASHES_AT, DISCARDED_AT, DATASET_AT = 516, 4096, 4352, 8192
SUPERSEDED_AT, HISTORY_AT, ARRAYS_AT = 256, 512, 4096  # in a slot
ARRAYS_CRC_AT = 16  # in a checkpoint's record
SETTINGS_AT, MORE_SLOTS_AT = 108, 204  # in a manifest
HISTORY_POINTS, HISTORY_BYTES = 256, 3088
MARK = bytes(4)

_MODES = ("attached", "detached", "trial", "endless")
_MOST_SLOTS = 32
_CHECKPOINT = struct.Struct("<5I2fIQ")

Change = tuple[str, int, int]  # w for a write or e for an erase, its offset and its length


def record(magic: bytes, version: int, body: bytes = b"") -> bytes:
    head = (magic + struct.pack("<I", version) + body).ljust(RECORD_BYTES - 4, b"\0")
    return head + struct.pack("<I", zlib.crc32(head))


def history(
    steps: Sequence[int], losses: Sequence[float] = (), *, origin: int = 0, stride: int = 1,
    count: int = -1,
) -> bytes:  # fmt: skip
    """Returns a history with a point at each step. `count` overrides their number."""
    head = struct.pack("<4I", origin, stride, len(steps) if count < 0 else count, 0)
    points = itertools.zip_longest(steps, losses, fillvalue=1)
    packed = b"".join(struct.pack("<I2f", *point, math.nan) for point in points)
    return (head + packed).ljust(HISTORY_BYTES, b"\0")


@dataclass(frozen=True)
class Checkpoint:
    sequence: int
    step: int
    history: bytes
    arrays: Sequence[bytes]
    us: int = 1
    loss: float = math.nan
    heldout: float = math.nan
    step_us: int = 0
    elapsed_us: int = 0
    amendment: bytes = b""  # which only version 2 has

    @classmethod
    def read(cls, virtual: VirtualBoard, slot: int, array_bytes: Sequence[int]) -> "Checkpoint":
        """Returns the checkpoint in a slot, whose checksums must be right."""
        blank = cls(0, 0, bytes(HISTORY_BYTES), [bytes(size) for size in array_bytes])
        parts = {at: virtual.read(slot + at, len(part)) for at, part in blank.parts.items()}
        points, *arrays, head = parts.values()
        sequence, _, _, us, step, *progress = _CHECKPOINT.unpack_from(head, 8)
        amendment = head[8 + _CHECKPOINT.size : -4].rstrip(b"\0")
        found = replace(cls(sequence, step, points, arrays, us, *progress), amendment=amendment)
        assert found.parts == parts, f"the checkpoint at {slot:,} is not as its record says"
        return found

    def write(self, virtual: VirtualBoard, slot: int) -> None:
        for at, content in self.parts.items():
            virtual.write(slot + at, content)

    @property
    def parts(self) -> dict[int, bytes]:
        """Its bytes by their offsets in the slot, in the order in which they are written."""
        sums = zlib.crc32(self.history), zlib.crc32(b"".join(self.arrays))
        progress = self.step, self.loss, self.heldout, self.step_us, self.elapsed_us
        body = _CHECKPOINT.pack(self.sequence, *sums, self.us, *progress) + self.amendment
        parts, at = {HISTORY_AT: self.history}, ARRAYS_AT
        for array in filter(None, self.arrays):
            parts[at], at = array, at + _round_up(len(array), PAGE_BYTES)
        return parts | {0: record(b"HILC", 2 if self.amendment else 1, body)}


@dataclass(frozen=True)
class Layout:
    slot_bytes: int  # how much of a slot a checkpoint takes
    slots: range

    @classmethod
    def of(cls, arrays: Sequence[bytes], dataset_bytes: int, store_bytes: int) -> "Layout":
        """A job with no dataset is endless, and has as many slots as fit."""
        slot_bytes = ARRAYS_AT + sum(_round_up(len(array), PAGE_BYTES) for array in arrays)
        first, spacing = (
            _round_up(n, BLOCK_BYTES) for n in (DATASET_AT + dataset_bytes, slot_bytes)
        )
        fitting = range(first, store_bytes - spacing + 1, spacing)
        return cls(slot_bytes, fitting[: 2 if dataset_bytes else _MOST_SLOTS])


def manifest(
    job: Mapping[str, str], learner: str, rows: Sequence[SettingSpec], layout: Layout,
    *, dataset_keys: Sequence[str], state_bytes: int, estimate_us: int,
) -> bytes:  # fmt: skip
    """Returns the manifest of which `job` is the description, as that command gives it.
    `dataset_keys` name the two numbers that describe its dataset, if it has one."""

    def words(*keys: str) -> bytes:
        return b"".join(struct.pack("<I", int(job.get(key, 0))) for key in keys)

    def setting(row: SettingSpec) -> bytes:
        text = job.get(row.name, str(row.default))
        if row.choices:
            return struct.pack("<I", row.choices.index(text))
        return struct.pack("<f", float(text)) if row.kind is float else struct.pack("<I", int(text))

    names = "".join(f"{name}\0" for name in (learner, *(row.name for row in rows)))
    flags = int(job["seeded"]) + 4 * (job["workers"] == "1")
    return record(b"HILJ", 2, b"".join([
        struct.pack("<I", _MODES.index(job["mode"])),
        words("checkpoint_every", "eval_every", "eval_windows"),
        words(*dataset_keys).ljust(8, b"\0"),
        bytes.fromhex(job["sha256"]), words("dataset_bytes"),
        struct.pack("<3I", zlib.crc32(names.encode()), len(rows), flags),
        words("seed"), struct.pack("<I", state_bytes), words("steps"),
        struct.pack("<f3I", float(job["first_heldout"]), *layout.slots[:2], estimate_us),
        b"".join(map(setting, rows)).ljust(96, b"\0"),
        struct.pack("<I", len(layout.slots) - 2), bytes.fromhex(job.get("init_hash", "")),
    ]))  # fmt: skip


# ---- The flash calls ----


def erases(start: int, length: int, unit: int) -> list[Change]:
    return [("e", at, unit) for at in range(start, start + length, unit)]


def check_changes(what: str, calls: Sequence[Call], due: Sequence[Change]) -> Iterator[str]:
    """Compares the writes and erases among the calls with those that are due. It does not matter
    into how many calls a write is cut, but the watchdog must be fed between any two."""
    changes = [call for call in calls if call.kind in "we"]
    found = _joined([(call.kind, call.offset, call.length) for call in changes])
    for ours, theirs in itertools.zip_longest(_joined(due), found):
        if ours != theirs:
            yield f"{what} {_in_words(theirs)}, when it should have {_in_words(ours)}"
    if any(a.watchdog_feeds == b.watchdog_feeds for a, b in itertools.pairwise(changes)):
        yield f"{what} changes the flash twice, and does not feed the watchdog in between"
    if len({call.serial_waits for call in changes}) > 1:
        yield f"{what} waits for input when it yields, which would slow all work down"


def telling_calls(calls: Sequence[Call]) -> list[tuple[int, bool]]:
    """Chooses calls of the flash whose failure must fail the command: the last of each run of
    writes or erases, and a reading back. Returns each one's number, and whether it is silent."""
    flash = [call for call in calls if call.kind in "rwem"]
    changes = [(number, call) for number, call in enumerate(flash) if call.kind in "we"]

    def run_of(change: tuple[int, Call]) -> object:
        kind, offset, length, *_ = change[1]
        block, within = divmod(offset, BLOCK_BYTES)
        return length if kind == "e" else (block, min(within, HISTORY_AT), within >= ARRAYS_AT)

    runs = [list(run) for _, run in itertools.groupby(changes, run_of)]
    chosen = [(run[-1][0], False) for run in runs]
    last_write = max(number for number, call in changes if call.kind == "w")
    return [*chosen, (last_write, True), (last_write + 1, False)]


def _joined(changes: Sequence[Change]) -> list[Change]:
    joined: list[Change] = []
    for kind, offset, length in changes:
        if joined and kind == joined[-1][0] == "w" and sum(joined[-1][1:]) == offset:
            _, offset, before = joined.pop()
            length += before
        joined.append((kind, offset, length))
    return joined


def _in_words(change: Change | None) -> str:
    if change is None:
        return "left the flash alone"
    kind, offset, length = change
    return f"{'erased' if kind == 'e' else 'programmed'} {length:,} bytes at {offset:,}"


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
