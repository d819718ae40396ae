"""What changes only the speed on a chip, judged by the tallies of nn/tally.h."""

import pytest

from hil.board import Board
from hil.learners.text.settings import Job
from hil.learners.text.trials import noise_corpus
from hil.suite.virtual import OnVirtual

FIRST_TALLY = 60_000
_MEANINGS = {
    "phases": "parallel sections",
    "cycles": "estimated cycles",
    "copied": "bytes copied between the memories",
    "copied_slowly": "bytes copied without alignment",
    "overlapped": "estimated cycles in which both cores work",
    "warmed": "bytes fetched into the cache in advance",
}
_MORE_IS_BETTER = ("overlapped", "warmed")
_ALLOWANCE = 0.005

_JOBS = {
    "float32": Job(width=64, context=16, batch=1),
    "spilling": Job(width=32, context=64, custom_ffn=1000, batch=1, compact=True),
    "fast": Job(recipe="fast", width=96, context=32, batch=4),
    "best": Job(recipe="best", width=64, context=128, batch=4, layers=2, dropout=0.1),
}
# These are in the order of _MEANINGS.
_BUDGETS: dict[tuple[str, str], tuple[int, ...]] = {
    ("float32", "step"): (574, 9_084_992, 755_712, 0, 3_419_384, 0),
    ("float32", "evaluation"): (77, 1_867_776, 0, 0, 898_196, 0),
    ("spilling", "step"): (1_430, 22_870_016, 1_665_728, 0, 10_568_896, 0),
    ("spilling", "evaluation"): (539, 7_195_648, 512_000, 0, 3_174_742, 0),
    ("fast", "step"): (189, 13_843_556, 799_500, 812, 6_389_851, 64_512),
    ("fast", "evaluation"): (17, 4_978_368, 130_560, 0, 2_428_745, 9_216),
    ("best", "step"): (826, 117_175_436, 4_845_748, 41_236, 24_350_735, 0),
    ("best", "evaluation"): (218, 25_277_392, 996_912, 10_448, 5_059_126, 0),
}


@pytest.mark.parametrize("name", _JOBS)
def test_a_step_keeps_to_its_budget_of_work(on_virtual: OnVirtual, board: Board, name: str) -> None:
    client, corpus = on_virtual("the tallies of work").client, noise_corpus(200, 2570)

    def judge(work: str) -> None:
        # The text model lists `spills` before the meter's counters, so each index is one higher.
        tallies = client.request("counters", first=FIRST_TALLY + 1)
        counts = [client.counters()["phases"], *map(tallies.integer, list(_MEANINGS)[1:])]
        for key, count, budget in zip(_MEANINGS, counts, _BUDGETS[name, work], strict=True):
            loss = budget - count if key in _MORE_IS_BETTER else count - budget
            assert loss <= _ALLOWANCE * budget, (
                f"a chip would be slower: the {name} job's {work} has {count:,} {_MEANINGS[key]}, "
                f"and its budget in {__file__} is {budget:,}. If the change is meant, write "
                f"{counts} there."
            )

    with board.outside_heap_budgets():
        board.configure(_JOBS[name], data=corpus, workers=2)
        board.train(1, count=True)
        judge("step")
        client.request("eval", windows=_JOBS[name].batch, count=True)
        judge("evaluation")
        board.release(corpus)
