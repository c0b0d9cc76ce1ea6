"""The state folder while the exporter runs. No fault of it stops the monitoring."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.common.text import listing
from nats_balance.config.schema import Limits
from nats_balance.history.timeline import EventSelection, Excerpt, Timeline
from nats_balance.metrics.family import StateStats
from nats_balance.model.events import Event
from nats_balance.state.errors import DamagedError, RefusedError, UnavailableError
from nats_balance.state.file import StateFile, Update
from nats_balance.state.folder import Reason, StateFolder
from nats_balance.state.records import Memory, Rows, from_rows

_LONGEST_WRITE_SECONDS = 60
_LAST_WRITE_SECONDS = 5
"""How long a stop waits for the disk."""


class Store:
    """Only one write runs at a time, in a thread. All other fields change on the event loop."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self.failures = Failures()
        """Bugs of our own, for the caller to take and report."""
        self._folder, self._clock = StateFolder(path), clock
        self._file = StateFile(self._folder.file)
        self.rows: Rows | None = None
        """The memory, as it was last read or saved."""
        self.known_since = self._started_at = clock.wall()
        """When its timeline begins."""
        self._unwritten = Timeline()
        self._since_start = Timeline()
        """The events that a new file begins with."""
        self._retracted: list[Event] = []
        self._newest_id = 0
        self._has_been_read = self._has_been_checked = self._was_found_damaged = False
        self._to_set_aside: Reason | None = None
        self._damaged_files: list[Path] = []
        self._why_unwritable = ""
        self._size: int | None = None
        self._written_at: float | None = None
        self._writing: asyncio.Task[None] | None = None
        self._writing_since = 0.0

    def open(self) -> Memory | None:
        """Take the folder, and return what it remembers. Raises RefusedError."""
        try:
            self._folder.lock()
            self._damaged_files = self._folder.damaged_files()
            if self._folder.file_size() is not None:
                self.rows, self._newest_id, self.known_since = self._file.read()
            self._has_been_read = True
            return self.reread()
        except DamagedError:
            self._has_been_read = True
            self.discard("damaged")
        except UnavailableError as error:
            self._why_unwritable = str(error)
        except RefusedError:
            self._folder.unlock()
            raise
        return None

    def reread(self) -> Memory | None:
        """Return a fresh copy of the memory."""
        return from_rows(self.rows) if self.rows else None

    def discard(self, reason: Reason) -> None:
        """Have the file set aside, and write nothing of its memory to the next one."""
        self.rows = None
        if reason == "other-system":
            self._since_start, self._started_at = Timeline(), self._clock.wall()
        self._begin_new_file(reason)

    def add_events(self, events: Sequence[Event], retracted: Sequence[Event] = ()) -> None:
        for timeline in (self._unwritten, self._since_start):
            timeline.retract(retracted)
            timeline.add(events)
        self._retracted += retracted

    def save(self, rows: Rows | None, limits: Limits) -> None:
        """Begin to write the new events, and any `rows`. While a write lasts, they wait for a later call."""
        self.rows = rows or self.rows
        if self._writing is None or self._writing.done():
            self._writing_since = self._clock.now()
            self._writing = asyncio.create_task(self._write(limits))

    def note_bug(self, error: Exception) -> None:
        self.failures.note("state", error)
        self._why_unwritable = "that failed inside nats-balance; see the log"

    async def until_saved(self) -> None:
        if self._writing:
            await asyncio.shield(self._writing)

    async def close(self, limits: Limits) -> None:
        try:
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                await self.until_saved()
                self.save(None, limits)
                await self.until_saved()
        except TimeoutError:
            return
        self._folder.unlock()

    @property
    def stats(self) -> StateStats:
        why_unwritable, problems = self._why_unwritable, []
        is_writing = self._writing is not None and not self._writing.done()
        if is_writing and self._clock.now() - self._writing_since > _LONGEST_WRITE_SECONDS:
            why_unwritable = "the disk does not answer"
        if why_unwritable:
            problems.append(
                f"The state cannot be saved in {self._folder.path}: {why_unwritable}. The monitoring goes "
                "on, but a restart would forget what happens meanwhile."
            )
        if self._damaged_files:
            problems.append(
                f"The state file was damaged, and is set aside as {listing(self._damaged_files, 2)}. What "
                "only that file held is forgotten. Delete it to end this report."
            )
        is_writable = not why_unwritable if why_unwritable or self._written_at else None
        return StateStats(
            is_writable, len(self._damaged_files), self._size, self._written_at, tuple(problems)
        )

    def event_finder(self, limits: Limits) -> Callable[[EventSelection], Excerpt]:
        """Return a search of the timeline as it is now, for another thread."""
        unwritten, since_start = self._unwritten.contents(), self._since_start.contents()
        retracted, newest_id, loop = list(self._retracted), self._newest_id, asyncio.get_running_loop()
        oldest = datetime.fromtimestamp(max(0, self._clock.wall() - limits.state_age), UTC)

        def find(selection: EventSelection) -> Excerpt:
            selection = replace(selection, since=max(selection.since or oldest, oldest))
            try:
                stored = self._file.find_events(selection, newest_id) if newest_id else Excerpt()
            except (DamagedError, UnavailableError, RefusedError) as error:
                if isinstance(error, DamagedError):
                    loop.call_soon_threadsafe(self._note_damage)
                why = f"the state file cannot be read ({error}), so these are only the events since the start"
                return replace(since_start.narrowed(selection), unknown=why)
            events = [event for event in stored.events if event not in retracted]
            dropped = stored.dropped + unwritten.dropped
            return Excerpt(events + unwritten.narrowed(selection).events, dropped)

        return find

    def _note_damage(self) -> None:
        self._was_found_damaged = True

    def _begin_new_file(self, reason: Reason | None) -> None:
        """Read the old one no more. The next write renames it for that reason; without one, it is gone."""
        self.known_since = self._started_at
        self._to_set_aside, self._newest_id, self._was_found_damaged = reason, 0, False
        self._unwritten, self._retracted = Timeline(), []
        self._unwritten.add(self._since_start.contents().events)

    async def _write(self, limits: Limits) -> None:
        try:
            try:
                await self._write_once(limits)
            except DamagedError:
                self._begin_new_file("damaged")
                await self._write_once(limits)
        except (UnavailableError, RefusedError, DamagedError) as error:
            self._why_unwritable = str(error)
        except Exception as error:
            self.note_bug(error)
        else:
            self._why_unwritable, self._written_at = "", self._clock.wall()

    async def _write_once(self, limits: Limits) -> None:
        await asyncio.to_thread(self._folder.lock)
        has_file = await asyncio.to_thread(self._folder.file_size) is not None
        if has_file and not self._has_been_read:
            raise UnavailableError("its file could not be read at the start; once it can, restart")
        self._has_been_read = True
        if self._newest_id and not has_file:
            self._begin_new_file(None)
        if self._was_found_damaged:
            raise DamagedError("an event cannot be read")
        if self._to_set_aside:
            await asyncio.to_thread(self._folder.set_aside, self._to_set_aside, self._clock.wall())
            self._to_set_aside, has_file = None, False
        if not has_file:
            await asyncio.to_thread(self._file.create, self.known_since)
        self._damaged_files = await asyncio.to_thread(self._folder.damaged_files)
        update = Update(self.rows, self._unwritten.contents(), list(self._retracted), self._clock.wall())
        newest_id = await asyncio.to_thread(self._file.write, update, limits)
        if self._to_set_aside:
            return
        self._newest_id = newest_id
        self._unwritten.take_out(update.events)
        del self._retracted[: len(update.retracted)]
        self._size = await asyncio.to_thread(self._folder.file_size)
        # After the write and not at the start, so that a large file delays neither.
        if not self._has_been_checked:
            self._has_been_checked = True
            await asyncio.to_thread(self._file.check)
