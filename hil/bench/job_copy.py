"""A copy of a stored job on the host: the bytes of its flash, which can be written back."""

import contextlib
import hashlib
import itertools
import os
import shlex
import time
from dataclasses import dataclass
from pathlib import Path

from hil.bench.flash_job import BLOCK_BYTES, SECTOR_BYTES, FlashJob, read_job
from hil.bench.flashing import Flash, Region
from hil.errors import UsageError
from hil.files.paths import state_dir, write_atomically

FORMAT, VERSION = "esp-train-hil-job", 1

_MAX_BYTES = 1 << 25  # more than any flash holds


@dataclass(frozen=True)
class JobCopy:
    job: FlashJob
    regions: tuple[Region, ...]  # their offsets are from the start of the partition

    def write_to(self, flash: Flash, offset: int) -> None:
        """Writes the job back. The manifest is erased first and written last, so that an
        interruption leaves no job rather than a mixture of two."""
        flash.erase(offset, SECTOR_BYTES if self.job.readable else self.job.size_bytes)
        for slot in self.job.slots:
            flash.erase(offset + slot, SECTOR_BYTES)
        (_, head), *others = self.regions
        others.append((SECTOR_BYTES, head[SECTOR_BYTES:]))
        flash.write([(offset + at, content) for at, content in others])
        flash.write([(offset, head[:SECTOR_BYTES])])


def save_copy(flash: Flash, job: FlashJob, board: str) -> Path:
    """Saves the manifest, the dataset or journal, the two newest checkpoints and all that was
    taught. Of a job that cannot be read, it saves every block that is not erased."""
    import numpy as np
    import safetensors.numpy

    if job.readable:
        extents = [(0, min(job.slots)), *((slot, job.slot_bytes) for slot in job.slots[:2])]
        if job.taught_at:
            extents.append((job.taught_at, job.size_bytes - job.taught_at))
    else:
        erased = b"\xff" * BLOCK_BYTES
        blocks = range(0, job.size_bytes - BLOCK_BYTES + 1, BLOCK_BYTES)
        extents = [(at, BLOCK_BYTES) for at in blocks if not flash.holds(job.offset + at, erased)]
    contents = flash.read_all([(job.offset + at, length) for at, length in sorted(extents)])
    regions = [(at - job.offset, content) for at, content in contents]
    metadata = {
        "format": "np", "kind": FORMAT, "version": str(VERSION), "board": board,
        "size_bytes": str(job.size_bytes), "sha256": _digest(regions),
    }  # fmt: skip
    tensors = {hex(at): np.frombuffer(content, "u1") for at, content in regions}
    path = unused_path(board, ".job.safetensors")
    write_atomically(path, safetensors.numpy.save(tensors, metadata))
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return path


def unused_path(board: str, suffix: str) -> Path:
    """Returns a new name in the folder of saved jobs."""
    folder = state_dir() / "saved-jobs"
    with contextlib.suppress(OSError):  # writing the file reports it
        folder.mkdir(exist_ok=True)
    stem = f"{board}-{time.strftime('%Y%m%d-%H%M%S')}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(path for s in stems if not (path := folder / f"{s}{suffix}").exists())


def restore_command(job: FlashJob, path: Path) -> str:
    """Returns the command that restores a copy. It needs --force to replace the board's new job."""
    if job.state == "endless" and job.learner:
        return shlex.join(["hil", "deploy", job.learner, "--init", str(path), "--force"])
    return shlex.join(["hil", "recover", str(path), "--force"])


def read_copy(path: Path) -> JobCopy | None:
    """Returns None if the file is anything other than a copy of a job."""
    from hil.files.tensor_file import read_tensor_file

    try:
        file = read_tensor_file(path)
    except UsageError:
        return None
    metadata = file.metadata
    if metadata.get("kind") != FORMAT:
        return None
    if metadata.get("version") != str(VERSION):
        raise UsageError(f"{path} was saved by a later release. Upgrade esp-train-hil.")
    damaged = UsageError(f"{path} is damaged. Use another copy of the file.")
    try:
        regions = sorted((int(name, 16), array.tobytes()) for name, array in file.tensors.items())
        size_bytes = int(metadata["size_bytes"])
    except (KeyError, ValueError):
        raise damaged from None

    def read(offset: int, length: int) -> bytes:
        for at, content in regions:
            if at <= offset < at + len(content):
                return content[offset - at : offset - at + length]
        return b"\xff" * length

    sound = metadata.get("sha256") == _digest(regions) and size_bytes <= _MAX_BYTES
    if not sound or (job := read_job(read, 0, size_bytes)) is None:
        raise damaged
    return JobCopy(job, tuple(regions))


def _digest(regions: list[Region]) -> str:
    digest = hashlib.sha256()
    for at, content in regions:
        digest.update(f"{at} {len(content)} ".encode() + content)
    return digest.hexdigest()
