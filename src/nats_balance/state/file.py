"""The SQLite file. Each write is one transaction, so a kill leaves the last one whole."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nats_balance.config.schema import Limits
from nats_balance.history.timeline import EventSelection, Excerpt
from nats_balance.model.events import Event
from nats_balance.state import event_table
from nats_balance.state.errors import DamagedError, RefusedError, UnavailableError, as_unavailable
from nats_balance.state.records import Rows, pack, unpack

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"nbal")
_SHARE_FOR_THE_FILE = 0.9
"""Of the size limit. The rest is for the journal of a write."""
_NO_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


@dataclass(frozen=True)
class Update:
    rows: Rows | None
    """All of the memory, or None to leave it as it is."""
    events: Excerpt
    retracted: Sequence[Event]
    wall: float


class Contents(NamedTuple):
    rows: Rows
    newest_id: int
    """Of the events."""
    known_since: float


class StateFile:
    """Each method connects anew, so any thread may call it. They raise the errors of `state.errors`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._written: dict[str, int] = {}
        """The hash of each row in the file."""

    def create(self, known_since: float) -> None:
        """It gets its name only once it is complete, so that an empty file is always a damaged one."""
        unfinished = Path(f"{self._path}.new")
        with as_unavailable():
            for leftover in (unfinished, Path(f"{unfinished}-journal"), Path(f"{self._path}-journal")):
                leftover.unlink(missing_ok=True)
            with _connection(unfinished, "rwc") as database:
                database.execute("PRAGMA auto_vacuum = FULL")
                database.execute("BEGIN")
                database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {VERSION}")
                database.execute("CREATE TABLE memory (path TEXT PRIMARY KEY, value BLOB)")
                event_table.create(database, known_since)
                database.execute("COMMIT")
            unfinished.rename(self._path)
        self._written = {}

    def read(self) -> Contents:
        with self._connected() as database:
            rows = {path: unpack(value) for path, value in database.execute("SELECT path, value FROM memory")}
            self._written = _hashes(rows)
            return Contents(rows, event_table.last_id(database), event_table.known_since(database))

    def check(self) -> None:
        """Read every page, which can take seconds."""
        with self._connected() as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise DamagedError("SQLite finds it malformed")

    def write(self, update: Update, limits: Limits) -> int:
        """Return the id of the newest event."""
        with self._connected() as database:
            database.execute("BEGIN IMMEDIATE")
            hashes = self._written if update.rows is None else self._write_rows(database, update.rows)
            event_table.retract(database, update.retracted)
            event_table.add(database, update.events, update.wall)
            event_table.expire(database, update.wall - limits.state_age)
            while _bytes_in_use(database) > limits.state_bytes * _SHARE_FOR_THE_FILE:
                if not event_table.drop_some(database):
                    raise UnavailableError("the streams alone do not fit; raise limits.state_bytes")
            newest = event_table.last_id(database)
            database.execute("COMMIT")
        self._written = hashes
        return newest

    def find_events(self, selection: EventSelection, up_to_id: int) -> Excerpt:
        with self._connected() as database:
            return event_table.find(database, selection, up_to_id)

    def _write_rows(self, database: sqlite3.Connection, rows: Rows) -> dict[str, int]:
        hashes = _hashes(rows)
        gone = ((path,) for path in self._written.keys() - rows.keys())
        database.executemany("DELETE FROM memory WHERE path = ?", gone)
        changed = (path for path in rows if hashes[path] != self._written.get(path))
        database.executemany(
            "INSERT INTO memory VALUES (?, ?) ON CONFLICT (path) DO UPDATE SET value = excluded.value",
            ((path, pack(rows[path])) for path in changed),
        )
        return hashes

    def _require_own_format(self, database: sqlite3.Connection) -> None:
        version = _pragma(database, "user_version")
        if _pragma(database, "application_id") != _APPLICATION_ID or version < 1:
            raise DamagedError("it is not a state file of nats-balance")
        if version > VERSION:
            raise RefusedError(
                f"{self._path} has format {version}, newer than this release reads; upgrade nats-balance, or "
                "move the file away to start without it"
            )

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with _connection(self._path, "rw") as database:
            self._require_own_format(database)
            yield database


@contextlib.contextmanager
def _connection(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Closing it undoes a transaction that has not been committed."""
    address = f"{path.absolute().as_uri()}?mode={mode}"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, isolation_level=None)) as database:
            # A container may have no other folder that it can write to.
            database.execute("PRAGMA temp_store = MEMORY")
            database.execute("PRAGMA secure_delete = OFF")
            yield database
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_DAMAGE:
            raise UnavailableError(str(error)) from None
        raise DamagedError(str(error)[:200]) from None


def _hashes(rows: Rows) -> dict[str, int]:
    return {path: hash(value) for path, value in rows.items()}


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages = _pragma(database, "page_count") - _pragma(database, "freelist_count")
    return pages * _pragma(database, "page_size")


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchall()[0][0])
