"""The text model's JobSpec, and the checks of its settings' limits."""

import hashlib
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hil.checks.marks import check_flash_plan
from hil.learners.text import verbs
from hil.learners.text.corpus import MAX_SYMBOLS, MAX_TOKENS, Corpus
from hil.learners.text.reference.models import Model, model_of
from hil.learners.text.settings import Job
from hil.procedures.job_fixture import answer
from hil.protocol.client import CHUNK_BYTES, Client
from hil.protocol.frames import Value
from hil.protocol.replies import Plan
from hil.protocol.settings import MAX_STEPS

_RANGES = {
    "width": (2, 4096), "ffn": (2, 16384), "context": (2, 256), "batch": (1, 1024),
    "steps": (1, MAX_STEPS), "workers": (1, 2),
}  # fmt: skip


@dataclass(frozen=True)
class TextJobSpec:
    job: Job
    corpus: Corpus
    workers: int = 2
    plain: bool = False
    timed = True
    eval_examples = 256
    displacing_verbs = ("corpus", "selftest")

    @property
    def steps(self) -> int:
        return self.job.steps

    @property
    def model(self) -> Model:
        return model_of(self.job, self.corpus.vocab)

    @property
    def settings(self) -> Mapping[str, object]:
        job, corpus = self.job, self.corpus
        return {
            "layers": job.layers, "heads": job.heads, "recipe": job.recipe,
            "sha256": corpus.sha256, "tokens": len(corpus.tokens), "vocab": corpus.vocab,
            "width": job.width, "ffn": job.ffn, "context": job.context, "batch": job.batch,
            "steps": job.steps, "seed": job.seed, "compact": int(job.compact),
            "lr_bits": struct.pack(">f", job.lr).hex(),
        }  # fmt: skip

    @property
    def data_bytes(self) -> int:
        return len(self.corpus.blob)

    @property
    def array_bytes(self) -> tuple[int, ...]:
        return self.model.array_bytes

    @property
    def fresh_weights(self) -> bytes:
        return self.model.pack(self.model.starting_weights(self.corpus.tokens))

    @property
    def heldout(self) -> int:
        return (len(self.corpus.tokens) // 10 - 1) // self.job.context

    @property
    def batch(self) -> int:
        return self.job.batch

    def configure(self, client: Client) -> None:
        client.upload(self.corpus)
        client.configure(self.job, workers=self.workers, plain=self.plain)

    def plan(self, client: Client) -> Plan:
        return client.plan(self.job)

    def check_export(self, client: Client) -> Iterator[str]:
        if verbs.symbols(client) != self.corpus.symbols:
            yield f"`symbols` does not give back the {self.corpus.vocab} symbols that were uploaded"

    def check_fresh_export(self, client: Client) -> Iterator[str]:
        """Compares samples of a fresh model with the reference, which knows every byte. A whole
        export takes minutes, so this reads across each power of two, and at the end."""
        raw = self.fresh_weights
        edges = [2**bit + side for bit in range(15, 24) for side in (-CHUNK_BYTES // 2, 0)]
        for offset in (0, *(edge for edge in edges if edge < len(raw)), (len(raw) - 1) // 4 * 4):
            if client.weights(offset)[0] != raw[offset : offset + CHUNK_BYTES]:
                yield (
                    f"the weights cannot be exported: `weights` sends the wrong bytes at offset "
                    f"{offset:,} of {len(raw):,}"
                )
        yield from self.check_export(client)


def check_ranges(client: Client, corpus: Corpus) -> Iterator[str]:
    """Checks that each size is accepted at its limits, fit or not, and rejected just past them."""
    client.upload(corpus)
    smallest = {key: least for key, (least, _) in _RANGES.items()}
    for key, limits in _RANGES.items():
        yield from _check_range(client, "configure", smallest, key, *limits)
    yield from _check_range(client, "sample", {"prompt": bytes(1)}, "length", 0, 256)
    label: dict[str, Value] = {"tokens": 1, "vocab": 2, "sha256": corpus.sha256}
    yield from _check_range(client, "corpus", label, "vocab", 2, MAX_SYMBOLS)
    yield from _check_range(client, "corpus", label, "tokens", 1, MAX_TOKENS)


def _check_range(
    client: Client, verb: str, keys: Mapping[str, Value], key: str, least: int, most: int
) -> Iterator[str]:
    for value in (least - 1, most + 1, most, least):
        code = answer(client, verb, **{**keys, key: value}) if value >= 0 else "bad-argument"
        if (code == "bad-argument") == (least <= value <= most):
            yield f"`{verb} {key}={value}` is answered {code}; its limits are {least} and {most:,}"


def check_block_edges(client: Client, corpus: Corpus) -> Iterator[str]:
    """Checks the flash plan where only the headers need one more block: with no corpus, and with
    arrays that almost fill a block. Announcing a corpus is enough to displace the loaded one."""
    client.request("corpus", tokens=1, vocab=2, sha256=corpus.sha256)
    job = Job(width=4, context=2, ffn=860)
    arrays = model_of(job, corpus.vocab).array_bytes
    yield from check_flash_plan(client.plan(job, corpus), 0, arrays)


def check_bad_uploads(client: Client, corpus: Corpus) -> Iterator[str]:
    """Checks that bad uploads are rejected. The corpus must fit in one chunk."""
    sound, outside, first = corpus.blob, bytes([corpus.vocab]), 4 * corpus.vocab
    early, late = sound[:first] + outside + sound[first + 1 :], sound[:-1] + outside
    uploads = {
        "with a wrong hash": (sound, hashlib.sha256(sound).hexdigest()[::-1]),
        "that was cut short": (sound[:-1], corpus.sha256),
        "whose first token is outside its vocabulary": (early, hashlib.sha256(early).hexdigest()),
        "with a token outside its vocabulary": (late, hashlib.sha256(late).hexdigest()),
    }
    client.upload(corpus)
    for what, (blob, sha256) in uploads.items():
        label = client.request(
            "corpus", tokens=len(corpus.tokens), vocab=corpus.vocab, sha256=sha256
        )
        if label.flag("have"):
            yield f"a corpus {what} is taken for the one that is loaded"
        if answer(client, "chunk", offset=1, data=blob[1:]) == "ok":
            yield "a chunk of the corpus is accepted out of order"
        if answer(client, "chunk", offset=0, data=sound + bytes(1)) == "ok":
            yield "a chunk is accepted that runs past the end of the corpus"
        client.request("chunk", offset=0, data=blob)
        if (code := answer(client, "commit")) != "bad-corpus":
            yield f"`commit` of a corpus {what} is answered {code}, not bad-corpus"
    client.upload(corpus)
    context = len(corpus.tokens) // 10
    if (code := answer(client, "configure", width=2, context=context)) != "bad-corpus":
        yield f"a corpus with no whole held-out window is answered {code}, not bad-corpus"
