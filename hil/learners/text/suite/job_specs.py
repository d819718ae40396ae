"""The text jobs of the lifecycle tests. Each is the smallest that serves its purpose."""

from dataclasses import replace

from hil.learners.text.job_spec import TextJobSpec
from hil.learners.text.settings import Job
from hil.learners.text.suite.small import SMALL_JOB, small_corpus
from hil.learners.text.trials import large_corpus, noise_corpus
from hil.protocol.settings import MAX_STEPS


def large(seed: int, steps: int, context: int = 8, batch: int = 2) -> TextJobSpec:
    """Returns a job whose corpus and checkpoint arrays each exceed a 64 KiB flash block."""
    job = Job(width=28, ffn=113, context=context, batch=batch, steps=steps, lr=0.03, seed=seed)
    return TextJobSpec(job, large_corpus())


def small(seed: int, steps: int) -> TextJobSpec:
    return TextJobSpec(replace(SMALL_JOB, steps=steps, lr=0.01, seed=seed), small_corpus())


def roomy(seed: int) -> TextJobSpec:
    """Returns a job whose corpus and use of each heap far exceed an allocator's overhead."""
    return TextJobSpec(Job(width=16, context=8, batch=1, seed=seed), noise_corpus(11, 2570))


def odd(seed: int, steps: int) -> TextJobSpec:
    """Returns a job with no default flag in its manifest, whose arrays end in half a word."""
    job = Job(width=5, ffn=8, context=3, batch=3, steps=steps, lr=0.02, seed=seed, compact=True)
    return TextJobSpec(job, small_corpus(), workers=1, plain=True)


def deep(seed: int, steps: int) -> TextJobSpec:
    """Returns the `odd` job with several layers and heads, dropout and weight decay."""
    spec = odd(seed, steps)
    job = replace(spec.job, layers=2, heads=5, dropout=0.2, weight_decay=0.1)
    return replace(spec, job=job)


def in_int8(seed: int, steps: int, recipe: str) -> TextJobSpec:
    """Returns an int8 job whose weights end in half a word, and whose rows fill no vector."""
    job = Job(recipe=recipe, width=5, ffn=8, context=3, batch=3, steps=steps, seed=seed, layers=1)
    return TextJobSpec(job, small_corpus())


def least(seed: int) -> TextJobSpec:
    job = Job(width=2, ffn=2, context=2, batch=1, steps=MAX_STEPS, lr=0.001, seed=seed)
    return TextJobSpec(job, noise_corpus(2, 60), workers=1)


def diverging() -> TextJobSpec:
    """Returns a job whose learning rate makes the second step's matmuls overflow."""
    return TextJobSpec(Job(width=4, context=2, batch=1, steps=9, lr=1e30), noise_corpus(11, 407))


def at_the_limits() -> list[TextJobSpec]:
    """Returns jobs that put each size at its largest, or past 255 if the largest cannot fit."""
    seed = 2**32 - 1
    wide = Job(width=260, ffn=260, context=256, batch=1024, steps=MAX_STEPS, seed=seed)
    narrow = Job(width=2, ffn=16384, context=2, batch=1, steps=1, seed=seed)
    narrow = replace(narrow, heads=2, dropout=0.9, weight_decay=1000.0, recipe="best")
    return [TextJobSpec(job, noise_corpus(256, 2570)) for job in (wide, narrow)]
