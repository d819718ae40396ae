"""The history's SQLite file: series of values from the main branch, and accepted changes."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from hil.errors import BenchError
from hil.files.paths import state_dir
from hil.results.model import TEXT, BoardResult, Project, Results, TrendPoint

SCHEMA_VERSION = 1
LOCK_WAIT_S = 5.0

_APPLICATION_ID = 0x48494C48  # "HILH"
_SCHEMA = (
    """CREATE TABLE series (
        id INTEGER PRIMARY KEY,
        board TEXT NOT NULL, kind TEXT NOT NULL, clock TEXT NOT NULL,
        command TEXT NOT NULL, job TEXT NOT NULL,
        UNIQUE (board, kind, clock, command, job))""",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        series INTEGER NOT NULL REFERENCES series,
        started TEXT NOT NULL, commit_id TEXT NOT NULL,
        UNIQUE (series, started))""",
    """CREATE TABLE samples (
        series INTEGER NOT NULL REFERENCES series, name TEXT NOT NULL,
        run INTEGER NOT NULL REFERENCES runs, value REAL NOT NULL,
        PRIMARY KEY (series, name, run)) WITHOUT ROWID""",
    # A baseline is made of the samples from `first_run` on. `accepted` is a worse value that
    # `hil baseline` allowed, until the main branch reaches it.
    """CREATE TABLE baselines (
        series INTEGER NOT NULL REFERENCES series, name TEXT NOT NULL,
        first_run INTEGER NOT NULL DEFAULT 0, accepted REAL,
        PRIMARY KEY (series, name)) WITHOUT ROWID""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
# These tables are made where they are missing, since older files of this version lack them.
_ADDED_TABLES = (
    # A series with no row here belongs to no project yet.
    """CREATE TABLE IF NOT EXISTS owners (
        series INTEGER PRIMARY KEY REFERENCES series, origin TEXT, root TEXT)""",
    # The value in hil-baseline.toml with which the main branch last had a run.
    """CREATE TABLE IF NOT EXISTS reached (
        series INTEGER NOT NULL REFERENCES series, name TEXT NOT NULL, stamp TEXT NOT NULL,
        PRIMARY KEY (series, name)) WITHOUT ROWID""",
)


def history_path() -> Path:
    return state_dir() / "history.sqlite"


@contextmanager
def open_history(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens one transaction, during which no other run writes. An error leaves the file as is."""
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_WAIT_S, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            _prepare(db, path)
            yield db
            db.execute("COMMIT")
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            problem = f"stayed locked for {LOCK_WAIT_S:g} s. Close the program that has it open."
        else:
            problem = f"cannot be used ({error}). Repair it, or move it away to start a new one."
        raise BenchError(f"the history in {path} {problem}", cause="history") from error


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    (application,) = db.execute("PRAGMA application_id").fetchone()
    if version == 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
        for statement in _SCHEMA:
            db.execute(statement)
    elif version > SCHEMA_VERSION:
        raise BenchError(
            f"the history in {path} has schema version {version}, and this release reads up to "
            f"version {SCHEMA_VERSION}. Upgrade esp-train-hil, or set HIL_STATE_DIR elsewhere.",
            cause="history",
        )
    elif application != _APPLICATION_ID or version < 1:
        raise sqlite3.DatabaseError("it is another program's database")
    for statement in _ADDED_TABLES:
        db.execute(statement)


@dataclass(frozen=True)
class Series:
    """The runs of one project's job on one board."""

    db: sqlite3.Connection
    id: int
    owned: bool = True

    @classmethod
    def find(cls, db: sqlite3.Connection, results: Results, board: BoardResult) -> "Series | None":
        """Returns the project's own series, or else one that no project has claimed. Origins tell
        forks apart, and the first commit decides where either has no origin."""
        project = results.project or Project()
        found = db.execute(
            """SELECT id, owners.series IS NOT NULL FROM series LEFT JOIN owners ON series = id
               WHERE (board, kind, clock, command) = (?1, ?2, ?3, ?4)
               AND substr(job, 1, length(?5)) = ?5
               AND (owners.series IS NULL OR coalesce(origin = ?6, root = ?7))
               ORDER BY owners.series IS NULL, origin IS NOT ?6, id""",
            (*_key(results, board), project.origin, project.root),
        ).fetchone()
        return cls(db, found[0], bool(found[1])) if found else None

    @classmethod
    def create(cls, db: sqlite3.Connection, results: Results, board: BoardResult) -> "Series":
        *key, job = _key(results, board)
        owner = results.project.model_dump_json() if results.project else ""  # keeps it unique
        query = "INSERT INTO series (board, kind, clock, command, job) VALUES (?, ?, ?, ?, ?)"
        return cls(db, db.execute(query, (*key, job + owner)).lastrowid or 0)

    def claim(self, project: Project) -> None:
        self.db.execute(
            """INSERT INTO owners VALUES (?1, ?2, ?3) ON CONFLICT (series)
               DO UPDATE SET origin = coalesce(origin, ?2), root = coalesce(root, ?3)""",
            (self.id, project.origin, project.root),
        )

    def last_commits(self, count: int) -> list[str]:
        query = "SELECT CAST(commit_id AS TEXT) FROM runs WHERE series = ? ORDER BY id DESC LIMIT ?"
        return [commit for (commit,) in self.db.execute(query, (self.id, count))]

    def last_names(self) -> list[str]:
        """Returns the names of the figures in the latest run."""
        query = """SELECT CAST(name AS TEXT) FROM samples
                   WHERE series = ?1 AND run = (SELECT max(id) FROM runs WHERE series = ?1)"""
        return [name for (name,) in self.db.execute(query, (self.id,))]

    def values(self, name: str) -> list[float]:
        """Returns the samples that make the baseline, the oldest first."""
        rows = self.db.execute(
            """SELECT CAST(value AS REAL) FROM samples WHERE series = ?1 AND name = ?2 AND run >=
               coalesce((SELECT first_run FROM baselines WHERE series = ?1 AND name = ?2), 0)
               ORDER BY run""",
            (self.id, name),
        )
        return [value for (value,) in rows]

    def trend(self, name: str, count: int) -> tuple[TrendPoint, ...]:
        rows = self.db.execute(
            """SELECT CAST(commit_id AS TEXT), CAST(value AS REAL)
               FROM samples JOIN runs ON runs.id = run
               WHERE samples.series = ? AND name = ? ORDER BY run DESC LIMIT ?""",
            (self.id, name, count),
        ).fetchall()
        return tuple(TrendPoint(commit=commit, value=value) for commit, value in reversed(rows))

    def accepted(self, name: str) -> float | None:
        query = "SELECT CAST(accepted AS REAL) FROM baselines WHERE series = ? AND name = ?"
        found = self.db.execute(query, (self.id, name)).fetchone()
        return found[0] if found else None

    def accept(self, name: str, value: float) -> None:
        self.db.execute(
            """INSERT INTO baselines (series, name, accepted) VALUES (?1, ?2, ?3)
               ON CONFLICT (series, name) DO UPDATE SET accepted = ?3""",
            (self.id, name, value),
        )

    def restart(self, name: str, run: int) -> None:
        query = "REPLACE INTO baselines (series, name, first_run) VALUES (?, ?, ?)"
        self.db.execute(query, (self.id, name, run))

    def reached(self, name: str) -> str | None:
        query = "SELECT CAST(stamp AS TEXT) FROM reached WHERE series = ? AND name = ?"
        found = self.db.execute(query, (self.id, name)).fetchone()
        return found[0] if found else None

    def mark_reached(self, name: str, stamp: str) -> None:
        self.db.execute("REPLACE INTO reached VALUES (?, ?, ?)", (self.id, name, stamp))

    def is_superseded(self, commit: str) -> bool:
        """Whether this commit ran before a change that has since been accepted, and not after."""
        (found,) = self.db.execute(
            """SELECT max(id) < (SELECT max(first_run) FROM baselines WHERE series = ?1)
               FROM runs WHERE series = ?1 AND commit_id = ?2""",
            (self.id, commit),
        ).fetchone()
        return bool(found)

    def add_run(self, results: Results, values: Mapping[str, float]) -> int:
        """Stores a run's values, and returns its id. A run that is added twice counts once."""
        key = (self.id, results.started.isoformat())
        query = "INSERT OR IGNORE INTO runs (series, started, commit_id) VALUES (?, ?, ?)"
        self.db.execute(query, (*key, results.commit))
        query = "SELECT id FROM runs WHERE series = ? AND started = ?"
        run: int = self.db.execute(query, key).fetchone()[0]
        self.db.executemany(
            "INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?)",
            [(self.id, name, run, value) for name, value in values.items()],
        )
        return run


def series_job(board: BoardResult) -> dict[str, bool | int | float | str]:
    """Returns the settings that tell one series from another. A corpus counts only by its hash."""
    chosen = board.job if board.series is None else board.series
    return {key: value for key, value in chosen.items() if key != "corpus"}


def _key(results: Results, board: BoardResult) -> tuple[str, ...]:
    """Returns a series' key. Stored histories depend on this staying as it is."""
    job = series_job(board)
    if board.learner != TEXT:
        job["learner"] = board.learner
    command = json.dumps([results.command, *results.pytest_args])
    identity = board.mac.lower().replace(":", "") or board.name
    return identity, board.kind, board.clock, command, json.dumps(job, sort_keys=True)
