"""Short recordings of one sound each, in files that are named LABEL_speaker_take.wav."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil.errors import UsageError

_SUFFIXES = (".wav", ".flac")
_MAX_SECONDS = 3600
_HELDOUT_EVERY = 5


@dataclass(frozen=True)
class Clip:
    name: str
    samples: NDArray[np.floating]  # one channel, from -1 to 1
    label: int | None = None  # its class; None for a sound that should be unknown
    heldout: bool = False


def read_clips(path: Path, rate_hz: int, labels: Sequence[str]) -> list[Clip]:
    """Reads a file, or all that lie in a folder. A clip's class is the place of its LABEL in
    `labels`. Takes 5, 10, 15 and so on are held out."""
    files = [path] if path.is_file() else sorted(filter(_is_audio, path.rglob("*")))
    if not files:
        raise UsageError(f"{path} holds no WAV files. Name a folder of LABEL_speaker_take.wav.")
    known = [label.casefold() for label in labels]
    clips = []
    for file in files:
        label, *others = file.stem.casefold().split("_")
        take = int(others[-1]) if others and others[-1].isdecimal() else 0
        number = known.index(label) if label in known else None
        heldout = take > 0 and take % _HELDOUT_EVERY == 0
        clips.append(Clip(str(file), _read_samples(file, rate_hz), number, heldout))
    return clips


def _is_audio(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def _read_samples(path: Path, rate_hz: int) -> NDArray[np.floating]:
    """Several channels are mixed into one."""
    from hil.files.recordings import open_recordings  # slow to import
    from hil.files.samples import NO_OPTIONS, Sensor

    found = open_recordings([str(path)], NO_OPTIONS, Sensor(8, rate_hz, rate_hz, rate_hz))
    (recording,) = found.each
    if recording.frames > _MAX_SECONDS * rate_hz:
        raise UsageError(f"{path} is longer than {_MAX_SECONDS:,} s. Give a shorter recording.")
    pieces = [piece.values.mean(axis=1) * piece.unit for piece in recording.pieces()]
    return np.concatenate(pieces, dtype=np.float32)


def split_clips(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Returns the training and the held-out clips. If either would be empty, all serve as both."""
    if unlabelled := [clip.name for clip in clips if clip.label is None]:
        raise UsageError(
            f"{unlabelled[0]} does not start with one of the project's labels. Name it "
            "LABEL_speaker_take.wav, or add its label to the list in the project's Python."
        )
    train, heldout = ([clip for clip in clips if clip.heldout == held] for held in (False, True))
    return (train, heldout) if train and heldout else (list(clips), list(clips))
