"""What each route about the system shows. One answer serves as the JSON and fills the page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec

from nats_balance.analysis.lookup import UnanswerableError, find_server, require_a_view
from nats_balance.checks.assessment import CHECKS
from nats_balance.config.values import time_span
from nats_balance.history.timeline import EventSelection
from nats_balance.model.events import CHATTY_TYPE, TYPES, Event
from nats_balance.report import build_details
from nats_balance.report.build_account import account_answer
from nats_balance.report.catalog import Catalog, Selection
from nats_balance.report.timeline import EventsAnswer, TimelineView, with_gaps
from nats_balance.web.publication import Publication

T = TypeVar("T")


class BadQueryError(Exception):
    """The message names the parameter and the cause."""


@dataclass(frozen=True)
class Visit:
    """All that a view reads. Nothing changes it, so a view can run in a thread."""

    publication: Publication
    timeline: TimelineView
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


class _EventQuery(msgspec.Struct):
    since: str = ""
    until: str = ""
    server: str = ""
    stream: str = ""
    type: str = ""
    """Several have commas between them."""


@dataclass(frozen=True)
class View:
    route: str
    template: str
    answer: Callable[[Visit], Any]
    long_list: Callable[[Any, Visit], Sequence[Any]] | None = None
    """What the JSON gives whole, and the page a part at a time."""
    reads_disk: bool = False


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
    if selection.account:
        catalog.require_account(selection.account)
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


def _account(visit: Visit) -> object:
    return account_answer(_catalog(visit), visit.path["id"])


def _events(visit: Visit) -> object:
    query = visit.parameters(_EventQuery)
    types = tuple(filter(None, map(str.strip, query.type.split(","))))
    for name in types:
        if name not in TYPES:
            raise BadQueryError(f"type: {name} is not one of {', '.join(TYPES)}")
    try:
        since, until = time_span(query.since, query.until, visit.time)
    except ValueError as error:
        raise BadQueryError(str(error)) from None
    answer = visit.timeline.answer(EventSelection(since, until, query.server, query.stream, types))
    if not answer.events:
        _require_known_names(query, visit)
    return answer


def _require_known_names(query: _EventQuery, visit: Visit) -> None:
    """So that a typing mistake does not read as a quiet hour. What is gone may still be in the timeline."""
    find, catalog = visit.timeline.find, visit.publication.catalog
    is_listed = any(query.server in server.names for server in catalog.assessment.snapshot.servers)
    if query.server and not is_listed and not find(EventSelection(server=query.server)).events:
        find_server(catalog.assessment.domains, query.server)
    is_listed = bool(query.stream and catalog.streams_named(query.stream))
    if query.stream and not is_listed and not find(EventSelection(stream=query.stream)).events:
        catalog.find_stream(query.stream)


def _events_for_people(answer: EventsAnswer, visit: Visit) -> Sequence[Event]:
    is_asked_for = CHATTY_TYPE in visit.query.get("type", "")
    return [event for event in reversed(with_gaps(answer)) if is_asked_for or event.type != CHATTY_TYPE]


def _unhealthy_first(rows: Sequence[Any]) -> Sequence[Any]:
    return sorted(rows, key=lambda row: row.state == "healthy")


VIEWS = (
    View("/streams", "streams.html", _streams),
    View("/streams/{stream}", "stream.html", _stream, lambda answer, _: _unhealthy_first(answer.consumers)),
    View(
        "/streams/{account}/{stream}",
        "stream.html",
        _stream,
        lambda answer, _: _unhealthy_first(answer.consumers),
    ),
    View("/servers/{name}", "server.html", _server, lambda answer, _: _unhealthy_first(answer.streams)),
    View("/accounts/{id}", "account.html", _account, lambda answer, _: _unhealthy_first(answer.streams)),
    View("/findings/{check}", "findings.html", _findings),
    View("/events", "events.html", _events, _events_for_people, reads_disk=True),
)
RATES = View("/rates", "", lambda visit: build_details.rates_answer(visit.publication.assessment))
"""For programs, so it has no page."""
