"""hil order"""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli import options
from hil.cli.output import json_option, log, print_json, say
from hil.errors import UnavailableError, UsageError
from hil.project.choices import BoardChoice
from hil.radio.messages import PORT, downlink, table_paths

if TYPE_CHECKING:
    from hil.cli.endless import Board

_KEPT_ON_THE_BOARD = (
    "A restart by radio saves no copy on this computer. The board keeps its last checkpoint, "
    "which `hil export --before-restart` reads."
)


@click.command("order")
@click.argument("order")
@options.board_options
@click.option(
    "--downlink", "by_radio", is_flag=True,
    help="By radio: print the payload to schedule. With a virtual --bench, also schedule it.",
)  # fmt: skip
@click.option("--force", is_flag=True, help="Restart without asking first.")
@options.project_option
@json_option
def command(
    order: str,
    boards: BoardChoice,
    by_radio: bool,
    force: bool,
    project: Path | None,
    as_json: bool,
) -> None:
    """Give a deployed board an order: normal, watch, restart, or one of your learner's own.

    `normal` means "this is normal too", and `watch` means "stop learning, and watch". `restart`
    makes it learn from nothing again; it asks first, and saves a copy of the job. With --downlink,
    the order may also change a setting, as in `margin=2`.
    """
    from hil.procedures import endless, relay

    if by_radio:
        _schedule(order, boards, project, force=force, as_json=as_json)
        return
    if "=" in order:
        raise UsageError("add --downlink, or change a setting with `hil deploy --keep-job`.")
    with relay.attached(boards.target(seek_run=True), log, boards.wait) as board:
        endless.require_endless(board.client)
        copy = _prepare_restart(board, force=force) if order == "restart" else None
        endless.give_order(board.client, order)
        phase = endless.read_live(board.client).phase
    if as_json:
        saved = {"saved_copy": str(copy)} if copy else {}
        print_json({"board": board.name, "order": order, "phase": phase, **saved})
    else:
        say(f"{board.name}: done and saved; it is now {phase}")


def _prepare_restart(board: "Board", *, force: bool) -> Path:
    """Asks whether to go on, saves the job on this computer, and returns the file."""
    from hil.bench.job_copy import unused_path
    from hil.cli.endless import duration
    from hil.procedures.endless import read_live
    from hil.procedures.endless_export import write_export
    from hil.project.learners import built_in_names

    live, learner = read_live(board.client), board.identity.learner
    age = duration(live.time_s - (live.restarted_s or live.deployed_s))
    if not force:
        confirm(f"`restart` erases all that {board.name} has learned in {age}")
    path = unused_path(board.name, ".safetensors")
    write_export(board.client, board.identity, path)
    named = [learner] if learner in built_in_names() else []
    restore = shlex.join(["hil", "deploy", *named, "--init", str(path), "--force"])
    log(f"saved the board's job as {path}. `{restore}` puts it back.")
    return path


def confirm(consequence: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UnavailableError(f"{consequence}. Add --force to do that.", cause="guarded")
    log(f"{consequence}. Go on? [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UnavailableError("the board has kept what it has learned.", cause="guarded")


def _schedule(
    order: str, boards: BoardChoice, project: Path | None, *, force: bool, as_json: bool
) -> None:
    from hil.bench.virtual_target import VirtualTarget
    from hil.virtual.world import queue_downlink

    payload, scheduled = downlink(order, table_paths(project or Path())), False
    if order == "restart":
        log(_KEPT_ON_THE_BOARD)
    if boards.bench and isinstance(target := boards.target(), VirtualTarget):
        if order == "restart" and not force:
            confirm(f"`restart` makes {target.name} learn from nothing again")
        queue_downlink(target.flash, payload)
        scheduled = True
    if as_json:
        print_json({"port": PORT, "hex": payload.hex(), "scheduled": scheduled})
    else:
        what = "scheduled" if scheduled else "schedule on your network server"
        say(f"{what}: {payload.hex()} on port {PORT}. It arrives after the board's next uplink.")
