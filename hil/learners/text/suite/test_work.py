"""What changes only the speed on a chip, or how soon it answers, and none of its results."""

import hashlib
import math

import numpy as np

from hil.board import Board
from hil.checks.counters import FIRST_TALLY, TALLIES
from hil.learners.text.comparison import LOSS_TOLERANCE, nats_error
from hil.learners.text.corpus import Corpus
from hil.learners.text.reference.models import model_of
from hil.learners.text.settings import Job
from hil.learners.text.trials import noise_corpus
from hil.suite.virtual import OnVirtual

# No job changes its placement if the heap is 4 KiB smaller, as another compiler could make it.
_JOBS = {
    "float32": Job(width=64, context=16, batch=1, layers=2),
    "spilling": Job(width=32, context=64, custom_ffn=1000, batch=1, compact=True),
    "wide": Job(width=320, context=16, custom_ffn=9, batch=1),
    "long": Job(width=100, context=64, custom_ffn=333, batch=1),
    "fast": Job(recipe="fast", width=96, context=32, batch=4),
    "best": Job(recipe="best", width=64, context=128, batch=4, layers=2, dropout=0.1),
    "tiled": Job(recipe="fast", width=320, context=7, custom_ffn=9, batch=17, heads=2),
    "short": Job(recipe="fast", width=64, context=2, custom_ffn=333, batch=8),
    "crowded": Job(recipe="fast", width=64, context=33, custom_ffn=100, batch=16, dropout=0.1),
}
_KINDS = [kind for kind in TALLIES if kind != "flushes"]
# These are in the order of _KINDS. The tallies repeat exactly, so they get no allowance.
_BUDGETS: dict[tuple[str, str], tuple[int, ...]] = {
    ("float32", "step"): (16_136_448, 6_046_080, 1_345_536, 0, 0, 1_015),
    ("float32", "evaluation"): (3_325_952, 1_598_920, 0, 0, 0, 136),
    ("float32", "sample"): (15_872_000, 4_661_632, 0, 0, 0, 1_144),
    ("spilling", "step"): (22_870_016, 10_568_896, 1_665_728, 0, 0, 1_430),
    ("spilling", "evaluation"): (7_195_648, 3_174_742, 512_000, 0, 0, 539),
    ("wide", "step"): (74_465_377, 29_937_601, 5_813_760, 0, 0, 1_413),
    ("wide", "evaluation"): (15_319_359, 7_579_699, 0, 0, 0, 205),
    ("long", "step"): (39_339_717, 14_784_577, 2_022_240, 0, 0, 857),
    ("long", "evaluation"): (11_226_246, 5_416_820, 170_496, 0, 0, 143),
    ("fast", "step"): (13_843_556, 6_389_851, 799_500, 812, 64_512, 189),
    ("fast", "evaluation"): (4_978_368, 2_428_745, 130_560, 0, 9_216, 17),
    ("best", "step"): (117_175_436, 24_350_735, 4_845_748, 41_236, 0, 826),
    ("best", "evaluation"): (25_277_392, 5_059_126, 996_912, 10_448, 0, 218),
    ("tiled", "step"): (40_139_551, 14_539_870, 5_423_424, 12_608, 0, 1_088),
    ("tiled", "evaluation"): (16_331_498, 6_306_518, 2_413_968, 2_848, 0, 457),
    ("short", "step"): (3_118_513, 1_326_923, 391_680, 0, 20_480, 184),
    ("short", "evaluation"): (681_456, 230_136, 72_704, 0, 12_288, 17),
    ("crowded", "step"): (32_714_148, 12_610_160, 2_627_040, 36_080, 0, 821),
    ("crowded", "evaluation"): (6_567_117, 2_817_324, 460_536, 3_992, 0, 186),
}


def _is_worse(kind: str, count: int, budget: int) -> bool:
    """The estimates balance the cores, so one that is too low does as much harm as a high one. And
    warming pays only if it fetches just what is used."""
    if kind in ("cycles", "warmed", "pauses"):
        return count != budget
    return count < budget if kind == "overlapped" else count > budget


def test_steps_keep_to_their_budgets_of_work(on_virtual: OnVirtual, board: Board) -> None:
    client, corpus = on_virtual("the tallies of work").client, noise_corpus(200, 2570)

    def judge(name: str, work: str) -> None:
        # The text model lists `spills` before the meter's counters, so each index is one higher.
        counts = tuple(map(client.request("counters", first=FIRST_TALLY + 1).integer, _KINDS))
        for kind, count, budget in zip(_KINDS, counts, _BUDGETS[name, work], strict=True):
            assert not _is_worse(kind, count, budget), (
                f"a chip may be slower: the {name} job's {work} has {count:,} {TALLIES[kind]}, and "
                f"its budget in {__file__} is {budget:,}. If the change is meant, write {counts} "
                "there."
            )

    with board.outside_heap_budgets():
        for name, job in _JOBS.items():
            board.configure(job, data=corpus, workers=2)
            board.train(1, count=True, probe=name == "short")
            judge(name, "step")
            client.request("eval", windows=job.batch, count=True)
            judge(name, "evaluation")
            if (name, "sample") in _BUDGETS:  # Its last token is past the context, and the cache.
                client.request("sample", prompt=bytes(10), length=8, count=True)
                judge(name, "sample")
        board.release(corpus)


def test_the_largest_preparations_yield(on_virtual: OnVirtual, board: Board) -> None:
    """The corpus has over 65,535 of one symbol, and as many held-out windows."""
    virtual, job = on_virtual("a large corpus"), Job(recipe="fast", width=4, context=2, batch=1024)
    windows, late = 66_000, 2_000  # The last windows are of the second symbol.
    tokens = bytes(20 * windows + 10 - (2 * late + 1)) + b"\1" * (2 * late + 1)
    corpus, client = Corpus("two runs", "ab", tokens, synthetic=True), virtual.client
    virtual.restart(weak_flash=True)

    def expect_yields(what: str, due: int) -> None:
        """Judges all since the last call. An idle board feeds the watchdog too."""
        client.memory()
        first, *_, last = virtual.chip.calls()
        feeds = last.watchdog_feeds - first.watchdog_feeds
        assert due <= feeds < due + 1000, (
            f"it yielded {feeds:,} times while it {what}, and not {due:,}. Fewer would starve the "
            "watchdog, and more are slow."
        )
        virtual.impose()
        client.memory()

    verb, keys = corpus.announcement
    client.request(verb, **keys, sha256=corpus.sha256)
    list(client.write_pieces("chunk", corpus.blob))
    virtual.impose()
    client.memory()
    client.request("commit")
    expect_yields("hashed and checked a corpus", 2 * math.ceil(len(tokens) / 4096))
    client.configure(Job(width=256, context=2, batch=1))
    expect_yields("seeded a model", 2 * 12 * 256**2 // 16384)
    client.configure(job)
    model = model_of(job, corpus.vocab)
    rows = sum(math.prod(size[:-1]) for size in model.shape.tensors.values())
    expect_yields("seeded an int8 model", rows + math.ceil(0.9 * len(tokens) / 65536))

    weights = model.starting_weights(tokens)
    assert (
        client.request("hash").text("sha256") == hashlib.sha256(model.pack(weights)).hexdigest()
    ), "with over 65,535 of one symbol, the starting weights are not the reference's"
    kinds = {(0, 0, 0): windows - late - 1, (0, 0, 1): 1, (1, 1, 1): late}
    due = sum(n * model.loss(weights, np.array([each])) for each, n in kinds.items()) / windows
    found = client.evaluate(2 * windows)
    assert found.windows == windows and nats_error(due, found.loss) <= LOSS_TOLERANCE, (  # noqa: PT018
        f"the loss over {found.windows:,} held-out windows is {found.loss:.6f}; the reference has "
        f"{due:.6f} over {windows:,}"
    )
