"""Reading WAV, FLAC, MP3 and the other audio formats of libsndfile."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import soundfile

from hil.errors import UsageError
from hil.files.samples import Format, Samples, SignalFile

_PIECE_FRAMES = 86_016  # 256 requests of 16-bit mono, which a board takes in one round trip
_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
# libsndfile reads a file that is cut short without an error, but logs it. The lengths that are
# excepted are what recorders write when they cannot know the real one.
_TRUNCATED = r"(data|SSND) : (?!0 |214748364[78]|4294967295)\d+ \(should be|not match value from"


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Stops soundfile from seeking after each read, which garbles an MP3."""
        return False


def open_audio(path: Path, given: Format) -> SignalFile:
    try:
        return _open(path, given)
    except soundfile.LibsndfileError as error:
        problem = f"is truncated, damaged or not audio ({error.error_string.rstrip('.')})"
        raise UsageError(f"{path} {problem}. Copy or export it again.") from None


def _open(path: Path, given: Format) -> SignalFile:
    with path.open("rb") as file, soundfile.SoundFile(file) as audio:
        start, promised, log = file.tell(), audio.frames, audio.extra_info
        frame_bytes = audio.channels * _SAMPLE_BYTES.get(audio.subtype, 0)
        file.seek(start + promised * frame_bytes)
        # A recorder that loses power leaves a stale length. Tags after the samples have a name.
        is_stale = audio.format in ("WAV", "WAVEX") and frame_bytes > 0
        is_stale &= not re.match(rb"(?s)\0?([\w ]{4}...\0|ID3|TAG|\0*\Z)", file.read(4096))
    every = [str(n + 1) for n in range(audio.channels)]
    if set(given.columns) - set(every):
        raise UsageError(f"--columns: {path} has only the channels {', '.join(every)}.")
    columns = [int(each) - 1 for each in given.columns or every]
    dtype, unit = (
        ("int16", 2.0**-15)
        if frame_bytes in (audio.channels, 2 * audio.channels)
        else ("float64", 1.0)
    )
    unit *= given.full_scale or 1

    def pieces() -> Iterator[Samples]:
        with path.open("rb") as file:
            if not is_stale:
                with _Sequential(file) as sound:
                    while len(values := sound.read(_PIECE_FRAMES, dtype, always_2d=True)):
                        yield Samples(values[:, columns], unit)
                return
            file.seek(start)
            while len(data := file.read(_PIECE_FRAMES * frame_bytes)) >= frame_bytes:
                layout = (audio.samplerate, audio.channels, audio.subtype, audio.endian, "RAW")
                with soundfile.SoundFile(io.BytesIO(data), "r", *layout) as raw:
                    yield Samples(raw.read(dtype=dtype, always_2d=True)[:, columns], unit)

    frames = sum(len(piece.values) for piece in pieces())
    if re.search(_TRUNCATED, log) or frames < 0.99 * promised:  # An MP3's length is an estimate.
        problem = f"its header promises more than the {frames / audio.samplerate:,.1f} s it holds"
        raise UsageError(f"{path} is truncated: {problem}. Copy or export it again.")
    notes = ["its header does not give its whole length, so it was read to its end"] * is_stale
    return SignalFile(
        str(path), frames, pieces, audio.samplerate, [""] * len(columns), columns, notes
    )
