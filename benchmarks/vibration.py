"""What the vibration learner catches, what it lets pass, and what it costs.

Everything goes through the firmware, with its default settings. `fan` and `motor` need
HIL_TEST_DATA to name a folder that holds fan/ and motor/. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.prototypes import NearestPrototype
from hil.bench.session import connect
from hil.bench.virtual_target import VirtualTarget
from hil.files.recordings import open_recordings
from hil.files.samples import Format, Recording
from hil.learners.vibration.machine import DAY_S, Machine, Run, from_time
from hil.learners.vibration.monitor import Monitor
from hil.learners.vibration.scoring import area_under_curve
from hil.learners.vibration.settings import Vibration
from hil.project.choices import BuildChoice
from hil.protocol.client import Client

# Each line of a result, and whether it meets its target.
Findings = Iterator[tuple[str, bool]]

SPEEDS = ("off", "low", "high")
# A machine, and its window in seconds.
MACHINES = (
    (Machine(100, 1, seed=11), 2),
    (Machine(200, 3, seed=12), 0.25),
    (Machine(200, 3, seed=12), 1),
    (Machine(800, 2, seed=13, tone_g=2, speed_error=0.01), 4),
    (Machine(1000, 1, seed=14, ramp_s=20), 10),
    (Machine(3200, 3, seed=15), 1),
    (Machine(16_000, 1, seed=16), 0.5),
)
SLOW_MACHINE = Machine(100, 1, seed=21)  # a month of it is half a gigabyte


def quiet(_message: str) -> None:
    pass


@contextlib.contextmanager
def board(kind: str = "virtual") -> Iterator[Client]:
    build = BuildChoice().make(kind, quiet, app="vibration")
    with connect(VirtualTarget(kind, kind), quiet) as session:
        session.provision(build)
        yield session.client


def _real_data(machine: str, names: list[str]) -> tuple[Vibration, dict[str, Recording]]:
    folder = Path(os.environ.get("HIL_TEST_DATA", "HIL_TEST_DATA"), machine)
    opened = open_recordings([f"{folder}/{name}.wav" for name in names], Format())
    settings = Vibration(rate=opened.rate_hz, channels=len(opened.names))
    return settings, dict(zip(names, opened.each, strict=True))


def beside_the_baseline(
    settings: Vibration, files: dict[str, Recording], faults: list[str]
) -> Findings:
    """Learns from the files that are named `learn...`, and compares faults with `healthy...`."""
    training, healthy = (
        [files[name] for name in files if name.startswith(kind)] for kind in ("learn", "healthy")
    )
    with board() as client:
        monitor = Monitor(client, settings)
        for recording in training:
            monitor.learn(recording)
        outcomes = [monitor.watch(recording) for recording in healthy]
        faulty = {name: monitor.watch(files[name]) for name in faults}
    baseline = NearestPrototype(settings, training)
    ours = np.concatenate([outcome.scores for outcome in outcomes])
    theirs = np.concatenate([*map(baseline.scores, healthy)])
    false_alarms = sum(len(outcome.alarms) for outcome in outcomes)
    yield (
        f"healthy: {np.mean(ours > 1):.1%} over the level (baseline: {np.mean(theirs > 1):.1%}), "
        f"{false_alarms} alarms",
        float(np.mean(ours > 1)) <= 0.1 and not false_alarms,
    )
    for name, outcome in faulty.items():
        auc, alarm_s = area_under_curve(outcome.scores, ours), outcome.first_alarm_s
        scores = baseline.scores(files[name])
        yield (
            f"{name}: AUC {auc:.4f} (baseline: {area_under_curve(scores, theirs):.4f}), "
            f"{outcome.anomalous / outcome.judged:.0%} over the level (baseline: "
            f"{np.mean(scores > 1):.0%}), {outcome.describe()}",
            auc >= 0.98 and alarm_s is not None and alarm_s <= 60,
        )


def motor() -> Findings:
    faults = ["propeller", "bearing"]
    yield from beside_the_baseline(*_real_data("motor", ["learn", "healthy", *faults]), faults)


def fan() -> Findings:
    names = [f"{kind}-{speed}" for kind in ("learn", "healthy") for speed in SPEEDS]
    names += ["weight-low", "weight-high", "moved-low"]
    settings, files = _real_data("fan", names)
    yield from beside_the_baseline(settings, files, ["weight-low", "weight-high"])
    with board() as client:
        for order in permutations(SPEEDS):
            monitor = Monitor(client, settings)
            for speed in order:
                monitor.learn(files[f"learn-{speed}"])
            healthy = [monitor.watch(files[f"healthy-{speed}"]) for speed in SPEEDS]
            scores = np.concatenate([each.scores for each in healthy])
            false_alarms = sum(len(each.alarms) for each in healthy)
            medians = ", ".join(f"{np.median(each.scores):.2f}" for each in healthy)
            states = len(monitor.learned().states)
            yield (
                f"{' '.join(order)}: {states} states; healthy: {false_alarms} alarms, median "
                f"scores {medians}",
                not false_alarms,
            )
            yield from _weights(monitor, files, scores)
        yield from _moved(monitor, files, scores)


def _weights(monitor: Monitor, files: dict[str, Recording], healthy: ArrayLike) -> Findings:
    for name in ("weight-low", "weight-high"):
        outcome = monitor.watch(files[name])
        auc, alarm_s = area_under_curve(outcome.scores, healthy), outcome.first_alarm_s
        yield (
            f"  {name}: AUC {auc:.4f}, median score {np.median(outcome.scores):.2f}, "
            f"{outcome.describe()}",
            auc >= 0.98 and alarm_s is not None and alarm_s <= 60,
        )


def _moved(monitor: Monitor, files: dict[str, Recording], healthy: ArrayLike) -> Findings:
    moved = files["moved-low"]
    before, after = monitor.accept(moved), monitor.watch(moved)
    for when, outcome in (("before", before), ("after", after)):
        yield (
            f'moved-low {when} "this is normal too": median score '
            f"{np.median(outcome.scores):.2f}, {outcome.describe()}",
            bool(outcome.alarms) == (when == "before"),
        )
    yield from _weights(monitor, files, healthy)


def machines() -> Findings:
    """The faintest of five bearings that alarms. A tone's amplitude is over the noise's RMS."""
    with board() as client:
        for machine, window_s in MACHINES:
            monitor = Monitor(client, machine.settings(window_s))
            monitor.learn(machine.recording("learn", machine.tour(max(60, 30 * window_s))))
            healthy = monitor.watch(machine.recording("healthy", machine.tour(80), take=1))
            for size in (1, 2.5, 5, 10, 20):
                bearing = from_time(0, size / 5)
                faulty = monitor.watch(machine.recording("", [Run(1, 60)], take=2, bearing=bearing))
                if faulty.alarms:
                    break
            yield (
                f"{machine.channels} x {machine.rate_hz:,} Hz, windows of {window_s} s: healthy: "
                f"{healthy.describe()}; a tone of {size} at {machine.bearing_hz:.0f} Hz: "
                f"{faulty.describe()}",
                bool(faulty.alarms) and not healthy.alarms,
            )


def _taught_for_an_hour(client: Client, machine: Machine) -> Monitor:
    monitor = Monitor(client, machine.settings(2))
    monitor.learn(machine.recording("learn", machine.tour(600, rounds=2)))
    return monitor


def growth() -> Findings:
    machine, days = SLOW_MACHINE, 2
    wear = machine.recording(
        "wear", machine.shifts(days * DAY_S, 3600), take=1, bearing=lambda s: s / (days * DAY_S)
    )
    with board() as client:
        outcome = _taught_for_an_hour(client, machine).watch(wear)
    alarms = ", ".join(f"{a.time_s / 3600:.1f} h (score {a.score:.1f})" for a in outcome.alarms)
    yield f"a fault that grows from nothing for {days} days: alarms at {alarms}", bool(alarms)


def month() -> Findings:
    machine = SLOW_MACHINE
    runs = machine.shifts(30 * DAY_S, 3600)
    changes = np.count_nonzero(np.diff([run.speed for run in runs]))
    with board() as client:
        outcome = _taught_for_an_hour(client, machine).watch(machine.recording("", runs, take=1))
    raised = len(outcome.alarms) + len(outcome.sensor_reports)
    yield (
        f"30 healthy days, with {changes} starts, stops and changes of speed: {raised} alarms in "
        f"{len(outcome.scores):,} windows",
        raised <= 1,
    )


def cost() -> Findings:
    """The xtensa board's clock is its count of instructions, at 240 MHz."""
    machine = Machine(3200, 3, ramp_s=0, tone_g=0.5)
    sweep = [Run(0.2 * 1.09**n, 1) for n in range(26)]
    with board("xtensa") as client:

        def share(name: str, play: Callable[[Recording], object], runs: list[Run]) -> Findings:
            before_us = monitor.replay.work_us
            recording = replace(machine, seed=len(runs)).recording(name, runs, take=1)
            play(recording)
            seconds = recording.frames / machine.rate_hz
            percent = (monitor.replay.work_us - before_us) / seconds / 1e4
            yield f"3 x 3,200 Hz, {name}: {percent:.2f}% of a core", percent < 10

        monitor = Monitor(client, machine.settings())
        yield from share("learning three states", monitor.learn, machine.tour(6))
        yield from share("watching three states", monitor.watch, machine.tour(6))
        monitor = Monitor(client, machine.settings())
        monitor.learn(machine.recording("filling the states", sweep[:20]))
        yield from share("learning, with a merger at each window", monitor.learn, sweep[20:])
        for channels in (1, 2, 3):
            size = Monitor(client, Vibration(channels=channels, rate=16_000)).replay.state_bytes
            yield f"{channels} x 16,000 Hz: {size:,} bytes of state", size <= 128 * 1024
        yield f"{client.memory().psram_free} bytes of PSRAM", not client.memory().psram_free


def scaling() -> Findings:
    """Of the whole command, with its board. The time to start is taken off."""
    machine = Machine(1600, 3)
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (2, 150, 1500):
            with wave.open(f"{folder}/{seconds}.wav", "wb") as file:
                file.setparams((3, 2, 1600, 0, "NONE", ""))
                for piece in machine.recording("", [Run(1.0, seconds)]).pieces():
                    file.writeframes(piece.values.tobytes())
        _, start, short, long = (_replay(Path(folder), seconds) for seconds in (2, 2, 150, 1500))
    ratio = (long[0] - start[0]) / (short[0] - start[0])
    yield f"ten times as long: {ratio:.1f} times the CPU time", ratio < 13
    yield f"peak memory: {short[1]:.1f} MiB, then {long[1]:.1f}", long[1] < 1.05 * short[1]


def _replay(folder: Path, seconds: int) -> tuple[float, float]:
    """CPU seconds, and MiB."""
    words = ["replay", "vibration", "--learn", "2.wav", "--watch", f"{seconds}.wav", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "hil", *words], cwd=folder,
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    ) as process:  # fmt: skip
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"hil {' '.join(words)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    parts = {part.__name__: part for part in (fan, motor, machines, growth, month, cost, scaling)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vibration", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    chosen, missed = parser.parse_args().parts or list(parts), 0
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as state:
        os.environ["HIL_STATE_DIR"] = state
        for name in chosen:
            for line, met in parts[name]():
                print(line + "  MISSED" * (not met), flush=True)
                missed += not met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
