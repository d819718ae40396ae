"""hil train"""

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import BenchError, HilError, UsageError, failure_facts
from hil.learner import Learner
from hil.project.choices import BoardChoice, BuildChoice, JobChoice, command_line
from hil.results.kinds import BoardKind

if TYPE_CHECKING:
    from hil.bench.session import Session
    from hil.checks.budgets import Budgets


@click.command("train")
@options.faulty_board_options
@options.job_options
@options.build_options
@click.option("--detach", is_flag=True, help="Start the run, and let go of the board.")
@options.checkpoint_option
@options.workers_option
@options.force_option
@json_option
def command(
    boards: BoardChoice,
    settings: JobChoice,
    builds: BuildChoice,
    detach: bool,
    checkpoint_every: int | None,
    workers: int,
    force: bool,
    as_json: bool,
) -> None:
    """The long run (1,000 steps by default). It lives in the board's flash, so the same command
    picks it up again after any interruption."""
    from hil.bench.session import connect
    from hil.cli.live import bar
    from hil.procedures.longrun.limits import packed_limits
    from hil.procedures.longrun.start import LongRun, start

    learner = settings.trainer()
    job, data = settings.job(), settings.load_data(log)
    target = boards.target(seek_run=not force)
    budgets = settings.chosen.budgets(None, target.kind, job, data)
    required = settings.chosen.required_figures(budgets)
    limits = packed_limits(budgets, required)
    run = LongRun(learner, job, data, detach, checkpoint_every, force, limits, workers)
    build = functools.cache(lambda: builds.make(target.kind, log, settings.app))
    # Picking up a real board's run must not wait for a toolchain.
    known = build() if builds.build or not target.kind.runs_real_images else None

    def resume_command(path: str) -> str | None:
        export = learner.export(session.client, session.client.job())
        if (later := export.resume_options(settings.given, Path(path))) is None:
            return None
        choices = (
            dataclasses.replace(boards, fault=None),
            dataclasses.replace(settings, given=later),
        )
        return command_line("train", *choices, builds, more=("--workers", "1") * (workers == 1))

    with connect(target, log, wait_s=boards.wait) as session:
        with bar() as move:
            start(session, run, build, log, lambda n, of: move(n, of, "uploading the data"))
        if known and known.build_id == session.identity.build:
            session.client.exchange.elf = known.elf
        result = {
            "board": target.name, "kind": session.identity.kind, "build_id": session.identity.build,
            "learner": learner.name, "corpus": run.data.name, "steps": run.job.steps,
            "params": learner.count_params(data, session.client.plan(job, data).params),
            "detached": detach,
        }  # fmt: skip
        lines: Sequence[str]
        if detach:
            lines, facts = (), _detach(session, boards)
        else:
            lines, facts = _follow_to_end(session, learner, resume_command)
        result |= facts
        failure = _judge(session, learner, budgets, required)
        try:
            if as_json:
                print_json(result | (failure_facts(failure) if failure else {}))
            else:
                _show(result, lines)
        except OSError as error:
            raise BenchError(
                f"cannot write the result: {error.strerror or error}. The run stays on the board, "
                "and the same command shows it.",
                cause="harness",
            ) from None
        if result.get("path"):
            _release(session)
    if failure:
        log(f"hil: {failure}")
        sys.exit(failure.exit_code)


def _judge(
    session: "Session", learner: Learner, budgets: "Budgets", required: Sequence[str]
) -> HilError | None:
    """Judges the run. The host's verdict on the limits comes first, since it can name the
    figure."""
    from hil.procedures.longrun.limits import judge_limits

    status, stored = session.client.status(), session.client.job()
    if status.job != "finished":
        return learner.failure(status, stored)
    verdict = judge_limits(session.client, budgets, status, stored, required)
    if verdict.not_judged:
        log(f"Limits that only `hil run` can judge: {', '.join(verdict.not_judged)}.")
    if verdict.learned and not stored.verdict_on_limits:
        return verdict.failure
    return verdict.failure or learner.failure(status, stored)


def _release(session: "Session") -> None:
    """Lets another run take the board. Call this once the result is shown and the weights saved."""
    try:
        session.client.mark_exported()
    except HilError as error:
        log(f"the board still guards the run, until `hil export`: {error}")


def _detach(session: "Session", boards: BoardChoice) -> dict[str, object]:
    log(f"the board trains whenever it has power. Watch it with: {command_line('status', boards)}")
    if not BoardKind.named(session.identity.kind).runs_real_images:
        log("a virtual board has power while a command runs on it, or `hil virtual` serves it")
    return {
        "step": session.client.status().step,
        "state_bytes": session.client.memory().state_bytes,
    }


def _follow_to_end(
    session: "Session", learner: Learner, resume_command: Callable[[str], str | None]
) -> tuple[Sequence[str], dict[str, object]]:
    """Returns the learner's own lines for the terminal, and the run's facts."""
    from hil.cli.live import bar
    from hil.procedures.longrun.follow import describe, follow
    from hil.procedures.longrun.stored import load_run, upturn_of
    from hil.protocol.error_codes import training_failure

    client = session.client
    try:
        with bar() as move:
            status = follow(session, lambda now: move(now.step, now.steps, describe(now)), log)
    except KeyboardInterrupt:
        message = "interrupted. The run is safe in the board's flash: the same command picks it up."
        raise BenchError(message, cause="interrupted") from None
    if status.state == "failed":
        if status.saved_step and not status.guarded and (path := _save(session, learner)):
            step = client.status().step if status.error == "not-finite" else status.saved_step
            which = "last checkpoint" if step == status.saved_step else "last useful checkpoint"
            log(f"the {which}, at step {step:,}, is saved as {path}")
            if status.error == "not-finite" and (again := resume_command(path)):
                log(f"to go on from there at a lower rate:\n  {again}")
        raise training_failure(status)
    if status.job != "finished":
        raise BenchError(
            f"the run was stopped at step {status.step:,}. The same command picks it up.",
            cause="stopped",
        )
    stored = load_run(client, learner, lambda _: None)
    if upturn := upturn_of(client, stored):
        log(str(upturn))
    own = learner.result(client, stored)
    return own.lines, {
        "upturn": upturn and dataclasses.asdict(upturn),
        "step": status.step, "train_loss": status.loss, "heldout_loss": status.heldout,
        "state_bytes": client.memory().state_bytes, "weights_sha256": client.hash().sha256,
        "resumed_step": status.resumed_step, "fallback": status.fallback,
        "elapsed_s": status.elapsed_us / 1e6, "clock": session.identity.clock,
        **own.facts,
        "path": _save(session, learner) if stored.mode == "attached" else None,
    }  # fmt: skip


def _save(session: "Session", learner: Learner) -> str | None:
    """Saves the weights in the state folder under their own hash, so nothing else is replaced."""
    from hil.cli.live import bar
    from hil.files.paths import state_dir
    from hil.procedures.longrun.stored import load_run, snapshot
    from hil.report.curve import write_csv

    client = session.client
    try:
        with bar() as move:
            stored = load_run(client, learner, lambda _: None)
            export = learner.export(client, stored)
            taken = snapshot(
                client, stored, export, lambda n, of: move(n, of, "saving the weights")
            )
        path = state_dir() / "weights" / f"{taken.sha256[:16]}-{stored.sha256[:8]}.safetensors"
        path.parent.mkdir(exist_ok=True)
        taken.save(path, session.identity.kind)
        write_csv(client.history(), path.with_suffix(".loss.csv"))
    except (UsageError, BenchError, OSError) as error:
        log(f"the weights were not saved on this machine, so use `hil export`: {error}")
        return None
    return str(path)


def _show(result: dict[str, Any], own_lines: Sequence[str]) -> None:
    r = result
    say(f"{r['board']} ({r['kind']} board): {r['params']:,} parameters, on {r['corpus']}")
    if r["detached"]:
        say(f"started, and at step {r['step']:,} of {r['steps']:,}")
        return
    say(f"{r['steps']:,} steps in {r['elapsed_s']:,.1f} s of its clock ({r['clock']})")
    say(f"training loss {r['train_loss']:#.4g}, held-out loss {r['heldout_loss']:#.4g}")
    say(f"state {r['state_bytes']:,} bytes, weights {r['weights_sha256']}")
    for line in (*own_lines, ""):
        say(line)
    if r["path"]:
        say(f"The weights are saved as {r['path']}")
        say("`hil export` writes them here with a plot, until another run takes the board.")
    else:
        say("The weights are only on the board: save them with `hil export`.")
