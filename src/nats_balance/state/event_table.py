"""The timeline in the state file."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable
from sqlite3 import Connection

import msgspec

from nats_balance.history.timeline import EventSelection, Excerpt
from nats_balance.model.events import TYPES, Event
from nats_balance.state.errors import DamagedError

_SCHEMA = (
    # An id is never used twice, so that a reader can leave out what was written after it began.
    "CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, type TEXT, time REAL, event TEXT)",
    "CREATE INDEX events_in_order ON events (type, time)",
    "CREATE TABLE dropped (type TEXT PRIMARY KEY, events INTEGER, until REAL)",
    "CREATE TABLE timeline (known_since REAL)",
)
MOST_IN_AN_ANSWER = 10_000
"""Of each type."""
_MOST_TO_EXPIRE = 20_000
"""Of each type in one write, which keeps the journal small after a long absence."""
_SHARE_TO_DROP = 0.02
_DECODER = msgspec.json.Decoder(functools.reduce(operator.or_, TYPES.values()))


def create(database: Connection, known_since: float) -> None:
    for statement in _SCHEMA:
        database.execute(statement)
    database.execute("INSERT INTO timeline VALUES (?)", (known_since,))


def known_since(database: Connection) -> float:
    row = database.execute("SELECT known_since FROM timeline WHERE known_since BETWEEN 0 AND 1e11").fetchone()
    if row is None:
        raise DamagedError("the start of the timeline cannot be read")
    return float(row[0])


def add(database: Connection, excerpt: Excerpt, wall: float) -> None:
    database.executemany("INSERT INTO events (type, time, event) VALUES (?, ?, ?)", map(_row, excerpt.events))
    for name, number in excerpt.dropped.items():
        _note_dropped(database, name, number, wall)


def retract(database: Connection, events: Iterable[Event]) -> None:
    database.executemany("DELETE FROM events WHERE type = ? AND time = ? AND event = ?", map(_row, events))


def last_id(database: Connection) -> int:
    return int(database.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])


def expire(database: Connection, before: float) -> None:
    database.executemany(
        "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE type = ? AND time < ? LIMIT ?)",
        ((name, before, _MOST_TO_EXPIRE) for name in TYPES),
    )
    database.execute("DELETE FROM dropped WHERE until < ?", (before,))


def drop_some(database: Connection) -> bool:
    """Drop the oldest of the commonest type, so that a storm pushes out only itself. False without any."""
    commonest = database.execute("SELECT type, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC").fetchone()
    if commonest is None:
        return False
    name, number = commonest
    oldest = database.execute(
        "SELECT id, time FROM events WHERE type = ? ORDER BY time LIMIT ?",
        (name, math.ceil(number * _SHARE_TO_DROP)),
    ).fetchall()
    if not oldest:
        raise DamagedError("the index of the events does not match them")
    database.executemany("DELETE FROM events WHERE id = ?", ((row,) for row, _ in oldest))
    _note_dropped(database, name, len(oldest), until=oldest[-1][1])
    return True


def find(database: Connection, selection: EventSelection, up_to_id: int) -> Excerpt:
    since = selection.since.timestamp() if selection.since else -math.inf
    by_id: dict[int, Event] = {}
    dropped: Counter[str] = Counter()
    pushed_out = dict(database.execute("SELECT type, events FROM dropped WHERE until >= ?", (since,)))
    for name in dict.fromkeys(selection.types or TYPES):
        events, left_out = _newest_of_type(database, name, selection, since, up_to_id)
        by_id |= events
        dropped[name] = left_out + pushed_out.get(name, 0)
    return Excerpt([by_id[row] for row in sorted(by_id)], +dropped)


def _newest_of_type(
    database: Connection, name: str, selection: EventSelection, since: float, up_to_id: int
) -> tuple[dict[int, Event], int]:
    """Return as many as an answer has room for, by id, and how many older ones match too."""
    # The column has a gap's end, and a gap that ends later may still have begun in time.
    until = selection.until.timestamp() if selection.until and name != "gap" else math.inf
    rows = "FROM events WHERE type = ? AND time BETWEEN ? AND ? AND id <= ?"
    values: list[object] = [name, since, until, up_to_id]
    # A search of the text rules out most rows without decoding them.
    for wanted in filter(None, (selection.server, selection.stream)):
        rows += " AND instr(event, ?)"
        values.append(msgspec.json.encode(wanted.rpartition("/")[2]).decode()[1:])
    events: dict[int, Event] = {}
    left_out = 0
    for row, text in database.execute(f"SELECT id, event {rows} ORDER BY time DESC, id DESC", values):
        if not selection.matches(event := _decode(text)):
            continue
        if len(events) < MOST_IN_AN_ANSWER:
            events[row] = event
        elif selection.server or selection.stream:
            left_out += 1
        else:
            return events, database.execute(f"SELECT count(*) {rows}", values).fetchone()[0] - len(events)
    return events, left_out


def _row(event: Event) -> tuple[str, float, str]:
    return event.type, event.last_moment.timestamp(), msgspec.json.encode(event).decode()


def _decode(text: str) -> Event:
    try:
        event: Event = _DECODER.decode(text)
    except (msgspec.DecodeError, TypeError):
        raise DamagedError("an event cannot be read") from None
    return event


def _note_dropped(database: Connection, name: str, number: int, until: float) -> None:
    database.execute(
        "INSERT INTO dropped VALUES (?, ?, ?) ON CONFLICT (type) "
        "DO UPDATE SET events = events + excluded.events, until = max(until, excluded.until)",
        (name, number, until),
    )
