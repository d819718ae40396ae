"""What the learner learns depends on the samples, and on nothing else."""

import dataclasses
from itertools import zip_longest

import numpy as np

from hil.board import Board
from hil.procedures.replay import Played
from hil.procedures.signals import split
from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example, ReferenceReplay


def first_difference(one: Played, other: Played) -> str | None:
    for number, (ours, theirs) in enumerate(zip_longest(one.scores, other.scores), 1):
        if ours != theirs:
            return f"score {number} was {ours} and then {theirs}"
    ours, theirs = ([each.message.hex() for each in played.alarms] for played in (one, other))
    if ours != theirs:
        return f"the alarms were {ours[:3]} and then {theirs[:3]}"
    for number, (early, late) in enumerate(zip(one.alarm_steps, other.alarm_steps, strict=True), 1):
        if early != late:
            return f"alarm {number} came after {early} scores, and then after {late}"
    return None


def test_the_size_of_the_blocks_changes_nothing(
    board: Board, example: Example, reference_replay: ReferenceReplay
) -> None:
    frames = len(example.signal.values)
    ends = np.cumsum(np.random.default_rng(0).integers(1, 64, frames // 16 + 1))
    replay = example.start(board.client)
    difference = first_difference(
        reference_replay.played, replay.play_all(split(example.signal, ends))
    )
    if not difference and replay.save()[0] != reference_replay.state[0]:
        difference = "the weights ended differently"
    assert not difference, (
        f"the same signal was played twice, in blocks of different sizes: {difference}. Handle "
        "each frame by itself, change nothing in `phase`, and keep nothing in a static variable."
    )


def test_the_declared_state_is_all_that_it_needs(
    board: Board, example: Example, reference_replay: ReferenceReplay
) -> None:
    """A restart keeps only the declared weights and state, so it must be just like a gap."""
    frames, played = len(example.signal.values), reference_replay.played
    compare_restarts_with_gaps(board, example, [frames // 3 + 1, 2 * frames // 3 + 2])
    if played.alarms and played.scores:
        # The count that holds an alarm back is zero for most of a signal, but not just before it.
        if (times_s := example.signal.times_s) is not None:
            end = int(np.searchsorted(times_s, times_s[0] + played.alarms[0].time_s))
        else:
            end = int((played.alarm_steps[0] - 0.5) * frames / len(played.scores))
        compare_restarts_with_gaps(board, example, [max(0, end)])


def compare_restarts_with_gaps(board: Board, example: Example, ends: list[int]) -> None:
    """Interrupts the signal before each of these frames, first by a gap and then by a restart."""
    pieces = [dataclasses.replace(piece, gap=True) for piece in split(example.signal, ends)]
    starts_s = np.cumsum([0, *map(example.plan.seconds, pieces)])
    replay, states, unbroken = example.start(board.client), [], []
    for piece, start_s in zip(pieces, starts_s, strict=False):
        states.append(replay.save())
        unbroken.append(replay.play_all([piece], start_s=start_s))
    for index in range(1, len(pieces)):
        board.reboot()
        replay = example.resume(board.client, states[index])
        resumed = replay.play_all([pieces[index]], start_s=starts_s[index])
        difference = first_difference(unbroken[index], resumed)
        assert not difference, (
            f"the signal was played on from {starts_s[index]:,.0f} s, first after a gap and then "
            f"after a restart: {difference}. A power cut or deep sleep would do the same, and "
            "neither calls `start`. Declare all that must last as weights or state, and on HIL_GAP "
            "drop or compute again what is in scratch memory and static variables."
        )


def test_a_gap_in_the_samples_is_heeded(
    board: Board, example: Example, reference_replay: ReferenceReplay
) -> None:
    """If a score covers many frames, a gap among them must change something."""
    frames, whole = len(example.signal.values), reference_replay.played
    few_frames = frames < 2 * len(whole.scores)
    if example.learner.ignores_gaps or few_frames or not example.plan.rate_hz:
        raise NotApplicable
    ends = np.sort(np.random.default_rng(0).integers(1, frames, 9))
    pieces = [dataclasses.replace(piece, gap=True) for piece in split(example.signal, ends)]
    assert first_difference(whole, example.start(board.client).play_all(pieces)), (
        "nine gaps in the signal changed no score, so samples from either side of a gap are taken "
        "as neighbours. On HIL_GAP, drop the unfinished window. If that does not matter to this "
        "learner, set `ignores_gaps = True` in its StreamLearner."
    )
