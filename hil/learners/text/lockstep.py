"""Taking a board through the lock-step check. Each function replaces the board's model."""

import hashlib
import math
from collections.abc import Iterable, Iterator

from hil.board import Board
from hil.errors import FirmwareError
from hil.learners.text import bookkeeping, int8_trials, verbs
from hil.learners.text.comparison import LOSS_TOLERANCE, Fingerprints, compare_step, nats_error
from hil.learners.text.corpus import Corpus
from hil.learners.text.init import standing_losses
from hil.learners.text.reference import data, network, update
from hil.learners.text.reference.int8.follower import Int8Follower
from hil.learners.text.reference.sampling import drawn_tokens
from hil.learners.text.reference.tensors import (
    Shape,
    Tensors,
    starting_momentum,
    starting_weights,
)
from hil.learners.text.settings import Job
from hil.learners.text.trials import Expectation, Trial, expectation, job_trials, long_trial
from hil.oracle.comparison import Findings
from hil.protocol.client import Client

_SAMPLING_DOUBT = 1e-4
_MAX_PARAMS_READ = 600  # a few replies
_REFERENCE_MAC = 6_000_000_000  # a second or two of the host's time

_OVERRUN = "a guard word was overwritten: a loop runs past the end of its buffer"
_INEXACT = (
    "after a step in int8 the weights must be the reference's bit for bit, and they are not, "
    "though no fingerprint is far off. Look at a rounding or a bound, and at the compiler's "
    "options: it must not fuse or reorder float operations (-ffp-contract=off)"
)
# Why a board may stop in a trial. The usual advice, to lower --lr, would mislead here.
_STOPS = {"not-finite": "the loss is not finite, and the reference's is", "corrupt": _OVERRUN}


def check_job(board: Board) -> Findings:
    """Checks the board's job, at its own size and on its own corpus."""
    own = Trial("the job", board.data, board.job, board.job.ffn, start="fresh")
    configure(board, own)
    seeded = own.model.starting_weights(own.corpus.tokens)
    found = Findings(problems=tuple(_check_start(board, own, seeded)))
    trials_of = int8_trials.job_trials if board.job.in_int8 else job_trials
    return found + check_trials(board, trials_of(board.job, board.data))


def check_trials(board: Board, trials: Iterable[Trial]) -> Findings:
    found = Findings()
    for expected in map(expectation, trials):
        try:
            found += _check_trial(board, expected)
        except FirmwareError as error:
            if error.cause not in _STOPS:
                raise
            state = expected.trial.state(expected.trial.step)
            found += Findings(problems=(f"{_STOPS[error.cause]}. State: {state}.",))
        if found.problems:  # after wrong tensors only, go on: another state may show them earlier
            break
    return found


def check_loss(board: Board, trial: Trial) -> Findings:
    """Checks only one step's loss, for a batch whose gradient would take the reference too long."""
    job = trial.job
    weights = starting_weights(trial.shape, job.seed, trial.start, compact=job.compact)
    windows = data.batch(trial.corpus.tokens, job.context, job.batch, job.seed, trial.step)
    expected = network.loss(weights, trial.shape, windows)
    configure(board, trial)
    (loss,) = board.train(1).losses
    if nats_error(expected, loss) <= LOSS_TOLERANCE:
        return Findings(problems=tuple(_check_guards(board, trial)))
    wrong = f"the batch's loss is {loss:.6f}; the reference has {expected:.6f}"
    return Findings(problems=(f"{wrong}. State: {trial.state(trial.step)}.",))


def check_many_steps(board: Board) -> Findings:
    """Checks a whole small run, and all that the trainer reports about it."""
    trial, client = long_trial(), board.client
    expected = reference_run(trial)
    configure(board, trial)
    first, early = board.train(5), client.status()
    losses = first.losses + board.train().losses
    heldout = board.evaluate()
    problems = (
        *bookkeeping.check_losses(expected, losses),
        *bookkeeping.check_status(early, first.losses, math.nan),
        *bookkeeping.check_pace(early, first.step_us),
        *bookkeeping.check_status(client.status(), losses, heldout),
        *bookkeeping.check_oldest_steps(client.steps(1), losses),
        *bookkeeping.check_history(client.history(), losses, heldout),
    )
    return Findings(problems=problems)


def reference_losses(job: Job, corpus: Corpus, steps: int) -> tuple[float, ...]:
    """Returns the job's first losses, or as many as are quick to compute."""
    if corpus.init:
        return standing_losses(job, corpus, corpus.init, 1)
    steps = min(steps, max(1, _REFERENCE_MAC // job.step_mac(corpus.vocab)))
    return reference_run(Trial("the job", corpus, job, job.ffn, start="fresh", steps=steps))


def reference_run(trial: Trial) -> tuple[float, ...]:
    """Returns the loss of each of the trial's steps."""
    shape, recipe = trial.shape, trial.recipe
    if trial.job.in_int8:
        exact = Int8Follower(trial.job, shape, trial.corpus.tokens, trial.start, trial.step)
        return tuple(exact.train() for _ in range(trial.steps))
    weights = starting_weights(shape, recipe.seed, trial.start, compact=recipe.compact)
    momentum = starting_momentum(shape, recipe.seed, trial.start, compact=recipe.compact)
    return tuple(
        update.train_step(weights, momentum, trial.corpus.tokens, shape, recipe, step)
        for step in range(trial.step, trial.step + trial.steps)
    )


def configure(board: Board, trial: Trial, workers: int = 2) -> None:
    board.configure(
        trial.job,
        data=trial.corpus,
        ffn=trial.ffn,
        start=trial.start,
        step=trial.step,
        plain=trial.plain,
        workers=workers,
    )


def _check_trial(board: Board, expected: Expectation) -> Findings:
    trial, weights = expected.trial, expected.weights
    configure(board, trial)
    if problems := list(_check_start(board, trial, weights)):
        return Findings(problems=tuple(problems))  # every tensor would be wrong, and mislead
    found = Findings()
    for step, predicted in enumerate(expected.predictions, trial.step):
        # Inference between two steps also reveals a stale copy of the weights, or damage to them.
        if predicted is expected.predictions[-1]:
            problems += _check_evaluation(board.client, trial, weights, step)
            problems += _check_sampling(board.client, trial, weights, step)
        (loss,) = board.train(1, probe=True).losses
        reported = _fingerprints(board.client, trial.shape)
        found += compare_step(trial.state(step), predicted, loss, reported, trial.leeway)
        weights = predicted.weights
        if found.failure:  # the next step would be wrong from its start
            return found
        if trial.job.in_int8 and not _holds(board, trial, weights):
            return found + Findings(problems=(f"{_INEXACT}. State: {trial.state(step)}.",))
    problems += _check_guards(board, trial)
    if trial.shape.params <= _MAX_PARAMS_READ:
        problems += _check_download(board, trial)
    if trial.replay:
        problems += _check_replay(board, trial)
    return found + Findings(problems=tuple(problems))


def _fingerprints(client: Client, shape: Shape) -> Fingerprints:
    found = {}
    for quantity in ("activation", "gradient", "momentum", "change"):
        names = shape.activations if quantity == "activation" else list(shape.tensors)
        if len(rows := client.probe(quantity)) != len(names):
            message = f"the board sent {len(rows)} {quantity} fingerprints, not {len(names)}"
            raise FirmwareError(message, cause="protocol")
        found[quantity] = dict(zip(names, rows, strict=True))
    return found


def _holds(board: Board, trial: Trial, weights: Tensors) -> bool:
    return board.weights_sha256() == hashlib.sha256(trial.model.pack(weights)).hexdigest()


def _check_start(board: Board, trial: Trial, weights: Tensors) -> Iterator[str]:
    if not _holds(board, trial, weights):
        yield (
            "the starting weights do not have the reference's hash. Look at the generator, the "
            f"seeding and the order in which weights are read. State: {trial.state(trial.step)}."
        )


def _check_evaluation(client: Client, trial: Trial, weights: Tensors, step: int) -> Iterator[str]:
    for at_most in (3, 128) if trial.tiny else (2,):
        windows = data.held_out(trial.corpus.tokens, trial.job.context, at_most)
        expected, reported = trial.model.loss(weights, windows), client.evaluate(at_most)
        error = nats_error(expected, reported.loss)
        if reported.windows != len(windows) or not error <= trial.leeway * LOSS_TOLERANCE:
            yield (
                f"the held-out loss is {reported.loss:.6f} over {reported.windows} windows; the "
                f"reference has {expected:.6f} over {len(windows)}. Look at the split, the choice "
                f"of windows and their mean. State: {trial.state(step)}."
            )


def _check_sampling(client: Client, trial: Trial, weights: Tensors, step: int) -> Iterator[str]:
    """Judges each token given the board's own earlier ones, so one close call affects no other."""
    seed, samples = trial.job.seed ^ 1, []
    for text, length, temperature, first in _sampling_requests(trial):
        sampled = verbs.sample(client, trial.corpus.vocab, text, length, temperature, seed, first)
        samples += [(text + sampled[:i], t, temperature, first + i) for i, t in enumerate(sampled)]
    each = trial.model.next_logits_of_each(weights, [seen for seen, *_ in samples])
    for (seen, token, temperature, position), logits in zip(samples, each, strict=True):
        allowed = drawn_tokens(logits, temperature, seed, position, _SAMPLING_DOUBT)
        if token not in allowed:
            yield (
                f"sampling at temperature {temperature} after {len(seen)} tokens drew token "
                f"{token}; the reference draws {min(allowed)}. Look at the window, the "
                f"temperature and the draw. State: {trial.state(step)}."
            )
            return


def _sampling_requests(trial: Trial) -> Iterator[tuple[bytes, int, float, int]]:
    """Yields each request's prompt, length, temperature and first position."""
    context, text, length = trial.job.context, trial.corpus.tokens[:256], 8 if trial.tiny else 1
    yield text[:1], length, 0.6, 0
    yield text[: context + 2], length, 0.0, 0
    if trial.tiny:
        yield text[: context - 1], length, 1.7, 70_000
        yield text, length, 1.0, 5
    if trial.tiny and trial.start == "fresh":
        # Fresh tied embeddings favour the last token, so each token gets to be the likeliest.
        yield from ((bytes([token]), 1, 0.0, 0) for token in range(trial.corpus.vocab))


def _check_guards(board: Board, trial: Trial) -> Iterator[str]:
    """Checks the guard words now, since they are freed with their model."""
    if not board.memory().intact:
        yield f"{_OVERRUN}. State: {trial.state(trial.step)}."


def _check_download(board: Board, trial: Trial) -> Iterator[str]:
    """Checks the weights that `hil export` would save."""
    raw, size = b"", trial.model.array_bytes[0]
    while len(raw) < size and (piece := board.client.weights(len(raw))[0]):
        raw += piece
    if hashlib.sha256(raw).hexdigest() != board.weights_sha256():
        yield f"the bytes of `weights` have another hash. State: {trial.state(trial.step)}."
    if verbs.symbols(board.client) != trial.corpus.symbols:
        yield f"`symbols` does not give back the {trial.corpus.vocab} symbols that were uploaded"


def _check_replay(board: Board, trial: Trial) -> Iterator[str]:
    """Checks that plain training on one worker gives the weights that were just compared."""
    probed = board.weights_sha256()
    configure(board, trial, workers=1)
    board.train(trial.steps)
    if board.weights_sha256() != probed:
        yield (
            "one worker, with no probe, evaluation or sample, ended with other weights than two "
            "workers with them. Look for a race, or for state that those three disturb. "
            f"State: {trial.state(trial.step)}."
        )
