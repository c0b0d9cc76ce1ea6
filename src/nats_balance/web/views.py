"""What each route about the system shows. One answer serves as the JSON and fills the page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Any, TypeVar

import msgspec

from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.checks.assessment import CHECKS
from nats_balance.config.values import duration
from nats_balance.model.events import TYPES, Event
from nats_balance.report import build_details
from nats_balance.report.catalog import Catalog, Selection
from nats_balance.report.timeline import EventsAnswer, EventSelection, select_events
from nats_balance.web.publication import Publication

T = TypeVar("T")


class BadQueryError(Exception):
    """The message names the parameter and the cause."""


@dataclass(frozen=True)
class Visit:
    """All that a view reads. Nothing changes it, so a view can run in a thread."""

    publication: Publication
    events: Sequence[Event]
    dropped_events: dict[str, int]
    time: datetime
    path: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)

    def parameters(self, layout: type[T]) -> T:
        try:
            return msgspec.convert(dict(self.query), layout, strict=False)
        except msgspec.ValidationError as error:
            raise BadQueryError(str(error).replace("$.", "")) from None

    @property
    def page(self) -> int:
        return self.parameters(_Paging).page

    def in_domain(self, name: str) -> str:
        return f"{self.query['domain']}/{name}" if "domain" in self.query else name


class _Paging(msgspec.Struct):
    page: Annotated[int, msgspec.Meta(ge=1)] = 1


@dataclass(frozen=True)
class View:
    route: str
    template: str
    answer: Callable[[Visit], Any]
    long_list: Callable[[Any], Sequence[Any]] | None = None
    """What the JSON gives whole, and the page a part at a time."""


def _catalog(visit: Visit) -> Catalog:
    """An empty list must not stand for one that is not known."""
    assessment = visit.publication.assessment
    if not assessment.snapshot.servers:
        require_a_view(assessment.snapshot, assessment.domains)
    return visit.publication.catalog


def _streams(visit: Visit) -> object:
    selection, catalog = visit.parameters(Selection), _catalog(visit)
    servers = catalog.assessment.snapshot.servers
    if selection.domain not in (None, *(server.domain for server in servers)):
        raise UnanswerableError(f"no domain is named {selection.domain}")
    for name in filter(None, (selection.server, selection.leader)):
        if all(server.name != name for server in servers):
            raise UnanswerableError(f"no server is named {name}")
    return build_details.streams_answer(catalog, selection, visit.page)


def _stream(visit: Visit) -> object:
    name = visit.path["stream"]
    if "account" in visit.path:
        name = visit.in_domain(f"{visit.path['account']}/{name}")
    return build_details.stream_answer(_catalog(visit), name)


def _server(visit: Visit) -> object:
    return build_details.server_answer(_catalog(visit), visit.in_domain(visit.path["name"]))


def _findings(visit: Visit) -> object:
    check = visit.path["check"]
    if all(known.id != check for known in CHECKS):
        raise UnanswerableError(f"no check is named {check}")
    return build_details.findings_answer(visit.publication.assessment, check, visit.page)


def _events(visit: Visit) -> object:
    selection, earliest = visit.parameters(EventSelection), None
    if selection.since:
        try:
            earliest = visit.time - timedelta(seconds=duration(0)(selection.since))
        except ValueError as error:
            raise BadQueryError(f"since: {error}") from None
    _require_known_names(selection, visit)
    return EventsAnswer(select_events(visit.events, selection, earliest), visit.dropped_events)


def _require_known_names(selection: EventSelection, visit: Visit) -> None:
    """So that a typing mistake does not read as a quiet hour. What is gone may still be in the timeline."""
    if selection.type and selection.type not in TYPES:
        raise BadQueryError(f"type: {selection.type} is not one of {', '.join(TYPES)}")
    if selection.server and not select_events(visit.events, EventSelection(server=selection.server), None):
        find_server(visit.publication.assessment.domains, selection.server)
    if selection.stream and not select_events(visit.events, EventSelection(stream=selection.stream), None):
        catalog = visit.publication.catalog
        if not catalog.streams_named(selection.stream):
            catalog.find_stream(selection.stream)


def _sick_first(rows: Sequence[Any]) -> Sequence[Any]:
    return sorted(rows, key=lambda row: row.state == "healthy")


VIEWS = (
    View("/streams", "streams.html", _streams),
    View("/streams/{stream}", "stream.html", _stream, lambda answer: _sick_first(answer.consumers)),
    View("/streams/{account}/{stream}", "stream.html", _stream, lambda answer: _sick_first(answer.consumers)),
    View("/servers/{name}", "server.html", _server, lambda answer: _sick_first(answer.streams)),
    View("/findings/{check}", "findings.html", _findings),
    View("/events", "events.html", _events, lambda answer: answer.events[::-1]),
)
RATES = View("/rates", "", lambda visit: build_details.rates_answer(visit.publication.assessment))
"""For programs, so it has no page."""
