"""The learner obeys its orders, or says why it cannot."""

import dataclasses

from hil.board import Board
from hil.procedures.endless import find_order_mismatch, read_orders
from hil.procedures.signals import split
from hil.protocol.error_codes import RefusedError
from hil.runner.outcomes import NotApplicable
from hil.suite.stream.example import Example, ReferenceReplay


def test_restart_forgets_everything(
    board: Board, example: Example, reference_replay: ReferenceReplay
) -> None:
    replay = example.start(board.client)
    fresh = replay.phase()[0], replay.save()
    replay.restore(reference_replay.state)
    replay.order("restart")
    assert (replay.phase()[0], replay.save()) == fresh, (
        "after the order `restart`, it differs from a new model. `start` may depend only on the "
        "settings and the seed."
    )
    assert board.client.status().step == 0, "after the order `restart`, it counts old scores"


def test_a_downlink_gives_the_order_that_it_names(board: Board, example: Example) -> None:
    if example.project is None:
        raise NotApplicable
    mismatch = find_order_mismatch(board.client, example.project)
    assert not mismatch, mismatch


def test_each_order_leaves_a_sound_model(
    board: Board, example: Example, reference_replay: ReferenceReplay
) -> None:
    replay = example.start(board.client)
    seconds = example.plan.seconds(example.signal)
    later = split(example.signal, [len(example.signal.values) // 4 + 1])[0]
    if later.times_s is not None:
        later = dataclasses.replace(later, times_s=later.times_s + int(seconds))
    for order in read_orders(board.client):
        replay.restore(reference_replay.state)
        try:
            replay.order(order)
        except RefusedError as error:
            if error.cause != "bad-argument":  # which is how hil_refuse_order() answers
                raise
        played = replay.play_all([later], start_s=seconds)
        example.decode(uplink.message for uplink in played.uplinks)
        assert board.memory().intact, f"after the order `{order}`, a guard word was overwritten"
