"""hil teach"""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import rich_click as click

from hil.cli import options
from hil.cli.job_options import job_options_of
from hil.cli.output import json_option, log, print_json, say
from hil.cli.predict import load_examples
from hil.errors import UsageError, failure_facts
from hil.project.choices import BoardChoice, BuildChoice, JobChoice

if TYPE_CHECKING:
    from hil.protocol.teaching import Receipt, Teacher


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
        help="The lesson's length (six for each new example, from 100 to 1,000). 0 only stores.",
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
    data = load_examples(settings) if "data" in settings.given else None
    if asked.heldout and not data:
        raise UsageError("--heldout stores the held-out examples of --data. Give that too.")
    steps, target = asked.steps, boards.target(seek_run=True)
    with connect(target, log, wait_s=boards.wait) as session, bar() as move:
        if data and not teaching.holds_a_job(session):
            log("the board holds no model, so it learns from scratch")
            build = builds.make(target.kind, log, settings.app)
            deployment = teaching.Deployment(learner, job, data)
            teaching.deploy(session, deployment, build, log, lambda n, of: move(n, of, "deploying"))
            steps = job.steps if steps is None else steps
        teacher = teaching.open_model(session, learner, settings.given.keys() - {"lr"}, job, log)
        teaching.require_finished(session.client, teacher)
        receipts = _change_examples(teacher, asked, forget, data, move)
        # Going back is complete by itself, but after forgetting a class the others must be learned.
        only_goes_back = (asked.revert or isinstance(forget, str)) and not (data or steps)
        nothing_is_left = forget is not None and not teacher.progress().examples
        failure, trains = None, not (steps == 0 or only_goes_back or nothing_is_left)
        if trains:
            teacher.start_lesson(Lesson(steps, lr, asked.patience, asked.max_drop))
            ended = teacher.wait(lambda now: move(now.step, now.steps, "training"))
            failure = ended.failure()
        facts, lines = teaching.facts_of(teacher), teaching.describe(teacher)
        facts |= {"weights_sha256": session.client.hash().sha256, "clock": session.identity.clock}
    dropped = teaching.count_dropped(receipts)
    if as_json:
        own = {
            "board": target.name,
            "kind": target.kind,
            "added": len(receipts),
            "dropped": dropped,
        }
        print_json(own | facts | (failure_facts(failure) if failure else {}))
    else:
        say(f"{target.name} ({target.kind} board): added {len(receipts):,} examples")
        if dropped:
            say(f"the store was full, so it dropped its oldest: {teaching.by_class(dropped)}")
        if trains and not failure:
            step, loss = facts["best_step"], facts["train_loss"]
            say(f"kept the weights of step {step:,}; the training loss ended at {loss:#.4g}")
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


def _change_examples(
    teacher: "Teacher", asked: TeachChoice, forget: int | str | None, data: Any, move: Any
) -> "list[Receipt]":
    """Checks all the examples before it changes anything."""
    signature = teacher.signature
    examples = [(row, False) for row in signature.rows(data.train)] if data else []
    examples += [(row, True) for row in signature.rows(data.heldout)] if asked.heldout else []
    if isinstance(forget, int) and forget >= signature.classes:
        raise UsageError(f"--forget {forget}: the classes are 0 to {signature.classes - 1}.")
    if asked.revert:
        teacher.forget("lessons")
    if forget is not None:
        teacher.forget(forget)
    teacher.wait(lambda now: move(now.step, now.steps, "waiting for the board's own lesson"))
    receipts = []
    for row, heldout in examples:
        receipts.append(teacher.add(row.tobytes(), heldout=heldout))
        move(len(receipts), len(examples), "adding the examples")
    return receipts
