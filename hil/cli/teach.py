"""hil teach"""

import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import rich_click as click

from hil.cli import options
from hil.cli.job_options import job_options_of
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UsageError, failure_facts
from hil.project.choices import BoardChoice, BuildChoice, JobChoice

if TYPE_CHECKING:
    from hil.protocol.signature import Rows
    from hil.protocol.teaching import Receipt, Teacher

_CHECKED_EXAMPLES = 50  # of those just added, which the model is tried on after its lesson
_LEARNED_PERCENT = 80


@dataclass(frozen=True)
class TeachChoice:
    steps: int | None = None
    heldout: bool = False
    patience: int | None = None
    max_drop: float | None = None
    forget: str | None = None
    revert: bool = False


_teach_options = options.group(
    "asked",
    TeachChoice,
    click.option(
        "--steps", type=click.IntRange(0, 10**9), metavar="N",
        help="The lesson's length (by default 100 to 1,000, by what is new). 0 only stores.",
    ),
    click.option(
        "--heldout", is_flag=True,
        help="Store the held-out examples too, and keep the weights that score best on them.",
    ),
    click.option(
        "--patience", type=click.IntRange(1, 10), metavar="N",
        help="Stop after N of the lesson's ten evaluations in a row bring no gain.",
    ),
    click.option(
        "--max-drop", type=click.FloatRange(0, 1e9, min_open=True), metavar="POINTS",
        help="The most that the job's held-out score may fall (3, or 6 with new classes).",
    ),
    click.option(
        "--forget", metavar="CLASS|new|all",
        help="First drop a class, the examples since the last lesson that was kept, or everything.",
    ),
    click.option("--revert", is_flag=True, help="First go back to the deployed model."),
)  # fmt: skip


@click.command("teach")
@options.board_options
@_teach_options
@job_options_of(None, without=("init",))
@options.build_options
@json_option
def command(
    boards: BoardChoice, asked: TeachChoice, settings: JobChoice, builds: BuildChoice, as_json: bool
) -> None:
    """Add the training examples of --data to those on the board, and train on.

    The board needs a finished model, from `hil deploy` or `hil train`. A board with no job is first
    given an untrained one.
    """
    from hil.bench.session import connect
    from hil.cli.live import bar
    from hil.procedures import teaching
    from hil.protocol.teaching import Lesson

    learner, job, forget = settings.trainer(), settings.job(), _what_to_forget(asked.forget)
    lr = settings.given.get("lr")
    if lr == 0:
        raise UsageError("a learning rate of 0 teaches nothing. To only store, give --steps 0.")
    data = settings.load_examples(log) if "data" in settings.given else None
    if asked.heldout and not (data and len(data.heldout)):
        raise UsageError("--heldout stores the held-out examples of --data. Give some.")
    if data and not asked.heldout:
        data.require(heldout=False)
    steps, target = asked.steps, boards.target(seek_run=True)
    with connect(target, log, wait_s=boards.wait) as session, bar() as move:
        if data and not teaching.holds_a_job(session):
            log("the board holds no model, so it learns from scratch")
            deployment = teaching.Deployment(learner, job, settings.load_data(needs_heldout=False))
            build = builds.make(target.kind, log, settings.app)
            teaching.deploy(session, deployment, build, log, lambda n, of: move(n, of, "deploying"))
            steps = job.steps if steps is None else steps
        teacher = teaching.open_model(session, learner, settings.given.keys() - {"lr"}, job, log)
        teaching.require_finished(session.client, teacher)
        # All the examples are checked before anything changes.
        train = teacher.checked(data.train if data else ())
        heldout = teacher.checked(data.heldout if data and asked.heldout else ())
        forgotten = _go_back(teacher, asked.revert, forget)
        receipts = _add(teacher, train, heldout, move)
        # Going back is complete by itself, but after forgetting a class the others must be learned.
        only_goes_back = (asked.revert or isinstance(forget, str)) and not (data or steps)
        nothing_is_left = forget is not None and not teacher.progress().examples
        failure, trains = None, not (steps == 0 or only_goes_back or nothing_is_left)
        if trains:
            teacher.start_lesson(Lesson(steps, lr, asked.patience, asked.max_drop))
            ended = teacher.wait(lambda now: move(now.step, now.steps, "training"))
            failure = ended.failure()
        learned = _accuracy(teacher, train) if trains and not failure else None
        facts, lines = teaching.facts_of(teacher), teaching.describe(teacher)
        facts |= {"weights_sha256": session.client.hash().sha256, "clock": session.identity.clock}
    dropped = teaching.count_dropped(receipts)
    if as_json:
        own = {
            "board": target.name,
            "kind": target.kind,
            "added": len(receipts),
            "added_accuracy": learned,
            "forgotten": forgotten,
            "dropped": dropped,
        }
        print_json(own | facts | (failure_facts(failure) if failure else {}))
    else:
        done = ["went back to the deployed model"] * asked.revert
        done += [f"forgot {teaching.counted(forgotten, 'example')}"] * (forget is not None)
        done += [f"added {teaching.counted(len(receipts), 'example')}"] * bool(data)
        if data and len(data.heldout) and not asked.heldout:
            done.append(f"left out the {len(data.heldout):,} held out")
        say(f"{target.name} ({target.kind} board): {', '.join(done) or 'no new examples'}")
        if dropped:
            say(f"the store was full, so it dropped its oldest: {teaching.by_class(dropped)}")
        if trains and not failure:
            step, loss = facts["best_step"], facts["train_loss"]
            say(f"kept the weights of step {step:,}; the training loss ended at {loss:#.4g}")
        if learned is not None:
            advice = ". Check their labels, or give a longer lesson with `hil teach --steps N`"
            advice *= learned < _LEARNED_PERCENT
            say(f"its accuracy on the added examples is {learned:.0f}%{advice}")
        say("\n".join(lines))
    if failure:
        log(f"hil: {failure}")
        sys.exit(failure.exit_code)


def _what_to_forget(word: str | None) -> int | str | None:
    if word in (None, "new", "all"):
        return word
    if not (word and word.isascii() and word.isdigit() and len(word) < 10):
        raise UsageError(f"--forget {word}: give a class's number, new or all.")
    return int(word)


def _go_back(teacher: "Teacher", revert: bool, forget: int | str | None) -> int:
    """Returns how many examples were forgotten."""
    classes, before = teacher.signature.classes, teacher.progress()
    if isinstance(forget, int) and forget >= classes:
        raise UsageError(f"--forget {forget}: the classes are 0 to {classes - 1}.")
    if revert:
        teacher.forget("lessons")
    if forget is None:
        return 0
    teacher.forget(forget)
    return before.examples + before.heldout_examples - len(teacher.stored())


def _add(teacher: "Teacher", train: "Rows", heldout: "Rows", move: Any) -> "list[Receipt]":
    teacher.wait(lambda now: move(now.step, now.steps, "waiting for the board's own lesson"))
    receipts: list[Receipt] = []
    for row in (*train, *heldout):
        receipts.append(teacher.add(row.tobytes(), heldout=len(receipts) >= len(train)))
        move(len(receipts), len(train) + len(heldout), "adding the examples")
    return receipts


def _accuracy(teacher: "Teacher", added: "Rows") -> float | None:
    """A lesson can be kept, since it forgot nothing, and yet be too short to learn its examples."""
    if not len(added) or teacher.signature.label == "real":
        return None
    rows = added[:: math.ceil(len(added) / _CHECKED_EXAMPLES)]
    return teacher.signature.accuracy(rows, teacher.predict_all(rows["x"]))
