"""What the engine does beside its arithmetic: its memory, its use of the cores, and its verbs."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from hil.board import Board
from hil.checks.counters import KnownCosts, check_counters
from hil.learners.text import verbs
from hil.learners.text.reference.models import model_of
from hil.learners.text.settings import MAX_INT8_TOKENS, Job
from hil.learners.text.suite.memory_plan import heap_bytes
from hil.learners.text.trials import noise_corpus
from hil.procedures.job_fixture import require
from hil.procedures.raw_requests import expect_answers, refused_key
from hil.protocol.replies import Plan
from hil.protocol.state import write_state
from hil.suite.virtual import OnVirtual

_LAYERS = ("embedding", "layernorm", "qkv", "attention", "projection", "ffn", "head", "update")
_DEPTHS = (1, 2, 3, 16)


def _jobs_of_any_size(count: int) -> Iterator[tuple[Job, int]]:
    """Yields jobs and their vocabularies. Most are near the size at which activations spill."""
    draws = random.Random(0)

    def size(usual: int, most: int, least: int = 2) -> int:
        return min(max(round(usual * math.exp(draws.gauss(0, 1.2))), least), most)

    for _ in range(count):
        recipe = draws.choice(["classic", "fast", "best"])
        heads, context, in_floats = size(2, 64, 1), size(32, 256), recipe == "classic"
        job = Job(
            recipe=recipe, width=heads * size(100 // heads, (4096 if in_floats else 1024) // heads),
            ffn=size(400, 16384), context=context, batch=size(6, MAX_INT8_TOKENS // context, 1),
            layers=draws.choices(_DEPTHS, [9, 5, 2, 1])[0], heads=heads,
            dropout=draws.choice([0, 0.1]), compact=in_floats and draws.random() < 0.5,
        )  # fmt: skip
        yield job, size(60, 256)


def test_models_of_any_size_take_the_memory_that_they_should(on_virtual: OnVirtual) -> None:
    client = on_virtual("the memory plan").client
    least = [
        (Job(recipe=recipe, width=2, ffn=2, context=2, batch=1, layers=layers, heads=1), 2)
        for recipe in ("classic", "fast")
        for layers in _DEPTHS
    ]
    jobs = [*least, *_jobs_of_any_size(300)]
    keys = ({**job.settings(), "vocab": vocab} for job, vocab in jobs)
    struct_bytes: dict[tuple[bool, int], int] = {}
    for (job, vocab), reply in zip(jobs, client.request_each("plan", keys), strict=True):
        plan, model, kind = reply.into(Plan), model_of(job, vocab), (job.in_int8, job.layers)
        if kind not in struct_bytes:
            struct_bytes[kind] = plan.internal_bytes - heap_bytes(job, vocab, 0)[0]
        found = plan.params, reply.integer("weights_bytes"), plan.internal_bytes, plan.psram_bytes
        due = model.shape.params, model.array_bytes[0], *heap_bytes(job, vocab, struct_bytes[kind])
        assert found == due, (
            f"{job}, with {vocab} symbols, plans for {found} parameters, bytes of weights, bytes "
            f"of internal RAM and bytes of PSRAM. It should plan for {due}."
        )


def test_every_layer_is_counted_and_shared(on_virtual: OnVirtual, board: Board) -> None:
    virtual, corpus = on_virtual("the counters"), noise_corpus(11, 2570)
    client, small = virtual.client, Job(width=32, context=16, batch=2, dropout=0.1)
    board.configure(small, data=corpus)
    (us,) = board.train(1, count=True).step_us
    require(check_counters(client.counters(), us=us))
    virtual.restart(known_counts=True)
    costs = KnownCosts()
    spilling = replace(small, context=64, custom_ffn=1000, batch=1)
    in_int8 = Job(recipe="best", width=32, context=16, batch=2, layers=1)
    for job, spills, workers in (
        (small, False, 1), (small, False, 2), (spilling, True, 2), (in_int8, False, 1),
        (in_int8, False, 2), (replace(in_int8, context=128, batch=4), True, 2),
    ):  # fmt: skip
        board.configure(job, data=corpus, workers=workers)
        board.train(1, count=True, probe=workers == 1)
        step = client.counters()
        client.request("eval", windows=1, count=True)
        evaluation = client.counters()
        board.train(1)
        assert client.counters() == evaluation, "a step that was not counted changed the counters"
        assert step["spills"] == spills, f"{job} says spills={step['spills']}"
        # In int8, each layer updates its own weights. What has spilled may stay on one core.
        for counters, updates in ((step, not job.in_int8), (evaluation, False)):
            # The meter stops for a pause after each section, and for each activation's fingerprint.
            probes = 4 * job.batch * (counters is step and workers == 1 and not job.in_int8)
            require(costs.check(counters, serial_parts=1 + counters["phases"] + probes))
            busy = [layer for layer in _LAYERS if counters[f"{layer}_ticks"]]
            assert busy == list(_LAYERS[: None if updates else -1]), f"{job} counts work in {busy}"
            alone = {layer for layer in busy if not counters[f"{layer}_handovers"]}
            assert (
                alone <= {"embedding", "attention" * spills} if workers > 1 else alone == set(busy)
            ), f"with {workers} workers, {job} gives the second core no work in {sorted(alone)}"
    board.release(corpus)


def test_a_nan_that_no_loss_shows_stops_the_run(on_virtual: OnVirtual, board: Board) -> None:
    """It is in the weights of a hidden unit that is always off, in either worker's rows."""
    client, corpus = on_virtual("a weight that is NaN").client, noise_corpus(11, 407)
    model = model_of(job := Job(width=16, context=2, custom_ffn=2, batch=1), corpus.vocab)
    for unit in (0, -1):
        board.configure(job, data=corpus)
        weights = model.starting_weights(corpus.tokens)
        weights["b1"][...], weights["w2"][0, unit] = -1000, math.nan
        write_state(client, (model.pack(weights),))
        client.train(1)
        assert client.wait().error == "not-finite", "a step left a NaN weight, and did not say so"
    board.release(corpus)


def test_the_verbs_keep_their_limits_and_defaults(on_virtual: OnVirtual, board: Board) -> None:
    client, corpus = on_virtual("refusing bad requests").client, noise_corpus(11, 407)
    board.configure(job := Job(width=8, context=4, batch=1), data=corpus, start="stressed")
    board.train(1, probe=True)
    reply = client.request("sample", prompt=b"\1")
    assert reply.data() == verbs.sample(client, 11, b"\1", 64, 0.8, 1, 0), (
        "`sample` has other defaults than length=64 temperature=0.8 seed=1 position=0"
    )
    assert reply.integer("step") == 1, f"after one step, `sample` says {dict(reply.keys)}"
    longest = verbs.sample(client, 11, bytes(256), 256, 2, 2**32 - 1, 2**31)
    second = verbs.sample(client, 11, longest[:100], 156, 2, 2**32 - 1, 2**31 + 100)
    assert second == longest[100:], "a sample that is asked for in two parts comes out otherwise"
    first, rest = (client.request("probe", what="change", **k).data() for k in ({}, {"first": 1}))
    assert rest == first[16:], "`probe` does not start at its `first` fingerprint"
    for offset in (10, 11, 12, 2**16, 2**32 - 1):
        found = client.request("symbols", first=offset).data().decode("utf-32-le")
        assert found == corpus.symbols[offset:], f"`symbols first={offset}` gives {found!r}"
    write_state(client, (bytes(model_of(job, 11).array_bytes[0]),))
    tied = verbs.sample(client, 11, b"\1", 1, 0, 1, 0)
    assert tied == b"\0", f"of equally likely tokens, `sample` takes {tied!r}, and not the first"
    hash_key = f"sha256={corpus.sha256}"
    for key, commands in {
        "name": ["selftest", "selftest name=all"],
        "what": ["probe", "probe what=all"],
        "first": ["symbols", "probe what=change first=65536"],
        "length": ["sample prompt=AA== length=257"],
        "prompt": ["sample", "sample prompt=Cw==", "sample prompt=AAs=",
                   f"sample prompt={'A' * 343}="],
        "width": ["plan vocab=2"],
        "vocab": [f"{verb} vocab={vocab}" for vocab in (1, 257)
                  for verb in ("plan width=2", f"corpus tokens=9 {hash_key}")],
        "tokens": [f"corpus vocab=2 {hash_key}{more}" for more in ("", " tokens=0")],
    }.items():  # fmt: skip
        for command in commands:
            found_key = refused_key(client, command)
            assert found_key == key, f"`{command:.60}` should be refused for {key}, not {found_key}"
    expect_answers(client, "at the limits", {
        "ok": ["sample prompt=Cg== length=0 seed=0 position=0", "probe what=change first=65535",
               "probe what=change first=0", "plan width=1024 recipe=fast context=32 batch=64",
               "plan width=64 heads=64 layers=16 dropout=0.9", "plan width=2 vocab=2"],
    })  # fmt: skip
    worst = [
        client.request("selftest", name="gradcheck", **keys).text("worst")
        for keys in ({}, {"seed": 1}, {"seed": 2**16 + 1}, {"seed": 0})
    ]
    board.forget_model()
    assert worst[0] == worst[1] != worst[2], "`selftest` ignores its seed, or its default is not 1"
    expect_answers(client, "after `selftest`", {"no-model": ["hash"]})
