"""Plays clips to an app that classifies what its sensor hears, to teach it or to test it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hil.errors import UsageError
from hil.files.clips import Clip
from hil.protocol import samples
from hil.protocol.client import Client
from hil.protocol.error_codes import RefusedError
from hil.protocol.teaching import Lesson, Teacher, Teaching
from hil.results.progress import Progress

_SILENCE_S = 0.5  # follows each clip, so that the app knows that its sound has ended


@dataclass(frozen=True)
class Heard:
    name: str
    label: int | None
    recognized: int | None  # the first class that was announced; None for "unknown"
    sounds: list[tuple[float, int | None]]  # each announcement's time in seconds, and its class
    us: int  # the app's own time on the clip, on the board's clock


class ClipPlayer:
    def __init__(self, client: Client) -> None:
        self._client = client
        try:
            self._sensor = samples.read_sensor(client)
        except RefusedError as error:
            if error.cause != "unknown-command":
                raise
            raise UsageError(
                "this firmware follows no sensor. Call hil_open_sensor() after hil_init()."
            ) from None

    def _play(self, clip: Clip, label: int | None) -> list[samples.Announcement]:
        silence = np.zeros((round(_SILENCE_S * self._sensor.rate_hz), *clip.samples.shape[1:]))
        counts = np.round(np.concatenate([clip.samples, silence]) / self._sensor.unit)
        return samples.play(self._client, counts.clip(-(2**15), 2**15 - 1).astype("i2"), label)

    def hear(self, clip: Clip) -> Heard:
        announced = self._play(clip, None)
        sounds = [(each.frame / self._sensor.rate_hz, each.class_number) for each in announced]
        first = next((number for _, number in sounds if number is not None), None)
        return Heard(clip.name, clip.label, first, sounds, samples.read_sensor(self._client).us)

    def teach(
        self, clips: Sequence[Clip], lesson: Lesson, progress: Progress
    ) -> tuple[Teaching, list[str]]:
        """Returns how the lesson ended, and the names of the clips that gave no example."""
        teacher, missed = Teacher(self._client), []
        for done, clip in enumerate(clips, 1):
            newest = teacher.stored()[-1:]
            self._play(clip, clip.label)
            if teacher.stored()[-1:] == newest:
                missed.append(clip.name)
            progress(done, len(clips))
        if teacher.wait().new_examples:
            teacher.start_lesson(lesson)
        return teacher.wait(lambda now: progress(now.step, now.steps)), missed
