"""hil listen"""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

import rich_click as click

from hil.cli.output import console, json_option, log, print_json, say
from hil.errors import BenchError, UsageError
from hil.files import locks
from hil.files.paths import state_dir
from hil.radio import messages

if TYPE_CHECKING:
    from hil.listen.board import Board
    from hil.listen.config import Config


@click.command("listen")
@click.argument("file", type=click.Path(path_type=Path), default="listen.toml")
@click.option("--test", is_flag=True, help="Send a test notice to each URL, and exit.")
@click.option("--table", is_flag=True, help="Show all the boards that have been heard, and exit.")
@click.option(
    "--order", nargs=2, metavar="BOARD ORDER",
    help="Send an order such as `normal`, or a setting such as `margin=2`, and exit.",
)  # fmt: skip
@click.option("--force", is_flag=True, help="Send `restart` without asking first.")
@click.option("--forget", metavar="BOARD", help="Stop expecting a board that is gone, and exit.")
@click.option(
    "--project", type=click.Path(exists=True, path_type=Path), default=".",
    help=f"The folder whose {messages.TABLE} describes your own messages (this one).",
)  # fmt: skip
@json_option
def command(
    file: Path,
    test: bool,
    table: bool,
    order: tuple[str, str] | None,
    force: bool,
    forget: str | None,
    project: Path,
    as_json: bool,
) -> None:
    """Follow deployed boards through The Things Stack or ChirpStack, and tell people.

    FILE (listen.toml) names the MQTT broker, and the Apprise URLs to notify. HIL_LISTEN_PASSWORD
    and HIL_LISTEN_NOTIFY may hold the secrets instead. It runs until it is stopped.
    """
    from hil.listen.config import load_config
    from hil.listen.fleet import Fleet
    from hil.listen.store import open_store

    tasks = sum(map(bool, (test, table, order, forget)))
    if tasks > 1 or (as_json and not tasks):
        raise UsageError("give one of --test, --table, --order and --forget. --json needs one.")
    config = load_config(file)
    if test:
        _answer(as_json, "each URL took the notice", notified=_send_test(config))
        return
    key = locks.file_stem(f"listen-{config.host}-{config.application}")
    with open_store(state_dir() / f"{key}.sqlite") as store:
        fleet = Fleet(config, store, project, _log_with_time)
        if table:
            _show(list(store.boards()), as_json=as_json)
        elif order:
            board = fleet.find(order[0])
            _send_order(config, board, fleet.downlink(board, order[1]), force, as_json)
        elif forget:
            store.forget(board := fleet.find(forget))
            store.commit()
            _answer(as_json, f"forgot {board.name}, until it is heard again", device=board.device)
        else:
            from hil.listen.broker import Subscription
            from hil.listen.notifier import Notifier, targets

            notifier = Notifier(targets(config), store, _log_with_time)
            with (
                locks.hold(state_dir(), key, label=config.application, wait_s=0, log=log),
                contextlib.suppress(KeyboardInterrupt),
            ):
                Subscription(config, store.client_id(), _log_with_time).follow(fleet, notifier)


def _log_with_time(message: str) -> None:
    """A log that cannot be written must not stop the alarms."""
    with contextlib.suppress(OSError):
        log(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")


def _answer(as_json: bool, sentence: str, **facts: object) -> None:
    if as_json:
        print_json(facts)
    else:
        say(sentence)


def _send_test(config: "Config") -> int:
    from hil.listen.board import Notice
    from hil.listen.notifier import targets

    notice = Notice("note", f"This is a test of hil listen, for {config.application}.")
    everyone = targets(config)
    if failed := [target.label for target in everyone if not target.send(notice)]:
        hint = "`apprise -vv -b test URL` shows why, and may show the URL's secret."
        raise BenchError(f"{', '.join(failed)} took no notice. {hint}", cause="notify")
    return len(everyone)


def _send_order(
    config: "Config", board: "Board", payload: bytes, force: bool, as_json: bool
) -> None:
    from hil.cli.order import confirm
    from hil.listen.broker import send_downlink

    if payload == bytes([messages.orders()["restart"]]) and not force:
        confirm(f"`restart` makes {board.name} learn from nothing again")
    send_downlink(config, board.device, payload)
    sentence = f"sent {payload.hex()} for {board.name}. It arrives after the board's next uplink."
    _answer(as_json, sentence, device=board.device, port=messages.PORT, hex=payload.hex())


def _show(boards: list["Board"], *, as_json: bool) -> None:
    from rich.table import Table

    from hil.listen.board import as_text, duration

    boards.sort(key=lambda board: (not board.conditions, board.name))
    if as_json:
        keys = {"device", "name", "received_s", "battery_v", "last_message"}
        rows = [b.model_dump(include=keys) | {"conditions": list(b.conditions)} for b in boards]
        print_json({"boards": rows})
        return
    table = Table(box=None, pad_edge=False)
    for title in ("name", "device", "state", "heard", "battery"):
        table.add_column(title, overflow="fold")
    for board in boards:
        table.add_row(
            board.name,
            as_text(board.device),
            ", ".join(board.conditions) or str(board.last_message.get("phase", "ok")),
            f"{duration(time.time() - board.received_s)} ago",
            "" if board.battery_v is None else f"{board.battery_v:.2f} V",
        )
    console().print(table if boards else "No board has been heard yet.")
