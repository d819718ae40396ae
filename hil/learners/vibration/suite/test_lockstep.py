"""The firmware against the NumPy reference: spectra, states, scores, and then a machine's life."""

from dataclasses import replace
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from hil.board import Board
from hil.files.samples import Recording, Samples
from hil.learners.vibration.learned import RAISED
from hil.learners.vibration.machine import Machine, Run, from_time
from hil.learners.vibration.suite.lockstep import Lockstep
from hil.learners.vibration.suite.small_machine import MACHINE, TRAINING, altered
from hil.suite.virtual import OnVirtual, on_virtual  # noqa: F401

_NAME = "a machine's life, against the reference"


@pytest.mark.parametrize("shape", ["the-job", "sound", "shortest", "padded"])
def test_spectra_match_the_reference(board: Board, shape: str) -> None:
    settings = {
        "the-job": board.job,
        "sound": Machine(16_000, 1).settings(0.35),
        "shortest": Machine(100, 3).settings(0.32),
        "padded": Machine(833, 2).settings(0.9),
    }[shape]
    both, machine = Lockstep(board.client, settings), Machine(settings.rate, settings.channels)
    both.play(machine.recording("a window", [Run(1.0, settings.window_s)]))
    both.expect_states()


@pytest.mark.parametrize(
    "case", ["three-states", "more-speeds-than-states", "loud-and-intermittent"]
)
def test_states_and_scores_match_the_reference(board: Board, case: str) -> None:
    machine, training = MACHINE, TRAINING
    if case == "loud-and-intermittent":  # "off" is far enough below "running" to be the room
        machine = replace(MACHINE, tone_g=0.5)
        training = machine.recording("a loud machine", machine.tour(30))
    if case == "more-speeds-than-states":
        # In this recording, states are forgotten, merged as duplicates, and merged to make room.
        speeds = tuple(0.2 * 1.1 ** np.arange(24))
        machine = Machine(256, 2, 2, speeds, ramp_s=2, speed_error=0.02, tone_g=0.5)
        training = machine.recording("many speeds", machine.tour(1) + machine.shifts(200, 10))
    both = Lockstep(board.client, machine.settings())
    both.play(training)
    both.order("watch")
    runs = [*machine.shifts(60, 20), Run(machine.speeds[-1], 60)]
    test = machine.recording("a test", runs, take=1, bearing=from_time(70))
    if case == "loud-and-intermittent":
        runs = [Run(0.0, 20), Run(1.0, 150)]
        test = machine.recording("a test", runs, take=1, bearing=lambda s: 3.0 * (s % 20 > 10))
    assert any(window.events & RAISED for window in both.play(test)), "both missed the fault"
    both.expect_states()


class Stint(NamedTuple):
    speed: float
    windows: int
    bearing: float = 0  # the severity of its fault
    gain: float = 1


_KNOCKS = [(1, 3), (1, 2, 3), (1, 4), (1, 1, 0.3), (1, 3, 3), (0.6, 4)]
_ROOMS = [(0, 2, 0, gain) for gain in (0.3, 0.6, 1.7, 2.2, 4, 5, 7, 10)]
# A life is a machine, its settings, and a list of acts. Each is an order, or a list of Stints.
_LIVES: dict[str, tuple[Machine, dict[str, Any], list[Any]]] = {
    "wear-and-repair": (
        MACHINE, {"window": 6.5, "hold_s": 20, "learn_s": 159},
        [
            "normal", [(0.6, 6), (0, 6), (0.8, 1), (1, 11)],
            [(1, 1, 3), (1, 1)], [(1, 1, 3), (0.6, 1)], _KNOCKS, _KNOCKS,
            [(1, 5, 0.5), (1, 7, 2), (1, 8, 30), (0.6, 6, 1), (0.8, 5, 3)],
            [(0, 5), (1, 14), (1, 1, 1), (1, 3)], [(1, 2, 2), (0, 2)], [(0.6, 50)],
            [(1.25, 5)], "normal", [(1.25, 4)], "watch", [(1, 5, 3), (0.6, 3), (0, 2)],
            [(1, 1, 0, 0)], [(1, 2, 0, 0)],
        ],
    ),
    "crowded": (
        Machine(100, 1, 3, tone_g=0.5), {"window": 0.875, "hold_s": 1, "margin": 1.2},
        [
            [(0, 1 + n % 3 * 4, 0, 2**n) for n in range(15)], "watch",
            [(0.3 + 0.1 * n, 12 if n == 2 else 1 + n % 2, 0, 3**n) for n in range(12)],
            [(1.5, 9, 20), (0.3, 1, 50), (0.5, 1, 50, 9), (0.7, 1, 50, 90)], "normal",
            [(2.5, 2), (0.9, 3)], "watch", _KNOCKS,
        ],
    ),
    # The first state is just brief enough to forget, and suspects then take its place. The next
    # that is in the way has lasted for just too long.
    "forgetful": (
        Machine(100, 1, 5), {"window": 1.25, "hold_s": 1},
        [
            [(0, 10 if n else 7, 0, 4.0 ** (n - 9)) for n in range(16)], "watch",
            [(0, 8, 0, 4**7)], "normal", "watch", [(0, 1, 0, 4**9), (0, 2)], [(0, 4, 0, 4**8)],
            "watch", [(0, 5, 0, 4**8)], "normal",
        ],
    ),
    "silent-at-rest": (
        MACHINE, {"flat": "off"}, [[(1, 2), (0, 2, 0, 0)], "watch", [(0, 1, 0, 0), (0, 1)]],
    ),
    # Each anomaly ends in another state, so it counts only if it is both strong and long enough.
    "episodes": (
        MACHINE, {"window": 0.5, "hold_s": 200},
        [
            [(1, 10), (0, 10)], "watch", [(1, 1), (1, 10, 0, 30), (0, 1)],
            [(1, 1), (1, 11, 0, 30), (0, 1)], [(1, 1), (1, 11, 0, 2.5), (0, 1)],
        ],
    ),
    "long-windows": (Machine(16_000, 1), {"window": 4.25}, [[(1, 1)]]),
    "noisy-room": (
        replace(MACHINE, channels=3, tone_g=0.5), {"window": 0.875, "hold_s": 9},
        [
            [(0, 7), (1, 14), (0, 7, 0, 3), (0.6, 8), (0.1, 1), (1.9, 1)], "watch", _ROOMS,
            [(0.03, 3), (0.03, 3, 30), (0.03, 3, 100), (1, 3), (1, 9, 3), (0.6, 3)], _KNOCKS,
            "watch", _KNOCKS, "normal", [(0.11, 9)], "watch", _ROOMS[2:5],
        ],
    ),
}  # fmt: skip


def _drawn_life(seed: int) -> tuple[Machine, dict[str, Any], list[Any]]:
    """Its levels, their order and their lengths are drawn. Some of its states may be the room."""
    draws, count = np.random.default_rng(seed), 6 if seed % 3 else 30

    def stints(lengths: list[int]) -> list[tuple[float, int, float, float]]:
        speeds, gains = draws.choice([0, 0, 0, 0.5, 1], count), 10 ** draws.uniform(0, 2, count)
        return [(s, draws.choice(lengths), 0, g) for s, g in zip(speeds, gains, strict=True)]

    training = stints([1, 2, 4, 12] if seed % 3 else [1, 2, 3, 5])
    echoes = [(s, 1, 0, gain * draws.uniform(0.3, 4)) for s, _, _, gain in 2 * training[:6]]
    acts = [training, "watch", echoes + stints([1, 2]), "normal"]
    return Machine(100, 1, seed, tone_g=0.5), {"window": 1.75, "hold_s": 1}, acts


def _eventful_life(seed: int) -> tuple[Machine, dict[str, Any], list[Any]]:
    """Faults come and go between its states. A whole number of its windows settles a state."""
    draws = np.random.default_rng(seed)
    levels = [(draws.choice([0, 0, 0.5, 1]), 10 ** draws.uniform(0, 3)) for _ in range(30)]
    levels = levels[: draws.choice([3, 6, 30])]

    def stints(count: int, lengths: list[int], faults: list[int]) -> list[Stint]:
        chosen = (levels[n] for n in draws.integers(len(levels), size=count))
        return [
            Stint(speed, draws.choice(lengths), draws.choice(faults), gain * draws.uniform(1, 2))
            for speed, gain in chosen
        ]

    lengths, faults = [[1, 2, 4], [4, 8, 9]][seed % 2], [0, 0, 0, 1, 4, 30]
    acts = [
        stints(len(levels) + 4, lengths, [0]), "watch", stints(10, [1, 1, 2, 4, 5], faults),
        "normal", stints(2, lengths, [0]), "watch", stints(6, [1, 2, 4, 5], faults),
    ]  # fmt: skip
    window, hold_s, margin = (draws.choice(pair) for pair in ([1.25, 2.5], [2, 30], [1, 2]))
    changes = {"window": float(window), "hold_s": int(hold_s), "margin": float(margin)}
    return Machine(100, 1, seed, tone_g=0.5), changes, acts


def _sprawling_life() -> tuple[Machine, dict[str, Any], list[Any]]:
    """Its states are too far apart to merge unless they must, and too common to be forgotten."""
    draws = np.random.default_rng(3)
    speeds, lengths = draws.uniform(0.2, 2, 40), draws.choice([1, 2, 3, 5], 40)
    stints = zip(speeds, lengths, [0] * 40, 10 ** draws.uniform(0, 6, 40), strict=True)
    return Machine(100, 1, 3, tone_g=0.5), {"window": 1.75}, [[*stints]]


# Of a few hundred seeds, these together put the most rules to the test.
_LIVES |= {f"drawn-{seed}": _drawn_life(seed) for seed in (29, 60, 111)}
_LIVES |= {f"eventful-{seed}": _eventful_life(seed) for seed in (89, 240, 256, 264)}
_LIVES["sprawling"] = _sprawling_life()


def _recording(machine: Machine, frames: int, take: int, stints: list[Stint]) -> Recording:
    """Each stint begins abruptly, with a window of so many frames."""
    _, windows, severities, gains = np.transpose(stints)
    severities, gains = np.repeat([severities, gains], windows.astype(int) * frames, axis=1)
    runs = [Run(each.speed, each.windows * frames / machine.rate_hz) for each in stints]
    recording = replace(machine, ramp_s=0).recording(
        f"act {take}", runs, take=take,
        bearing=lambda time_s: severities[np.rint(time_s * machine.rate_hz).astype(int)],
    )  # fmt: skip
    return altered(recording, lambda g: np.multiply(g, gains[:, None], out=g))


@pytest.mark.parametrize("life", _LIVES)
def test_a_life_matches_the_reference(on_virtual: OnVirtual, life: str) -> None:  # noqa: F811
    machine, changes, acts = _LIVES[life]
    settings = machine.settings().changed(**changes)
    both = Lockstep(on_virtual(_NAME).client, settings)
    for take, act in enumerate(acts, 1):
        if isinstance(act, str):
            both.expect_states()
            both.order(act)
        else:
            both.play(_recording(machine, settings.window_frames, take, [*starmap(Stint, act)]))
    both.expect_states()


def test_a_tone_in_the_last_band_matches_the_reference(on_virtual: OnVirtual) -> None:  # noqa: F811
    """The number of that feature does not fit in a byte."""
    machine = Machine(1024, 3)
    both = Lockstep(on_virtual(_NAME).client, machine.settings().changed(hold_s=1))
    both.play(machine.recording("healthy", [Run(1.0, 2)]))
    both.order("watch")

    def whistle(g: NDArray[Any]) -> None:
        g[:, 2] += np.sin(3.1 * np.arange(len(g)))

    both.play(altered(machine.recording("a whistle", [Run(1.0, 3)], take=1), whistle))


def test_the_limits_of_clipping_match_the_reference(on_virtual: OnVirtual) -> None:  # noqa: F811
    """A signal of 16 steps is too coarse to be called clipped, until a finer one has been seen. In
    the longest window, more samples are clipped than 16 bits can count."""
    client, draws = on_virtual(_NAME).client, np.random.default_rng(1)
    for frames, signals in (
        (40, [(16, 2), (17, 2), (12, 2), (4, 1), (12, 2)]),
        (66_000, [(99, 1)]),
    ):
        rate = min(frames * 2.5, 16_000)
        both = Lockstep(client, Machine(rate, 1).settings(frames / rate))
        for steps, size in signals:
            counts = np.full((frames, 1), steps)
            counts[draws.permutation(frames)[:30], 0] = draws.integers(1, steps - 1, 30)
            counts[:2, 0] = 0, 1
            samples = Samples((size * counts).astype(np.int16))
            both.play(Recording(f"{steps} steps of {size}", frames, [samples].__iter__))


def _spoil(window: NDArray[Any], number: int, draws: np.random.Generator) -> None:
    """Gives one axis a fault, or something that is close to being one."""
    samples = window[:, draws.integers(window.shape[1])]
    if number % 12 == 7:
        samples[:] = samples[0]
    elif number % 12 == 11:
        samples[draws.integers(len(samples))] = draws.choice([np.nan, -2e12])
    elif number % 12 == 3:
        samples[:] = np.rint(samples * 64).clip(np.rint(samples.mean() * 64) - 1) / 64  # coarse
    else:
        for sign in draws.permutation([1, -1])[: 1 + (number % 5 == 0)]:
            order, tops = np.argsort(-sign * samples), draws.integers(5, 10)
            samples[order[:tops]] = samples[order[0]] + sign / 1024
            samples[order[tops:][: draws.integers(1, 3)]] = samples[order[0]] - sign / 2048


def test_a_failing_sensor_matches_the_reference(on_virtual: OnVirtual) -> None:  # noqa: F811
    machine, draws = replace(MACHINE, channels=3), np.random.default_rng(1)
    settings = machine.settings(3.125).changed(learn_s=40)
    both, frames = Lockstep(on_virtual(_NAME).client, settings), settings.window_frames

    def spoil_each(g: NDArray[Any]) -> None:
        for number, window in enumerate(g.reshape(-1, frames, machine.channels)):
            _spoil(window, number, draws)

    for take, (windows, bearing) in enumerate([(8, 0), (12, 0), (15, 0), (4, 3), (40, 3), (22, 0)]):
        recording = _recording(machine, frames, take + 1, [Stint(1, windows, bearing)])
        both.play(recording if take % 2 else altered(recording, spoil_each))
