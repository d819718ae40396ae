"""Deploys a model to be taught, finds it again on its board, and adds examples to it."""

import collections
import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.bench.guard import Needs, refuse_if_guarded, refuse_if_too_large
from hil.bench.session import Session
from hil.build.model import Build
from hil.errors import UsageError
from hil.learner import Learner
from hil.procedures.longrun.stored import holds_no_run, load_run
from hil.protocol.client import Client
from hil.protocol.dataset import Dataset, Examples, NoData
from hil.protocol.deployment import rehearsal_data, require_teachable, store_finished
from hil.protocol.example_file import TaughtExamples, path_beside
from hil.protocol.export import is_export_of
from hil.protocol.replies import StoredJob
from hil.protocol.settings import Settings
from hil.protocol.teaching import Lesson, Receipt, Teacher
from hil.results.progress import Log, Progress

_LEAST_TO_JUDGE = 20  # held-out examples


@dataclass(frozen=True)
class Deployment:
    learner: Learner
    job: Settings
    data: Dataset
    rehearse: int | None = None  # how many of the data's examples to keep; None is all that fit
    force: bool = False


def deploy(session: Session, asked: Deployment, build: Build, log: Log, progress: Progress) -> None:
    """Flashes the build and stores its model. Whatever can be refused is refused before the board's
    old job is destroyed."""
    client, learner, weights = session.client, asked.learner, asked.learner.init(asked.data)
    taught = _examples_beside(weights.path, log) if weights and weights.path else None
    # An untrained model has nothing to forget.
    rehearse = asked.rehearse if asked.rehearse or (weights and weights.trained) else 0
    with session.recording(), session.installing(build, force=asked.force) as identity:
        if not asked.force:
            refuse_if_guarded(client.status())
        require_teachable(identity)
        learner.confirm(client, identity, asked.job, asked.data)
        signature = Teacher(client).signature
        if isinstance(asked.data, Examples):
            signature.rows(asked.data.train)  # This refuses any that the model does not take.
        kept = rehearsal_data(asked.data, signature, identity, rehearse)
        if kept.blob:
            refuse_if_too_large(client, identity, Needs(asked.job, kept, stored=True, psram=False))
    store_finished(client, asked.job, kept, weights, progress=progress)
    teacher = Teacher(client)
    if asked.rehearse is None and isinstance(kept, Examples) and not _knows(teacher, kept):
        log(f"the model only guesses at {kept.name}, so it keeps none of that. Give its own --data")
        store_finished(client, asked.job, NoData(), weights, progress=progress)
    if teacher.progress().capacity == 0:
        raise UsageError(
            f"the model is stored, and can predict, but the {identity.store_bytes:,} bytes of the "
            "`store` partition leave no room to teach it. Enlarge that, or lower --rehearse.",
            cause="no-flash",
        )
    if taught:
        log(f"restoring the {len(taught.rows):,} examples that were exported with these weights")
        for row, heldout in zip(signature.rows(taught.rows), taught.heldout, strict=True):
            teacher.add(row.tobytes(), heldout=bool(heldout))
        if not taught.heldout.all():
            teacher.start_lesson(Lesson(steps=0))  # so that `--forget new` spares them
            if failure := teacher.wait().failure():
                raise failure
        client.mark_exported(revision=teacher.progress().revision)


def _knows(teacher: Teacher, data: Examples) -> bool:
    """Returns False for a classifier that is near chance, as it is on another model's data."""
    signature, rows = teacher.signature, teacher.signature.rows(data.heldout)
    if signature.classes == 1 or len(rows) < _LEAST_TO_JUDGE:
        return True
    chance = 100 / signature.classes
    accuracy = signature.accuracy(rows, teacher.predict_all(rows["x"])) or 0
    return accuracy > chance + (100 - chance) / 4


def _examples_beside(weights: Path, log: Log) -> TaughtExamples | None:
    """Goes by the hash that the export records, since int8 weights are rounded again on loading."""
    if not (path := path_beside(weights)).exists():
        return None
    taught = TaughtExamples.read(path)
    if is_export_of(weights, taught.weights_sha256):
        return taught
    log(f"{path} was exported with other weights, so its examples are not restored")
    return None


def holds_a_job(session: Session) -> bool:
    if session.answers():
        return not holds_no_run(session.client, session.client.status())
    return session.read_job() is not None


def open_model(
    session: Session, learner: Learner, given: Iterable[str], job: Settings, log: Log
) -> Teacher:
    """Loads the board's job. It must be the learner's, and have the settings that are `given`."""
    identity = session.attach()
    if identity.learner != learner.name:
        raise UsageError(
            f"the board runs {identity.learner}, not {learner.name}. Work in that project's "
            "folder, or put this one on the board with `hil deploy`."
        )
    require_teachable(identity)
    if holds_no_run(session.client, session.client.status()):
        raise UsageError(
            "the board holds no model. Put one there with `hil deploy --init FILE` or `hil train`.",
            cause="no-job",
        )
    _refuse_other_settings(load_run(session.client, learner, log), given, job)
    return Teacher(session.client)


def _refuse_other_settings(stored: StoredJob, given: Iterable[str], job: Settings) -> None:
    ours, theirs = job.settings(), stored.settings(type(job)).settings()
    for name in given:
        if name in ours and name in stored.keys and not _same(ours[name], theirs[name]):
            raise UsageError(
                f"the board's model has {name} = {theirs[name]}, and that cannot change to "
                f"{ours[name]}. Leave the option out, or deploy the model again."
            )


def _same(ours: object, theirs: object) -> bool:
    """A board prints seven digits of a float32."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=2e-6)
    return ours == theirs


def require_finished(client: Client, teacher: Teacher) -> None:
    if (status := client.status()).job != "finished":
        raise UsageError(
            f"the board's run is at step {status.step:,} of {status.steps:,}, and only a finished "
            "one can be taught. The same `hil train` command finishes it.",
            cause="no-job",
        )
    if not teacher.progress().readable:
        raise UsageError(
            "this firmware cannot read what the board was taught, which is left untouched. Flash "
            "the build that taught it, with `hil deploy --keep-job`.",
            cause="corrupt",
        )


def count_dropped(receipts: Iterable[Receipt]) -> dict[int, int]:
    """Returns how many examples of each class a full store dropped."""
    counts = collections.Counter(each.dropped_class for each in receipts if each.dropped_number)
    return dict(sorted(counts.items()))


def facts_of(teacher: Teacher) -> dict[str, Any]:
    """Returns what `--json` says of the board's teaching."""
    facts = dataclasses.asdict(teacher.progress())
    for internal in ("readable", "revision", "saved_bytes"):
        del facts[internal]
    facts["lesson"], facts["lesson_error"] = facts.pop("state"), facts.pop("error")
    return facts | {"classes": teacher.class_counts()}


def describe(teacher: Teacher) -> list[str]:
    now, counts = teacher.progress(), teacher.class_counts()
    if not now.readable:
        return ["this firmware cannot read what the board was taught, which is left untouched"]
    heldout = f", and {now.heldout_examples:,} held out" * bool(now.heldout_examples)
    lines = [f"{counted(now.examples, 'taught example')}{heldout}, in a store of {now.capacity:,}"]
    if counts and teacher.signature.classes > 1:
        lines.append(f"examples of each class: {by_class(counts)}")
    lessons = counted(now.lessons, "lesson")
    lines.append(
        f"the weights hold {lessons}" if now.lessons else "the deployed weights are in use"
    )
    if now.state == "running":
        lines.append(f"a lesson is at step {now.step:,} of {now.steps:,}")
    elif now.new_examples:
        lines.append(f"no lesson has had {now.new_examples:,} of them yet: `hil teach` gives one")
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def by_class(counts: dict[int, int]) -> str:
    return ", ".join(f"{count:,} of class {number}" for number, count in counts.items())
