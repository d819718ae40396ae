"""A very cheap job, for checks to which size does not matter.

The tests that use it come after all those that use the run's own corpus, which can take minutes to
upload to a real board."""

import pytest

from hil.learners.text.corpus import Corpus, encode
from hil.learners.text.settings import Job
from hil.suite.library.small_job import SmallJob

SMALL_JOB = Job(width=12, context=8, batch=2, steps=12)


def small_corpus(squares: int = 80) -> Corpus:
    text = " ".join(str(number**2) for number in range(squares))
    symbols = "".join(sorted(set(text)))
    return Corpus("squares", symbols, encode(text, symbols), synthetic=True)


@pytest.fixture
def small_job() -> SmallJob:
    """For the library's checks. Each of its arrays exceeds a flash block."""
    return SmallJob({"width": 36, "ffn": 150, "context": 2, "batch": 1, "lr": 0.03}, small_corpus())
