"""A job that costs next to nothing, for checks to which size does not matter."""

from hil.corpus import Corpus, encode
from hil.job import Job

SMALL_JOB = Job(width=12, context=8, batch=2, steps=12)


def small_corpus() -> Corpus:
    text = " ".join(str(number**2) for number in range(80))
    symbols = "".join(sorted(set(text)))
    return Corpus("squares", symbols, encode(text, symbols), synthetic=True)
