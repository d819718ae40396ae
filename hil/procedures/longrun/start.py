"""Starts or resumes a long run, without losing a job that the board already holds."""

from collections.abc import Callable
from dataclasses import dataclass

from hil.bench.flash_job import FlashJob
from hil.bench.guard import Needs, refuse_if_guarded
from hil.bench.session import Session
from hil.build.model import Build
from hil.checks.eta import eval_every
from hil.learner import Learner
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset
from hil.protocol.error_codes import RefusedError
from hil.protocol.init_file import InitFile
from hil.protocol.replies import Status, StoredJob
from hil.protocol.settings import Settings
from hil.protocol.state import write_init
from hil.results.progress import Log, Progress


@dataclass(frozen=True)
class LongRun:
    learner: Learner
    job: Settings
    data: Dataset
    detach: bool = False
    checkpoint_every: int | None = None
    force: bool = False
    limits: bytes = b""  # the packed limits on its own measurements, which the board judges
    workers: int = 2  # With 2, a stored job is picked up with however many it has.

    def may_be(self, stored: FlashJob) -> bool:
        """Returns whether a job in flash may be this run, judging without the learner's
        firmware."""
        ours = (self.data.sha256, self.job.seed, self.job.steps)
        return stored.guarded and (stored.dataset_sha256, stored.seed, stored.steps) == ours

    def is_stored_as(self, stored: StoredJob, client: Client) -> bool:
        return (
            stored.mode != "trial"
            and (self.workers == 2 or stored.keys.get("workers") == "1")
            and stored.sha256 == self.data.sha256
            and self.job.matches(stored.settings(type(self.job)))
            and self.learner.has_model_of(stored, self.data)
            and self._began_with_the_same_weights(stored, client)
        )

    def _began_with_the_same_weights(self, stored: StoredJob, client: Client) -> bool:
        init = self.learner.init(self.data)
        if not (init and stored.init_hash):
            return not (init or stored.init_hash)
        try:
            if isinstance(init, InitFile):
                client.load()  # The board lists its tensors only once it has a model.
            return init.laid_out(client).stored_hash == stored.init_hash
        except RefusedError as error:
            return error.cause == "no-checkpoint"  # Nothing is left of that job to protect.


def start(
    session: Session, run: LongRun, build: Callable[[], Build], log: Log, uploading: Progress
) -> None:
    """Resumes the job if the board holds it, which needs no reset, or else starts it afresh.

    Users are told to repeat their command, which may include --force. So even --force keeps this
    same job while it is unfinished or its result is unseen, unless the build has changed."""
    client = session.client
    client.workers = run.workers
    if session.answers():
        status = _status_unless_lost(client, run, log)
        ours = _ours(client, run, status)
        if ours and status.job != "failed" and not (run.force and _new_build(session, build())):
            _resume(client, run, log, uploading)
            return
        if not (ours or run.force or status.job == "unknown"):
            refuse_if_guarded(status)
    # The job may be here after all, behind firmware that crashes or does not answer.
    needs = Needs(run.job, run.data, stored=True, psram=run.learner.needs_psram)
    keep = False if run.force else run.may_be
    with (
        session.recording(),
        session.installing(build(), force=run.force, keep_run=keep, needs=needs),
    ):
        if run.force or not _ours(client, run, client.status()):
            if not run.force:
                refuse_if_guarded(client.status())
            run.learner.confirm(client, session.identity, run.job, run.data)
    if _ours(client, run, _status_unless_lost(client, run, log)):
        _resume(client, run, log, uploading)
        return
    client.upload(run.data, uploading)
    _store(client, run, uploading)
    client.train()


def _status_unless_lost(client: Client, run: LongRun, log: Log) -> Status:
    """Returns the status, after discarding this same job if it has no valid checkpoint."""
    status = client.status()
    if run.learner.init(run.data) and _ours(client, run, status) and status.error != "crash-loop":
        try:
            client.load()
        except RefusedError as error:
            if error.cause == "no-checkpoint":
                log("every checkpoint of this run is damaged, so it starts again from --init")
                client.discard()
        return client.status()
    return status


def _new_build(session: Session, build: Build) -> bool:
    return session.identity.build != build.build_id


def _store(client: Client, run: LongRun, uploading: Progress) -> None:
    spec = run.learner.job_spec(client, run.job, run.data)
    client.configure(run.job)
    if init := run.learner.init(run.data):
        write_init(client, init, uploading)
    client.evaluate(spec.eval_examples)  # the loss that the run must not end above
    client.store(
        "detached" if run.detach else "attached",
        checkpoint_every=run.checkpoint_every or 0,
        eval_every=eval_every(spec, run.job.steps),
        eval_windows=spec.eval_examples,
    )
    if run.limits:
        try:
            client.request("limits", data=run.limits)
        except RefusedError as error:
            if error.cause != "unknown-command":  # an older library leaves them to the host
                raise


def _ours(client: Client, run: LongRun, status: Status) -> bool:
    """Returns whether the board holds this same job, with steps left or a result to show."""
    if not status.readable or status.job == "endless" or status.error == "not-finite":
        return False
    stored = client.job()
    return not stored.exported and run.is_stored_as(stored, client)


def _resume(client: Client, run: LongRun, log: Log, uploading: Progress) -> None:
    stored = client.job()
    if run.checkpoint_every not in (None, stored.checkpoint_every):
        log("the run keeps the checkpoint interval that it was started with")
    status = client.load_and_resume()
    if status.corpus_damaged:
        log("the dataset in the board's flash is damaged: restoring it")
        client.upload(run.data, uploading)
        status = client.load_and_resume()
    if status.job == "finished":
        log("this run has already finished on the board")
        return
    if status.state == "ready":
        client.train()
    log(f"resuming the board's run at step {status.step:,} of {status.steps:,}")
