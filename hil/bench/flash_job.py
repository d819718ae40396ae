"""Reads the job that a board's flash holds, without any help from its firmware.

This follows the format in docs/reference/checkpoints.md, which every release keeps readable.
"""

import contextlib
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hil.build.images import Partition, is_image, is_partition_table, read_partitions
from hil.build.pack import STORE_OFFSET
from hil.errors import UsageError
from hil.results.job_mark import TEST_JOB_MARK

SECTOR_BYTES, BLOCK_BYTES = 4096, 1 << 16

Read = Callable[[int, int], bytes]  # takes an offset and a length

# A manifest names its learner only by a checksum of the learner's name and its settings' names.
BUILT_IN_SETTINGS = {
    "text": (
        "width", "ffn", "context", "compact", "plain", "batch", "lr", "start", "layers", "heads",
        "dropout", "weight_decay", "recipe",
    ),
    "vibration": (
        "sensor", "channels", "rate", "window", "learn_s", "hold_s", "heartbeat_s", "margin",
        "flat",
    ),
    "soil": ("dry_at", "dry_at_sign", "drying", "every_min", "dry_mv", "wet_mv"),
}  # fmt: skip

_TABLE_OFFSETS, _TABLE_BYTES = range(0x8000, 0x20000, SECTOR_BYTES), 0xC00
_STORE_TYPE = 0x40
_RECORD_BYTES = 256
_EXPORTED_AT, _DIVERGED_AT, _DISCARDED_AT = 512, 516, 4352
_TEACHING_AT, _GUARD_AT = 2048, 2560
_MODES = ("attached", "detached", "trial", "endless")
_MAX_SLOTS = 32
_SLOT_OVERHEAD_BYTES = 4096 + 4 * 256  # its header, and the padding after each of four arrays


@dataclass(frozen=True)
class FlashJob:
    """A stored job. Offsets other than `offset` are from the start of its partition."""

    offset: int  # of its partition
    size_bytes: int  # how much of the partition it occupies
    # unfinished, finished, diverged or endless; or damaged or unknown, if it cannot be read
    state: str
    guarded: bool = True  # whether destroying it would lose work
    learner: str | None = None  # if it is a built-in one
    step: int = 0
    steps: int = 0
    seed: int = 0
    dataset_sha256: str = ""
    settings: tuple[int, ...] = ()  # each as its 32 bits, in the order of the learner's table
    slots: tuple[int, ...] = ()  # where its checkpoints go: the newest first, empty slots last
    slot_bytes: int = 0
    # The manifest with its marks, and each checkpoint's record. From these alone, firmware decides
    # whether it can run the job.
    records: tuple[tuple[int, bytes], ...] = ()
    taught_at: int = 0  # where its taught weights and examples begin, if it has any

    @property
    def readable(self) -> bool:
        return self.state not in ("damaged", "unknown")

    def overlaps(self, offset: int, size_bytes: int) -> bool:
        return offset < self.offset + self.size_bytes and self.offset < offset + size_bytes


def store_partition(table: bytes) -> Partition | None:
    """Returns the partition in which firmware with this partition table keeps its job."""
    with contextlib.suppress(UsageError):
        for partition in read_partitions("the partition table", table):
            if (partition.type, partition.label) == (_STORE_TYPE, "store"):
                return partition
    return None


def find_job(read: Read, flash_bytes: int, also_at: Iterable[int] = ()) -> FlashJob | None:
    """Looks in the board's own store partition first. A job outlives a partition table that was
    half written or replaced, so this also looks at the usual offset, and at `also_at`."""
    own = _own_store(read)
    found = [read_job(read, own.offset, own.size_bytes)] if own else []
    for offset in sorted({STORE_OFFSET, *also_at} - {own.offset if own else None}):
        if offset + BLOCK_BYTES <= flash_bytes and b"HILJ" in read(offset, _RECORD_BYTES + 4):
            found.append(read_job(read, offset, flash_bytes - offset))
    return max(filter(None, found), key=lambda job: job.guarded, default=None)


def _own_store(read: Read) -> Partition | None:
    """A large bootloader moves the partition table from its usual offset."""
    for offset in _TABLE_OFFSETS if is_image(read(0, 4)) else _TABLE_OFFSETS[:1]:
        if is_partition_table(start := read(offset, 512)):
            return store_partition(start) or store_partition(read(offset, _TABLE_BYTES))
    return None


def read_job(read: Read, offset: int, partition_bytes: int) -> FlashJob | None:
    """Returns the job in the partition at `offset`, or None if it holds none."""

    def read_store(at: int, length: int) -> bytes:
        return read(offset + at, length)

    head = read_store(0, _DIVERGED_AT + 4)
    copies = head[:_RECORD_BYTES], head[_RECORD_BYTES : 2 * _RECORD_BYTES]
    manifest = next((copy for copy in copies if _is_record(copy, b"HILJ")), None)
    if manifest is None:
        damaged = _job_was_here(read_store, copies, partition_bytes)
        return FlashJob(offset, partition_bytes, "damaged") if damaged else None

    version, mode, _, eval_every, eval_examples = struct.unpack_from("<5I", manifest, 4)
    seed, state_bytes, steps, _, first_slot, second_slot = struct.unpack_from("<6I", manifest, 80)
    (more_slots,) = struct.unpack_from("<I", manifest, 204) if version == 2 else (0,)
    stride = second_slot - first_slot
    size_bytes = second_slot + (1 + more_slots) * stride
    known = version in (1, 2) and mode < len(_MODES) and 2 + more_slots <= _MAX_SLOTS
    if not known or stride <= 0:
        return FlashJob(offset, partition_bytes, "unknown", records=((0, head),))

    slots = range(first_slot, size_bytes, stride)
    checkpoints = sorted(
        _checkpoints(read_store, (at for at in slots if at < partition_bytes)),
        key=lambda checkpoint: _word(checkpoint[1], 8),  # its sequence number
        reverse=True,
    )
    step = _word(checkpoints[0][1], 24) if checkpoints else 0
    exported, diverged = _word(head, _EXPORTED_AT) == 0, _word(head, _DIVERGED_AT) == 0
    if _MODES[mode] == "endless":
        state, guarded = "endless", True
    elif diverged:
        state, guarded = "diverged", _MODES[mode] == "detached" and not exported
    else:
        state = "finished" if step == steps else "unfinished"
        guarded = state == "unfinished" or not exported
    taught_at = 0
    if state == "finished" and (teaching := _teaching(read_store, partition_bytes)):
        taught_at, (size_bytes, is_unexported) = size_bytes, teaching
        guarded |= is_unexported
    is_a_test = _MODES[mode] == "trial" or TEST_JOB_MARK in (eval_every, eval_examples)
    setting_count = min(_word(manifest, 72), 24) if version == 2 else 0
    used = [at for at, _ in checkpoints]
    return FlashJob(
        offset=offset,
        size_bytes=size_bytes,
        state=state,
        guarded=guarded and not is_a_test,
        learner="text" if version == 1 else _built_in(_word(manifest, 68), setting_count),
        step=step,
        steps=steps,
        seed=seed,
        dataset_sha256=manifest[32:64].hex(),
        settings=struct.unpack_from(f"<{setting_count}I", manifest, 108),
        slots=(*used, *(at for at in slots if at not in used)),
        slot_bytes=stride if version == 1 else min(stride, state_bytes + _SLOT_OVERHEAD_BYTES),
        records=((0, head), *checkpoints),
        taught_at=taught_at,
    )


def _teaching(read: Read, partition_bytes: int) -> tuple[int, bool] | None:
    """Returns where the job's teaching area ends and whether it is guarded, if there is one."""
    both = read(_TEACHING_AT, 2 * _RECORD_BYTES)
    copies = both[:_RECORD_BYTES], both[_RECORD_BYTES:]
    record = next((copy for copy in copies if _is_record(copy, b"HILT")), None)
    if record is None and both.endswith(b"\xff" * 4):
        return None
    if record is None or _word(record, 4) != 1:
        return partition_bytes, True
    pages_at, page_bytes, page_count = struct.unpack_from("<3I", record, 20)
    bits = int.from_bytes(read(_GUARD_AT, SECTOR_BYTES - _GUARD_AT), "little")
    changes = (bits & -bits).bit_length() - 1 if bits else 0  # the number of low bits that are 0
    return pages_at + page_count * page_bytes, changes % 2 == 0


def _checkpoints(read: Read, slots: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    for at in slots:
        if _is_record(record := read(at, _RECORD_BYTES), b"HILC"):
            yield at, record


def _job_was_here(read: Read, copies: tuple[bytes, bytes], partition_bytes: int) -> bool:
    """Tells a damaged job from one that was being stored or discarded when the power failed, and
    from another program's data."""
    if copies[1] == b"\xff" * _RECORD_BYTES or read(_DISCARDED_AT, 4) == bytes(4):
        return False
    blocks = range(BLOCK_BYTES, partition_bytes - _RECORD_BYTES, BLOCK_BYTES)
    return any(copy.startswith(b"HILJ") for copy in copies) or any(_checkpoints(read, blocks))


def _is_record(record: bytes, magic: bytes) -> bool:
    return record.startswith(magic) and zlib.crc32(record[:-4]) == _word(record, len(record) - 4)


def _word(content: bytes, at: int) -> int:
    return int.from_bytes(content[at : at + 4], "little")


def _built_in(names_crc: int, setting_count: int) -> str | None:
    for learner, settings in BUILT_IN_SETTINGS.items():
        names = "".join(f"{name}\0" for name in (learner, *settings[:setting_count]))
        if zlib.crc32(names.encode()) == names_crc:
            return learner
    return None
