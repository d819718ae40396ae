"""Turns uplinks, and the passing of time, into notices that wait in the store."""

from collections.abc import Callable, Iterable
from pathlib import Path

from hil.errors import UsageError
from hil.listen.board import Board, Notice, as_text, duration
from hil.listen.config import Config
from hil.listen.networks import NETWORKS
from hil.listen.store import MOST_NOTICES, Store
from hil.radio import messages
from hil.radio.table import load_table

_OUTAGE_NOTICE_S = 900


class Fleet:
    def __init__(
        self, config: Config, store: Store, project: Path, log: Callable[[str], None]
    ) -> None:
        self._config, self._store, self._project, self._log = config, store, project, log
        messages.layouts(project)  # refuses a project's table that uses a built-in type
        self._tables = {path: load_table(path) for path in messages.table_paths(project)}
        self._paths = {
            name: path for path, table in self._tables.items() for name in table.messages
        }
        self._settings = [name for table in self._tables.values() for name in table.settings]
        self._names = {device.lower(): name for device, name in config.names.items()}
        self._listened_s: float = store.get("listened_s", 0)
        self._outage_s = 0.0

    def receive(self, body: bytes, now_s: float) -> None:
        """Takes an MQTT message. Raises ValueError, and changes nothing, if it is malformed."""
        uplink = NETWORKS[self._config.network].parse(body)
        if not uplink.payload:
            return  # the modem's own traffic, such as a request for the time
        if uplink.port != messages.PORT:
            raise ValueError(
                f"it came on port {uplink.port}, and a board's come on {messages.PORT}"
            )
        try:
            facts = messages.decode(uplink.payload, self._project)
        except UsageError as error:
            raise ValueError(str(error).rstrip(".")) from None
        time_s = min(uplink.received.timestamp(), now_s) if uplink.received else now_s
        board = self._store.board(uplink.device) or Board(device=uplink.device)
        name = self._names.get(uplink.device.lower()) or uplink.name.strip() or uplink.device
        board.name = as_text(name)
        self._tell(board.end_silence(self._listened_s))
        if facts["type"] == "hil-setting":
            self._tell(board.hear_setting(uplink.payload, facts, self._settings, time_s))
        else:
            table = self._tables[self._paths[facts["type"]]]
            self._tell(board.hear(uplink.payload, facts, table, time_s))
            self._tell(board.check_battery(self._config.low_battery_v))
        self._store.save(board)
        self._store.commit()

    def pass_time(self, seconds: float, *, connected: bool) -> None:
        """Looks for silent boards. Time in which nothing could be heard counts against none."""
        self._watch_connection(seconds, connected=connected)
        if connected:
            self._listened_s += seconds
            self._store.put("listened_s", self._listened_s)
            limit_s = 3600 * (self._config.silent_after_h or 0)
            for board in self._store.boards():
                if notices := list(board.check_silence(self._listened_s, limit_s)):
                    self._tell(notices)
                    self._store.save(board)
        self._store.commit()

    def find(self, name: str) -> Board:
        """Returns the board that has this device ID or, failing that, this name."""
        found = [board for board in self._store.boards() if board.name == as_text(name)]
        if board := self._store.board(name) or self._store.board(name.lower()):
            return board
        if len(found) == 1:
            return found[0]
        problem = "several boards are called" if found else "no board has been heard that is called"
        raise UsageError(f"{problem} {name:.100}. Give a device of `hil listen --table`.")

    def downlink(self, board: Board, order: str) -> bytes:
        """Returns the payload of an order, which must be one that this board's learner takes."""
        if board.learner_message not in self._paths:
            raise UsageError(f"the learner of {board.name} is not known. Give its --project.")
        return messages.downlink(order, [self._paths[board.learner_message]])

    def _watch_connection(self, seconds: float, *, connected: bool) -> None:
        self._outage_s = 0 if connected else self._outage_s + seconds
        host, was_told = self._config.host, self._store.get("outage_told", False)
        if connected and was_told:
            self._tell([Notice("good news", f"hil listen is connected to {host} again.")])
            self._store.put("outage_told", False)
        if self._outage_s >= _OUTAGE_NOTICE_S and not was_told:
            text = (
                f"hil listen has had no connection to {host} for {duration(self._outage_s)}, so no "
                "alarm can reach you. Check the server, and the log of hil listen."
            )
            self._tell([Notice("warning", text)])
            self._store.put("outage_told", True)

    def _tell(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._log(f"{notice.kind}: {notice.text}")
            if not self._store.queue(notice):
                self._log(f"{MOST_NOTICES:,} notices wait to be sent, so the oldest was dropped")
