"""hil status"""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import BenchError, HilError
from hil.project.choices import BoardChoice

if TYPE_CHECKING:
    from hil.bench.session import Session
    from hil.protocol.replies import HistoryPoint, Status

_CURVE_WIDTH = 40
_HOW_TO_WAKE = (
    "If it sleeps between readings, press its BOOT button (not RESET), and ask within a minute."
)


@click.command("status")
@options.board_options
@click.option("--follow", is_flag=True, help="Keep watching until the run ends, or Ctrl-C.")
@options.project_option
@json_option
def command(boards: BoardChoice, follow: bool, project: Path | None, as_json: bool) -> None:
    """Show a board's run or endless job. A board that answers is not reset."""
    from hil.bench.session import connect
    from hil.cli import endless
    from hil.procedures.longrun.stored import holds_no_run, upturn_of
    from hil.procedures.relay import find_followed

    with _maybe_asleep(), contextlib.ExitStack() as stack:
        target = boards.target(seek_run=True)
        if not (followed := find_followed(target)):
            session = stack.enter_context(connect(target, log, wait_s=boards.wait))
            identity, client = session.attach(allow_stranded=True), session.client
        if followed or (status := client.status()).job == "endless":
            sys.exit(
                endless.show_status(
                    followed or session, target, project, keep_watching=follow, as_json=as_json
                )
            )
        stranded = session.stranded()
        no_run = not stranded and (status.job == "unknown" or holds_no_run(client, status))
        # The history comes with the checkpoint.
        if status.job in ("unfinished", "finished") and not (status.loaded or no_run):
            _load(session)
        if follow:
            _watch(session)
        status = client.status()
        if no_run and not status.working:
            status = dataclasses.replace(
                status, job="none", state="idle", loaded=False, step=0, steps=0
            )
        history = client.history() if status.loaded else []
        failure = stranded or _failure(session, status)
        upturn = upturn_of(client, client.job()) if history else None
        taught, taught_lines = _teaching(session, status)
    if as_json:
        facts = dataclasses.asdict(status)
        facts["train_loss"], facts["heldout_loss"] = facts.pop("loss"), facts.pop("heldout")
        board = {
            "board": session.name,
            "kind": identity.kind,
            "clock": identity.clock,
            "learner": identity.learner,
        }
        facts["failure"] = failure and str(failure)
        facts["upturn"] = upturn and dataclasses.asdict(upturn)
        facts |= taught
        print_json(board | facts | {"history": [dataclasses.asdict(point) for point in history]})
    else:
        _show(session, status, history)
        for line in taught_lines:
            say(line)
        if failure or upturn:
            say(str(failure or upturn))
    sys.exit(stranded.exit_code if stranded else 1 if failure else 0)


@contextlib.contextmanager
def _maybe_asleep() -> Iterator[None]:
    """Explains a silent board: a chip in deep sleep sends nothing, and its own USB port is gone."""
    try:
        yield
    except BenchError as error:
        if error.cause not in ("silent", "missing") and "no board to use" not in str(error):
            raise
        raise BenchError(f"{error} {_HOW_TO_WAKE}", cause=error.cause) from None


def _load(session: "Session") -> None:
    from hil.protocol.error_codes import RefusedError

    try:
        session.client.load_and_resume()
    except RefusedError as error:
        if error.cause != "no-checkpoint":  # the status reports that error itself
            raise


def _teaching(session: "Session", status: "Status") -> tuple[dict[str, object], list[str]]:
    """Returns the facts and the lines of a finished model that can be taught."""
    from hil.procedures import teaching
    from hil.protocol.teaching import Teacher

    if not (session.identity.outputs and status.job == "finished"):
        return {}, []
    teacher = Teacher(session.client)
    facts = teaching.facts_of(teacher)
    summary = {name: facts[name] for name in ("examples", "classes")}
    return {**summary, "teaching": facts}, teaching.describe(teacher)


def _failure(session: "Session", status: "Status") -> HilError | None:
    from hil.procedures.longrun.stored import unreadable
    from hil.project.learners import learner_on
    from hil.protocol.error_codes import training_failure

    if status.job == "damaged":
        return unreadable(status)
    if status.state == "failed" or (status.corpus_damaged and status.job == "unfinished"):
        return training_failure(status)
    if not status.readable:
        return None
    return learner_on(session.identity).failure(status, session.client.job())


def _watch(session: "Session") -> None:
    from hil.cli.live import bar
    from hil.procedures.longrun.follow import describe, follow

    with contextlib.suppress(KeyboardInterrupt), bar() as move:
        follow(session, lambda now: move(now.step, now.steps, describe(now)), log)


def _show(session: "Session", status: "Status", history: list["HistoryPoint"]) -> None:
    from hil.procedures.longrun.follow import FALLBACK, describe
    from hil.project.learners import learner_on
    from hil.protocol.error_codes import DATA_DAMAGED
    from hil.report.curve import sparkline

    board = f"{session.name} ({session.identity.kind} board)"
    if status.job == "none":
        say(f"{board} holds no run. {learner_on(session.identity).without_a_run}")
        return
    if status.job == "unknown":
        say(f"{board} holds a job that its firmware cannot run. The job is untouched.")
        return
    if status.job == "damaged":
        say(f"{board}: damaged")
        return
    word = {"training": "training", "ready": "paused"}.get(status.state, status.job)
    if status.job == "finished" and status.loaded and not history:
        say(f"{board}: a deployed model")
    else:
        say(f"{board}: {status.job if status.job != 'unfinished' else word}, {describe(status)}")
    if losses := [point.train_loss for point in history]:
        steps = f"steps {history[0].step:,} to {history[-1].step:,}"
        say(f"training loss over {steps}: from {losses[0]:#.4g} {sparkline(losses, _CURVE_WIDTH)}")
    if math.isfinite(status.heldout):
        say(f"held-out loss {status.heldout:#.4g}")
    if status.job == "unfinished":
        say(f"last checkpoint at step {status.saved_step:,}")
    if status.fallback and status.job == "finished" and status.resumed_step == status.steps:
        say("the newest weights in flash were damaged, so it holds earlier ones")
    elif status.fallback:
        say(f"{FALLBACK}, at step {status.resumed_step:,}")
    if status.job == "finished" and status.corpus_damaged:
        say(DATA_DAMAGED)
    if status.job == "finished" and status.guarded:
        say("Its weights are only on the board: save them with `hil export`.")
