"""Where events go: to the timeline, in memory or in the state folder, and to the log."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from nats_balance import __version__
from nats_balance.common.clock import Clock
from nats_balance.config.schema import Limits
from nats_balance.daemon.changes import NOTHING_ANNOUNCED, announced_by, changes_in_reach, changes_in_system
from nats_balance.daemon.logs import Logger, log_events
from nats_balance.history.timeline import Timeline
from nats_balance.model.events import Event, ExporterEvent, ExporterEventKind, Gap
from nats_balance.report.timeline import TimelineView
from nats_balance.state.records import Announced
from nats_balance.web.publication import Publication

if TYPE_CHECKING:
    from nats_balance.state.store import Store


class Journal:
    def __init__(self, clock: Clock, store: "Store | None", announced: Announced = NOTHING_ANNOUNCED) -> None:
        self.announced = announced
        self._clock, self._store, self._started_at = clock, store, clock.wall()
        self._timeline = Timeline()
        self._is_first_poll = True

    @property
    def _time(self) -> datetime:
        return datetime.fromtimestamp(round(self._clock.wall(), 3), UTC)

    def note_start(self, gap: Gap | None) -> None:
        message = f"The exporter started, as version {__version__}."
        if gap is None:
            message += " It knows of no earlier stall or election."
        self._add([*filter(None, [gap]), ExporterEvent(time=self._time, message=message, what="serving")])

    def note_poll(
        self, before: Publication, after: Publication, state_problems: Sequence[str], log: Logger
    ) -> None:
        time, history = self._time, after.assessment.history
        events = [
            *(history.events if history else ()),
            *changes_in_reach(before.report, after.report, state_problems, time),
            *changes_in_system(self.announced, after, time),
        ]
        self._add(events, history.retracted if history else ())
        if self._is_first_poll and self.announced != NOTHING_ANNOUNCED:
            # The timeline has these from the last process, whose log may be gone.
            events += [own for own in changes_in_system(NOTHING_ANNOUNCED, after, time) if own not in events]
        log_events(events, log)
        self.announced, self._is_first_poll = announced_by(after), False

    def note(self, what: ExporterEventKind, message: str, log: Logger) -> None:
        event = ExporterEvent(time=self._time, message=message, what=what)
        self._add([event])
        log_events([event], log)

    def view(self, limits: Limits) -> TimelineView:
        if self._store is None:
            return TimelineView(self._timeline.contents().narrowed, _as_time(self._started_at))
        known_since = max(self._store.known_since, self._clock.wall() - limits.state_age)
        return TimelineView(self._store.event_finder(limits), _as_time(known_since))

    def _add(self, events: Sequence[Event], retracted: Sequence[Event] = ()) -> None:
        if self._store:
            self._store.add_events(events, retracted)
        else:
            self._timeline.retract(retracted)
            self._timeline.add(events)


def _as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
