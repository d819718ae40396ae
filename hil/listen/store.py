"""The listener's state, in SQLite. A board's change and its notices are committed together."""

import contextlib
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hil.errors import BenchError, UsageError
from hil.listen.board import Board, Notice

VERSION = 1
MOST_NOTICES = 10_000
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS boards (device TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS notices (id INTEGER PRIMARY KEY AUTOINCREMENT, kind, text);
    CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value);
    PRAGMA user_version = {VERSION};
"""


@contextlib.contextmanager
def open_store(path: Path) -> Iterator["Store"]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise UsageError(f"a later release wrote {path}. Upgrade esp-train-hil to use it.")
            if version < VERSION:
                database.executescript(_SCHEMA)
            yield Store(database)
    except sqlite3.Error as error:
        hint = "Check the disk. If the file is damaged, move it away to start afresh."
        raise BenchError(f"cannot use {path}: {error}. {hint}", cause="state") from error


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def commit(self) -> None:
        self._database.commit()

    def get(self, key: str, default: Any) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return row[0] if row else default

    def put(self, key: str, value: float | str) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", (key, value))

    def client_id(self) -> str:
        """Returns the name under which the broker keeps this listener's uplinks while it is off."""
        name: str = self.get("client_id", "hil" + uuid.uuid4().hex[:20])
        self.put("client_id", name)
        self.commit()
        return name

    def boards(self) -> Iterator[Board]:
        rows = self._database.execute("SELECT json FROM boards ORDER BY device").fetchall()
        return (Board.model_validate_json(text) for (text,) in rows)

    def board(self, device: str) -> Board | None:
        query = "SELECT json FROM boards WHERE device = ?"
        row = self._database.execute(query, (device,)).fetchone()
        return Board.model_validate_json(row[0]) if row else None

    def save(self, board: Board) -> None:
        row = (board.device, board.model_dump_json())
        self._database.execute("REPLACE INTO boards VALUES (?, ?)", row)

    def forget(self, board: Board) -> None:
        self._database.execute("DELETE FROM boards WHERE device = ?", (board.device,))

    def queue(self, notice: Notice) -> bool:
        """Adds a notice. Returns False if that pushed out the oldest one."""
        query = "INSERT INTO notices (kind, text) VALUES (?, ?)"
        newest = self._database.execute(query, (notice.kind, notice.text)).lastrowid or 0
        return self.drop_notices(newest - MOST_NOTICES) == 0

    def notice_after(self, number: int) -> tuple[int, Notice] | None:
        query = "SELECT id, kind, text FROM notices WHERE id > ? ORDER BY id LIMIT 1"
        row = self._database.execute(query, (number,)).fetchone()
        return (row[0], Notice(row[1], row[2])) if row else None

    def drop_notices(self, last: int) -> int:
        return self._database.execute("DELETE FROM notices WHERE id <= ?", (last,)).rowcount
