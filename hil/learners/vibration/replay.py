"""`hil replay vibration`: learns a machine from some recordings, and judges others."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hil.errors import UsageError
from hil.files.recordings import open_recordings
from hil.files.samples import Recording, Recordings, Sensor
from hil.learner import Findings, RecordingOptions, ReplayRequest, setting
from hil.learners.vibration.demo import demonstration
from hil.learners.vibration.monitor import Monitor, Outcome, refuse_if_short
from hil.learners.vibration.page import ReplayResult, page_html
from hil.learners.vibration.settings import AXES, LEAST_RATE_HZ, MOST_RATE_HZ, Vibration
from hil.results.progress import Log

SENSOR = Sensor(len(AXES), LEAST_RATE_HZ, MOST_RATE_HZ, resample_to_hz=16_000)


@dataclass(frozen=True)
class VibrationFiles(RecordingOptions):
    learn: tuple[str, ...] = setting(
        (), "An audio file, a table or a folder of the healthy machine. It may be repeated."
    )
    normal: tuple[str, ...] = setting(
        (), 'A recording to watch first, and then to answer with "this is normal too".'
    )
    watch: tuple[str, ...] = setting((), "A recording to judge. It may be repeated.")


@dataclass(frozen=True)
class ReplayPlan:
    """What a replay is to play, checked before any board is touched."""

    settings: Vibration
    recordings: Recordings
    learn: tuple[Recording, ...]
    normal: tuple[Recording, ...]
    watch: tuple[Recording, ...]

    @classmethod
    def of(cls, options: Mapping[str, Any], log: Log) -> "ReplayPlan":
        """`options` are those of `hil replay vibration`; None is one that was not given."""
        given = {name: value for name, value in options.items() if value is not None}
        files = VibrationFiles.choose(given)
        learn, normal, watch = files.learn, files.normal, files.watch
        # Check the options before the files, which may take a while. A higher rate is resampled.
        rate_hz = min(given.get("rate", MOST_RATE_HZ), MOST_RATE_HZ) if learn else given.get("rate")
        Vibration.choose({**given, "window": 1.0} | ({"rate": rate_hz} if rate_hz else {}))
        if learn:
            log("reading the recordings")
            recordings = open_recordings([*learn, *normal, *watch], files.format(), SENSOR)
        elif normal or watch:
            raise UsageError("there is nothing to judge by. Add --learn, with a healthy recording.")
        else:
            recordings = demonstration(given.get("rate"))
        sensor = {"rate": recordings.rate_hz, "channels": len(recordings.names)}
        settings, each = Vibration.choose(given | sensor), recordings.each
        for recording in each:
            refuse_if_short(recording.name, recording.frames, settings)
        first = len(learn) or 1
        second = first + len(normal)
        return cls(settings, recordings, each[:first], each[first:second], each[second:])

    def train(self, monitor: Monitor) -> list[Outcome]:
        """Returns what it made of each `normal` recording, before it was told."""
        for recording in self.learn:
            monitor.learn(recording)
        return [*map(monitor.accept, self.normal)]

    def play(self, request: ReplayRequest) -> ReplayResult:
        total, done = sum(recording.frames for recording in self.recordings.each), 0

        def progress(name: str, frames: int) -> None:
            nonlocal done
            done += frames
            request.progress(done, total, name)

        monitor = Monitor(request.connect(), self.settings, progress)
        accepted, training, learned = self.train(monitor), monitor.training, monitor.learned()
        watched = [*map(monitor.watch, self.watch)]
        warnings = [*self.recordings.warnings, *monitor.learning_warnings()]
        warnings += filter(None, (outcome.doubt() for outcome in watched))
        warnings += [
            f"{outcome.name} is too short for an alarm, which takes "
            f"{self.settings.alarm_delay_s:g} s. Judge by its scores (over 1 is anomalous), or "
            "lower --hold-s."
            for outcome in watched
            if outcome.seconds < self.settings.alarm_delay_s and not outcome.alarms
        ]
        return ReplayResult(
            request.board, request.kind, self.settings, self.recordings.names,
            monitor.replay.state_bytes, learned, monitor.unlearned_percent, training, accepted,
            watched, warnings,
        )  # fmt: skip


def replay_recordings(request: ReplayRequest) -> Findings:
    if request.paths:
        raise UsageError(f"say what {request.paths[0]} is for, with --learn, --normal or --watch.")
    result = ReplayPlan.of(request.given, request.log).play(request)
    for warning in result.warnings:
        request.log(f"warning: {warning}")
    states = result.learned.states
    lines = [
        f"{result.board} ({result.kind} board) learned {result.learned.describe()}, "
        f"from {', '.join(result.channel_names)} at {result.settings.rate:g} Hz",
        *(f"{each.name}: {each.describe()}; then called normal" for each in result.accepted),
        *(f"{each.name}: {each.describe()}" for each in result.watched),
    ]
    facts = {
        "rate_hz": result.settings.rate,
        "window_s": result.settings.window_s,
        "channels": result.channel_names,
        "state_bytes": result.state_bytes,
        "states": [{"state": s.number, "seconds": s.seconds, "rms": s.rms} for s in states],
        "unlearned_percent": result.unlearned_percent,
        "accepted": [*map(_outcome_facts, result.accepted)],
        "watched": [*map(_outcome_facts, result.watched)],
        "warnings": result.warnings,
    }
    return Findings(lines, facts, page_html(result))


def _outcome_facts(outcome: Outcome) -> dict[str, object]:
    return {
        "path": outcome.name,
        "scores": [round(score, 4) for score in outcome.scores],
        "first_alarm_s": outcome.first_alarm_s,
        "alarms": [*map(dataclasses.asdict, outcome.alarms)],
        "sensor_faults": [
            {"sensor": fault, "axis": axis, "windows": windows}
            for (fault, axis), windows in outcome.faulty_windows.most_common()
        ],
        "uplinks": [uplink.message.hex() for uplink in outcome.uplinks],
    }
