"""The file of taught examples that `hil export` writes beside the weights."""

import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError
from hil.files.paths import write_atomically
from hil.protocol.signature import Rows
from hil.protocol.teaching import Teacher

VERSION = 1


def path_beside(weights: Path) -> Path:
    return weights.with_name(f"{weights.name.removesuffix('.safetensors')}.examples.npz")


@dataclass(frozen=True)
class TaughtExamples:
    rows: Rows  # oldest first
    heldout: NDArray[np.bool_]
    weights_sha256: str  # of the weights that were exported with them

    @classmethod
    def on_board(cls, teacher: Teacher, weights_sha256: str) -> Self:
        stored = teacher.stored()
        return cls(
            teacher.read(stored), np.array([e.heldout for e in stored], bool), weights_sha256
        )

    def replace(self, path: Path, *, force: bool) -> None:
        """Writes the file and flushes it to disk, since the board may drop its own copy next. With
        no examples, there is then no file."""
        if path.exists() and not force:
            ours, theirs = (
                {row.tobytes() for row in each.rows} for each in (self, self.read(path))
            )
            if theirs - ours:
                raise UsageError(
                    f"{path} holds examples that the board does not. Give --out another name, or "
                    "add --force."
                )
        if not len(self.rows):
            path.unlink(missing_ok=True)
            return
        arrays: dict[str, Any] = {name: self.rows[name] for name in self.rows.dtype.names or ()}
        buffer = io.BytesIO()
        np.savez(
            buffer, **arrays, heldout=self.heldout, weights_sha256=self.weights_sha256,
            version=VERSION,
        )  # fmt: skip
        write_atomically(path, buffer.getvalue())
        with path.open("rb") as file:
            os.fsync(file.fileno())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as file:
                if file["version"] != VERSION:
                    raise UsageError(f"{path} was saved by a later release. Upgrade esp-train-hil.")
                fields = {name: file[name] for name in ("x", "between", "y") if name in file}
                heldout = file["heldout"].astype(bool)
                dtype = [(name, each.dtype, each.shape[1:]) for name, each in fields.items()]
                rows = np.empty(len(heldout), dtype)
                for name, values in fields.items():
                    rows[name] = values
                return cls(rows, heldout, str(file["weights_sha256"]))
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
            raise UsageError(
                f"{path} is damaged, or is not a file of examples from `hil export`. Move it away."
            ) from None
