"""The states from which the lock-step check compares int8 steps, bit for bit."""

import math
from dataclasses import replace

from hil.learners.text.corpus import Corpus
from hil.learners.text.settings import MAX_INT8_TOKENS, Job, default_lr
from hil.learners.text.trials import Trial, noise_corpus

TURNS = 4  # `fast` updates each attention matrix once in this many steps


def job_trials(job: Job, corpus: Corpus) -> list[Trial]:
    """Returns the job at its own size, early and half way, and its batch to the schedule's end."""
    trial = Trial("the job", corpus, job, job.ffn, tiny=False)
    calm = replace(job, lr=min(job.lr, default_lr(job.width, job.recipe)))  # so as not to diverge
    narrow = replace(calm, width=8, context=4, heads=math.gcd(job.heads, 8))
    steps = min(TURNS, job.steps)
    return [
        replace(trial, step=job.steps // 2, replay=False),
        replace(trial, name="first steps", job=replace(calm, batch=1), start="fresh",
                steps=min(2, steps)),
        Trial("the job's batch", corpus, narrow, ffn=7, step=job.steps - steps, steps=steps),
    ]  # fmt: skip


def shape_trials(seed: int) -> list[Trial]:
    """Returns small models at the edges of vectors, tiles, slices, an epoch and the schedule."""
    few, many = noise_corpus(11, 407), noise_corpus(256, 613)
    odd = Job(recipe="fast", width=7, context=5, batch=3, steps=200_003, lr=0.01, seed=seed)
    short = replace(odd, steps=40)
    large = Trial("", few, odd, ffn=5, step=70_001, tiny=False, replay=False)
    return [
        Trial("odd sizes", few, odd, ffn=13, step=2**17 - 1, steps=TURNS),
        Trial("fresh", few, replace(short, width=18), ffn=18, start="fresh", steps=TURNS),
        Trial("plain kernels", few, replace(short, width=16), ffn=32, step=7, plain=True),
        Trial("last steps", few, replace(short, context=19, batch=2), ffn=3, step=38, steps=2),
        Trial("large batch", few, replace(short, context=2, batch=37), ffn=3, step=4, steps=2),
        replace(large, name="slices", ffn=333, steps=2),
        replace(large, name="tiles", job=replace(odd, width=267, context=2, batch=1), ffn=150),
        replace(large, name="256 symbols", corpus=many, job=replace(odd, context=47, batch=1)),
    ]


def deep_trials(seed: int) -> list[Trial]:
    """Returns trials of heads, later blocks, dropout and weight decay, singly and together."""
    few = noise_corpus(11, 407)
    small = Job(recipe="fast", width=8, context=5, batch=2, steps=100, lr=0.01, seed=seed)
    trial = Trial("", few, small, ffn=9, step=20, steps=2)
    together = replace(
        small, recipe="best", batch=3, layers=2, heads=2, dropout=0.3, weight_decay=2
    )
    return [
        replace(trial, name="heads", job=replace(small, width=32, heads=2), tiny=False),
        replace(trial, name="odd heads", job=replace(small, width=21, heads=3), tiny=False),
        replace(trial, name="three blocks", job=replace(small, layers=3)),
        replace(trial, name="dropout", job=replace(small, dropout=0.2)),
        replace(trial, name="weight decay", job=replace(small, weight_decay=0.5)),
        replace(trial, name="Adam", job=replace(small, recipe="best"), ffn=170, tiny=False),
        replace(trial, name="all at once", job=together, start="fresh", step=0),
    ]


def saturated_trials() -> list[Trial]:
    """Returns trials whose steps are so large that weights saturate and softmaxes reach their
    floor. The seed is fixed, because another might diverge."""
    job = Job(recipe="fast", width=4, context=7, batch=2, steps=100, lr=0.4, seed=1)
    trial = Trial("saturated", noise_corpus(11, 407), job, ffn=12, step=12, steps=3)
    return [trial, replace(trial, job=replace(job, lr=3))]


def large_trials() -> list[Trial]:
    """Returns trials whose activations spill to PSRAM, and lie past 16-bit offsets."""
    job = Job(recipe="fast", width=8, context=256, batch=1, heads=2, steps=500, seed=3)
    trial = Trial("", noise_corpus(256, 150_000), job, ffn=5, step=20, tiny=False, replay=False)
    wide = replace(job, recipe="best", width=250, context=33, batch=8, dropout=0.1)
    late = replace(job, context=2, batch=7, steps=10**9)
    return [
        replace(trial, name="long context", replay=True),
        replace(trial, name="many tokens", job=wide, ffn=270),
        replace(trial, name="wide FFN, late", job=late, ffn=4200, step=7 * 10**8),
        replace(trial, name="start", job=replace(wide, width=170), start="fresh", steps=0),
        replace(trial, name="start", job=replace(job, width=66, heads=6), start="fresh", steps=0),
    ]


def limit_trials() -> list[Trial]:
    """Returns trials with each size at the int8 limit."""
    corpus = noise_corpus(256, 2570)
    job = Job(recipe="fast", width=4, context=2, batch=1, seed=3)
    trial = Trial("", corpus, job, ffn=5, step=100, tiny=False, replay=False)
    return [
        replace(trial, name="longest context", job=replace(job, context=256)),
        replace(trial, name="most tokens", job=replace(job, batch=MAX_INT8_TOKENS // 2)),
        replace(trial, name="widest FFN", ffn=16384),
        replace(trial, name="longest schedule", job=replace(job, steps=10**9), step=7 * 10**8),
    ]
