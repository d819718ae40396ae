"""An endless job as a safetensors file: writing one from a board, and reading one to restore it."""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench.job_copy import JobCopy
from hil.errors import UsageError
from hil.files.tensor_file import read_tensor_file
from hil.learner import StreamLearner
from hil.procedures.endless import (
    REGIONS,
    JobState,
    Radio,
    read_live,
    read_saved,
    read_settings,
)
from hil.protocol.client import Client
from hil.protocol.export import FORMAT, FORMAT_VERSION, Fact, write_safetensors
from hil.protocol.replies import Identity
from hil.protocol.settings import MAX_STEPS
from hil.protocol.state import read_state
from hil.protocol.tensors import WEIGHTS, Tensor, list_tensors
from hil.results.progress import Log

Tensors = Mapping[str, NDArray[Any]]

_STEPS, _SCORES = "history/step", "history/mean_score"
_JOURNAL, _RECORD_BYTES = range(8192, 1 << 16, 256), 256


def _name_in_file(tensor: Tensor) -> str:
    """Returns a tensor's name in the file. The firmware's names have no slash, so none collide."""
    return tensor.name if tensor.array == WEIGHTS else f"state/{tensor.name}"


def _layout(client: Client, sizes: list[int]) -> list[Tensor | int]:
    """Returns the model's tensors, and the number of each array that they do not cover."""
    tensors, layout = list_tensors(client), list[Tensor | int]()
    for array, size in enumerate(sizes):
        own = [tensor for tensor in tensors if tensor.array == array]
        layout += own if sum(tensor.size_bytes for tensor in own) == size else [array]
    return layout


def _array_name(array: int) -> str:
    return "weights" if array == WEIGHTS else f"state/array/{array}"


def _checksums(arrays: tuple[bytes, ...]) -> dict[str, Fact]:
    return {
        "weights_sha256": hashlib.sha256(arrays[WEIGHTS]).hexdigest(),
        "state_sha256": hashlib.sha256(b"".join(arrays[WEIGHTS + 1 :])).hexdigest(),
    }


def write_export(
    client: Client,
    identity: Identity,
    path: Path,
    progress: Callable[[int], None] = lambda _: None,
    *,
    before_restart: bool = False,
) -> tuple[dict[str, Fact], list[tuple[int, float]]]:
    """Saves a new checkpoint, or the one that the last restart kept. The job goes on.

    Returns the file's facts, and the history of the scores as pairs of a step and a mean.
    """
    live, settings = read_live(client), read_settings(client)
    saved = read_saved(client, progress, before_restart=before_restart)
    history = [] if before_restart else _history_until(client, saved.step)
    tensors: dict[str, NDArray[Any]] = {
        _STEPS: np.array([step for step, _ in history], "<u4"),
        _SCORES: np.array([score for _, score in history], "<f4"),
    }
    for part in _layout(client, [len(array) for array in saved.arrays]):
        if isinstance(part, Tensor):
            raw = saved.arrays[part.array][part.offset : part.offset + part.size_bytes]
            tensors[_name_in_file(part)] = part.decode(raw)
        else:
            tensors[_array_name(part)] = np.frombuffer(saved.arrays[part], "u1")
    time_s = live.restarted_s if before_restart else read_live(client).time_s
    facts: dict[str, Fact] = {
        "step": saved.step, "phase": "unknown" if before_restart else live.phase,
        "age_s": max(0, time_s - live.deployed_s), "time_s": time_s, "board_kind": identity.kind,
        "learner": identity.learner, "data_sha256": client.job().sha256, "region": live.region,
        "sf": live.sf, "sub_band": live.sub_band, "checkpoint_s": live.checkpoint_s,
        **_checksums(saved.arrays),
    }  # fmt: skip
    metadata = {
        "kind": FORMAT, "version": str(FORMAT_VERSION), "learner": identity.learner,
        "config": json.dumps(settings),
    }  # fmt: skip
    write_safetensors(path, tensors, metadata, facts)
    return facts, history


def _history_until(client: Client, step: int) -> list[tuple[int, float]]:
    """Returns the history up to the checkpoint's `step`, cutting the point that spans it."""
    history = {}
    for point in client.history() if step else ():
        history[min(point.step, step)] = point.train_loss
        if point.step >= step:
            break
    return list(history.items())


@dataclass(frozen=True)
class JobExport:
    """A file from `hil export`. A plain file of weights has no learner, settings or facts."""

    path: Path
    tensors: Tensors
    learner: str | None
    settings: Mapping[str, Any] | None
    facts: Mapping[str, Any]

    @property
    def has_radio_settings(self) -> bool:
        return "region" in self.facts

    @property
    def radio(self) -> Radio | None:
        return Radio.stored(*(self.facts[name] for name in ("region", "sf", "sub_band")))

    @property
    def checkpoint_s(self) -> int | None:
        return self.facts.get("checkpoint_s")

    def state_for(self, client: Client, learner: StreamLearner, log: Log) -> JobState:
        """Lays the file out as the arrays of the model that the firmware has just created."""
        arrays = [bytearray(array) for array in read_state(client)]
        layout = _layout(client, [len(array) for array in arrays])
        tensors, facts = dict(self.tensors), dict(self.facts)
        has_state = "state_sha256" in facts or any(name.startswith("state/") for name in tensors)
        for part in layout:
            if (part.array if isinstance(part, Tensor) else part) == WEIGHTS or has_state:
                self._copy_into(arrays, part, tensors)
        steps, scores = (tensors.pop(name, np.empty(0)).ravel() for name in (_STEPS, _SCORES))
        history = [(int(step), float(score)) for step, score in zip(steps, scores, strict=False)]
        bounds = [0, *(step for step, _ in history), MAX_STEPS]
        if not (np.isfinite(scores).all() and (np.diff(bounds) > 0).all()):
            raise UsageError(f"{self.path} has a damaged history. Use another copy of the file.")
        if tensors:
            raise self._mismatch(f"the firmware has no tensor {next(iter(tensors))}")
        for name, checksum in _checksums(tuple(map(bytes, arrays))).items():
            if facts.get(name, checksum) != checksum:
                raise UsageError(
                    f"{self.path} is damaged, or was edited: its {name} is wrong. Use another copy."
                )
        if not has_state:
            log(f"{self.path} holds only weights, so the rest of the job's state starts afresh")
            state, more_facts = learner.complete_export(self.tensors, facts)
            facts |= more_facts
            for part in layout:
                if isinstance(part, Tensor) and part.array != WEIGHTS and part.name in state:
                    self._copy_into(arrays, part, {_name_in_file(part): state[part.name]})
        step, age_s, time_s = (facts.get(name, 0) for name in ("step", "age_s", "time_s"))
        return JobState(tuple(map(bytes, arrays)), step, history, age_s, time_s)

    def _copy_into(
        self, arrays: list[bytearray], part: Tensor | int, tensors: dict[str, NDArray[Any]]
    ) -> None:
        """Moves the part's tensor from `tensors` into its place in `arrays`."""
        name = _name_in_file(part) if isinstance(part, Tensor) else _array_name(part)
        if (values := tensors.pop(name, None)) is None:
            raise self._mismatch(f"it has no tensor {name}")
        if not np.isfinite(values).all():
            raise UsageError(
                f"{self.path}: {name} has values that are not finite. Use another file."
            )
        if isinstance(part, Tensor):
            array, offset, size = part.array, part.offset, part.size_bytes
            # An export's checksums prove that its bytes are right, even if the firmware has
            # reshaped them.
            if self.learner is None and values.shape != part.shape:
                shapes = f"{list(values.shape)}, and the firmware's {list(part.shape)}"
                raise self._mismatch(f"{name} has the shape {shapes}")
            converted = self.learner is None or part.dtype == "bfloat16"
            raw = part.encode(values) if converted else values.tobytes()
        else:
            array, offset, size, raw = part, 0, len(arrays[part]), values.tobytes()
        if len(raw) != size:
            raise self._mismatch(f"{name} has {len(raw):,} bytes, and the firmware's {size:,}")
        arrays[array][offset : offset + size] = raw

    def _mismatch(self, reason: str) -> UsageError:
        return UsageError(
            f"{self.path} does not fit this firmware's model: {reason}. Deploy the firmware that "
            "it was exported from."
        )


def read_export(path: Path) -> JobExport:
    file = read_tensor_file(path)
    kind, version = file.metadata.get("kind", ""), file.metadata.get("version")
    if kind != FORMAT and kind.startswith("esp-train-hil"):
        raise UsageError(f"{path} is not a sensor learner's export. Give one of an endless job.")
    if kind != FORMAT:
        return JobExport(path, file.tensors, None, None, {})
    if version != str(FORMAT_VERSION):
        raise UsageError(f"{path} was exported by a later release. Upgrade esp-train-hil.")
    try:
        settings, facts = (dict(json.loads(file.metadata[key])) for key in ("config", "facts"))
        numbers = ("step", "age_s", "time_s", "sf", "sub_band", "checkpoint_s")
        facts |= {name: int(facts[name]) for name in numbers if name in facts}
        export = JobExport(path, file.tensors, file.metadata["learner"], settings, facts)
        _ = export.has_radio_settings and export.radio
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"{path} has damaged metadata. Use another copy of the file.") from None
    return export


def settings_in_copy(client: Client, copy: JobCopy) -> tuple[dict[str, Any], Radio | None]:
    """Returns the settings and the radio of a job whose flash was copied. The firmware's table
    gives the settings their names. docs/reference/ has the formats."""
    words = copy.job.settings
    for _, newest in copy.job.records[1:2]:
        checkpoint_s, _, count = struct.unpack_from("<3I", newest, 48)
        if checkpoint_s:  # the settings have been changed in place
            words = struct.unpack_from(f"<{min(count, 24)}I", newest, 60)
    settings: dict[str, Any] = {"seed": copy.job.seed}
    for row, word in zip(client.settings(), words, strict=False):
        form = "<f" if row.kind is float else "<i" if (row.min or 0) < 0 else "<I"
        (value,) = struct.unpack(form, word.to_bytes(4, "little"))
        settings[row.name] = row.choices[value] if row.choices else value

    head = copy.regions[0][1]
    records = (head[at : at + _RECORD_BYTES] for at in _JOURNAL)
    valid = [
        record
        for record in records
        if record.startswith(b"HILE")
        and zlib.crc32(record[:-4]).to_bytes(4, "little") == record[-4:]
    ]
    journal = max(valid, key=lambda record: struct.unpack_from("<I", record, 8), default=bytes(59))
    region, sf, sub_band = journal[56:59]
    return settings, Radio.stored(("none", *REGIONS)[region], sf, sub_band)
