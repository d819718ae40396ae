"""Models of many shapes lie where they should, use both cores when they should, and are right."""

from collections import Counter
from dataclasses import replace

import numpy as np

from hil.checks.counters import FIRST_TALLY, TALLIES, KnownCosts
from hil.learners.llama import reference
from hil.learners.llama.image import MAX_CONTEXT
from hil.learners.llama.model import Shape
from hil.learners.llama.suite.models import LLAMA, Shelf
from hil.learners.llama.suite.plan import TEXT_BYTES, Plan, Work
from hil.learners.llama.verbs import Generator
from hil.procedures.job_fixture import answer, require
from hil.procedures.raw_requests import ask
from hil.suite.virtual import OnVirtual

_PROMPT, _NEW_TOKENS = "r Z", 30
_SPARED_BYTES = 32 * 1024
_BLOCK_BYTES = 80  # what the arena and the heap add to each allocation
# The costs of their tasks lie on both sides of the least that is worth sharing.
_LLAMA = Shape("llama", 24, 50, 2, 2, 1, 280, MAX_CONTEXT)
_GPT = Shape("gpt", 20, 60, 2, 2, 2, 58, 40)
_SHAPES = [
    *((_LLAMA, precision) for precision in ("float32", "int8", "int4")),
    *((_GPT, precision) for precision in ("float32", "int8", "int4")),
    (replace(_LLAMA, width=16, ffn=29, context=400, shared=False), "int8"),
    (replace(_LLAMA, width=48, ffn=35, heads=6, kv_heads=3), "int8"),
    (replace(_LLAMA, width=40, ffn=193, heads=1), "int8"),
    (replace(_LLAMA, width=96, ffn=3, heads=4, kv_heads=2, context=40), "int4"),
    (replace(_GPT, width=36, ffn=33, heads=3, kv_heads=3, vocab=192), "float32"),
    (replace(_GPT, width=100, ffn=125, heads=1, kv_heads=1, vocab=80), "int8"),
]


def _check_sharing(
    generator: Generator, plan: Plan, costs: KnownCosts | None = None
) -> tuple[tuple[int, ...], bytes]:
    """Generates a text, and returns its tokens and the logits of the last."""
    work = Work(
        plan, generator.start(_PROMPT, _NEW_TOKENS, 1, endless=True, count=True), _NEW_TOKENS
    )
    generator.finish()
    counters = generator.client.counters()
    found = Counter({name: counters[f"{name}_handovers"] for name in work.handovers})
    assert (found, counters["phases"]) == (work.handovers, work.handovers.total()), (
        f"the second core was given work {dict(found)} times, and should be "
        f"{dict(work.handovers)} times, which changes the speed on a chip. This is {plan}."
    )
    tallies = generator.client.request("counters", first=FIRST_TALLY)
    for name, meaning in TALLIES.items():
        assert tallies.integer(name) == work.tallies[name], (
            f"a text has {tallies.integer(name):,} {meaning}, and should have "
            f"{work.tallies[name]:,}, which changes the speed on a chip. This is {plan}."
        )
    if costs:
        require(costs.check(counters, serial_parts=work.feeds + work.pauses))
    return generator.tokens(), generator.logits().tobytes()


def test_small_models_are_placed_and_shared_by_the_rules(
    on_virtual: OnVirtual, shelf: Shelf
) -> None:
    on_virtual("where a model lies")
    struct_bytes = set()
    for shape, precision in _SHAPES:
        model, layout, generator = shelf.put(shape, precision)
        what, results = f"{shape} in {precision}", []
        for memory in ("flash", "psram", "internal"):
            inside = memory == "internal"
            plan = Plan(layout, not inside or shape.context == MAX_CONTEXT, inside, inside)
            held = generator.reload(memory=memory)
            expected = Counter(psram=TEXT_BYTES, internal=plan.working_bytes)
            expected["psram" if plan.cache_in_psram else "internal"] += layout.cache_bytes
            if memory == "flash":
                weight_bytes = held.flash_bytes
                padding = plan.weight_bytes - weight_bytes
                assert 0 <= padding <= 256 * (precision == "int4"), f"{what} has {held}"
            expected[memory] += weight_bytes
            struct_bytes.add(held.internal_bytes - expected["internal"])
            found = held.psram_bytes, held.flash_bytes, len(struct_bytes)
            assert found == (expected["psram"], expected["flash"], 1), (
                f"with memory={memory}, {what} has {held}. It should have {dict(expected)}, and "
                f"the same internal bytes beyond that as any model, not {sorted(struct_bytes)}."
            )
            if memory != "flash":
                results.append(_check_sharing(generator, plan))
        assert results[0] == results[1], f"where {what} lies changes its logits"
        if precision == "float32":
            tokens, logits = results[0]
            exact = reference.logits(model, tokens[:-1], len(tokens) - 2)[0]
            error = np.abs(np.frombuffer(logits, "<f4") - exact).max() / np.abs(exact).max()
            assert error <= 1e-3, f"the logits of {what} are off by {error:.2g} of their size"


def test_the_meter_adds_up_known_costs(on_virtual: OnVirtual, shelf: Shelf) -> None:
    virtual = on_virtual("the counters")
    _, layout, generator = shelf.put(replace(LLAMA, context=MAX_CONTEXT), "int4")
    virtual.restart(known_counts=True)
    assert not any(virtual.client.counters().values()), "it starts with counters that are not 0"
    _check_sharing(generator, Plan(layout, cache_in_psram=True), costs := KnownCosts())
    # This one's window slides, and its FFN takes over 65,535 cycles.
    _, layout, generator = shelf.put(replace(_GPT, width=64, ffn=700, context=30), "float32")
    generator.reload(memory="psram")
    _check_sharing(generator, Plan(layout, True, False, False), costs)


def test_a_large_classifier_is_what_spills(on_virtual: OnVirtual, shelf: Shelf) -> None:
    """Only a small cache may then stay in internal RAM."""
    on_virtual("where a model lies")
    for context, ffn in ((56, 250), (64, 40)):
        shape = replace(_GPT, width=32, ffn=ffn, layers=1 + context // 64, vocab=4160)
        _, layout, generator = shelf.put(replace(shape, context=context), "float32")
        _check_sharing(generator, Plan(layout, layout.cache_bytes > 16384, True, False))


def test_a_model_that_spills_fills_internal_ram(on_virtual: OnVirtual, shelf: Shelf) -> None:
    client, shape = on_virtual("where a model lies").client, replace(_GPT, width=8, vocab=9000)
    generator, tile_bytes = shelf.put(shape, "float32")[2], 64 * 4 * shape.width + _BLOCK_BYTES
    usable = generator.reload(memory="flash").internal_bytes + client.memory().internal_free
    held, free = generator.reload(), client.memory().internal_free
    assert 0 <= free - _SPARED_BYTES < tile_bytes and held.flash_bytes == 0, (  # noqa: PT018
        f"a model that spills has {held}, and leaves {free:,} bytes of internal RAM free. It "
        f"should spare {_SPARED_BYTES:,}, and less than a tile more."
    )
    # Only the tiles that lie outside the heap's largest region need a block each.
    wasted = usable - held.internal_bytes - free
    assert wasted < 2 * tile_bytes, f"placing a model wastes {wasted:,} bytes of internal RAM"


def test_a_board_without_psram_reads_the_rest_from_flash(
    on_virtual: OnVirtual, shelf: Shelf
) -> None:
    virtual = on_virtual("a board without PSRAM")
    _, layout, generator = shelf.put(LLAMA, "float32")
    generator.start(_PROMPT, 9, 1)
    expected = generator.finish().tokens, generator.logits().tobytes()
    virtual.restart(fault="no-psram")
    held = generator.held()
    assert held.psram_bytes == 0 < held.flash_bytes, f"without PSRAM, it has {held}"
    generator.start(_PROMPT, 9, 1)
    assert (generator.finish().tokens, generator.logits().tobytes()) == expected, (
        "without PSRAM, the logits change"
    )
    model, layout, _ = shelf.put(replace(_LLAMA, context=8), "float32")
    shelf.write(model, large := replace(layout, shape=_LLAMA))
    assert answer(virtual.client, "reload") == "no-memory", "a cache too large was not refused"
    keys = ask(virtual.client, "model").keys
    free = virtual.client.memory().internal_free - _SPARED_BYTES - TEXT_BYTES
    assert (keys.get("heap"), keys.get("needed")) == ("internal", str(large.cache_bytes)), (
        f"a cache of {large.cache_bytes:,} bytes is refused with {dict(keys)}"
    )
    assert free / 2 < int(keys["free"]) < free, f"{free:,} bytes are free, but it says {dict(keys)}"
