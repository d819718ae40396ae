"""Jobs that an earlier release left in flash, which every later one must resume."""

import lzma
from collections.abc import Iterator

from pydantic import BaseModel, RootModel

from hil.checks.continuity import check_fields
from hil.files.paths import packaged
from hil.files.tomlfile import load_toml
from hil.procedures.job_fixture import require
from hil.procedures.virtual_board import BLOCK_BYTES, MANIFESTS, VirtualBoard
from hil.results.job_mark import TEST_JOB_MARK

_FOLDER = packaged("fixtures") / "stored-jobs"
_MODE_AT, _EVAL_WINDOWS_AT = 8, 20  # in a manifest
_TRIAL, _ENDLESS = 2, 3
_MOST_BLOCKS = 33


class EarlierJob(BaseModel):
    learner: str
    step: int
    settings: str  # keys of the reply to `job`
    sha256: str = ""  # of a trainer's weights
    alarms: int = 0
    region: str = ""


def boot_from(virtual: VirtualBoard, name: str) -> None:
    """Marks the job as a test's. One that trains becomes a trial, so that it waits."""
    virtual.client.discard()
    image = lzma.decompress((_FOLDER / f"{name}.bin.xz").read_bytes())
    virtual.write(0, image.ljust(_MOST_BLOCKS * BLOCK_BYTES, b"\xff"))
    for manifest in MANIFESTS:
        virtual.rewrite_record(manifest, _EVAL_WINDOWS_AT, TEST_JOB_MARK)
        if virtual.read_word(manifest + _MODE_AT) != _ENDLESS:
            virtual.rewrite_record(manifest, _MODE_AT, _TRIAL)
    virtual.restart("poweron")


def boot_each(virtual: VirtualBoard) -> Iterator[tuple[str, EarlierJob]]:
    """Boots from each job of the board's learner in turn, and checks that it is loaded. Yields
    words that name it, and the job."""
    client, jobs = virtual.client, RootModel[dict[str, EarlierJob]]
    for name, job in load_toml(_FOLDER / "jobs.toml", jobs).root.items():
        if job.learner != virtual.board.identity.learner:
            continue
        boot_from(virtual, name)
        when = f"in the job `{name}`, which release 4f1fe29 stored"
        assert client.status().readable, f"{when}, the firmware cannot read the manifest"
        settings = dict(pair.split("=") for pair in job.settings.split())
        require(check_fields(when, client.job().keys, **settings))
        client.load()
        require(check_fields(when, vars(client.status()), resumed_step=job.step, fallback=False))
        yield when, job
