"""What has happened, as the timeline tells it. Its JSON is public: fields and types may only be added."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from nats_balance.model.snapshot import Kind, Server, ServerState

FindingChangeKind = Literal["raised", "changed", "ended", "unknown"]
"""`unknown`: it is no longer found, and nothing shows that it has ended."""
ExporterEventKind = Literal[
    "serving", "paused", "cannot read", "notice", "target answers", "config reloaded", "state"
]


class Event(Struct, frozen=True, kw_only=True, gc=False, tag_field="type"):
    time: datetime
    """On the exporter's clock. For what lasts, when it began."""
    message: str

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def last_moment(self) -> datetime:
        """It belongs to any span of the timeline that has begun by then."""
        return self.time

    @property
    def is_bad_news(self) -> bool:
        return False

    def involves(self, server: str) -> bool:
        return False

    def concerns(self, account: str | None, stream: str) -> bool:
        """None stands for any account."""
        return False


class ServerEvent(Event, frozen=True, kw_only=True):
    domain: str
    cluster: str
    server: str

    def involves(self, server: str) -> bool:
        return server in (self.server, f"{self.domain}/{self.server}")


def names_of(server: Server) -> dict[str, str]:
    """The fields of a ServerEvent."""
    return {"domain": server.domain, "cluster": server.cluster, "server": server.name}


class Stall(ServerEvent, frozen=True, kw_only=True, tag="stall"):
    seconds: float
    confirmed: bool
    """Its peers missed it too. Otherwise none could be asked."""

    @property
    def is_bad_news(self) -> bool:
        return True


class Isolation(ServerEvent, frozen=True, kw_only=True, tag="isolation"):
    seconds: float

    @property
    def is_bad_news(self) -> bool:
        return True


class ServerStart(ServerEvent, frozen=True, kw_only=True, tag="server_start"):
    version: str


class ServerStop(ServerEvent, frozen=True, kw_only=True, tag="server_stop"):
    @property
    def is_bad_news(self) -> bool:
        return True


class StateChange(ServerEvent, frozen=True, kw_only=True, tag="server_state"):
    state: ServerState
    member: bool

    @property
    def is_bad_news(self) -> bool:
        return self.member and self.state != "ready"


class MembershipChange(ServerEvent, frozen=True, kw_only=True, tag="membership"):
    change: Literal["joined", "left"]


class Unreachable(Event, frozen=True, kw_only=True, tag="unreachable"):
    servers: tuple[str, ...]
    seconds: float

    def involves(self, server: str) -> bool:
        return server in self.servers


class Election(Event, frozen=True, kw_only=True, tag="election"):
    kind: Kind
    domain: str
    account: str | None
    stream: str | None
    consumer: str | None
    loser: str | None = field(name="from")
    winner: str | None = field(name="to")
    circumstances: tuple[str, ...]
    """What else was true of the loser then."""

    def involves(self, server: str) -> bool:
        return server.removeprefix(f"{self.domain}/") in (self.loser, self.winner)

    def concerns(self, account: str | None, stream: str) -> bool:
        return self.stream == stream and account in (None, self.account)


class ElectionBurst(Event, frozen=True, kw_only=True, tag="election_burst"):
    """Sums up one poll's elections where they are many, and outlasts them in the timeline."""

    domain: str
    elections: int
    lost: dict[str, int]
    """By the servers that lost most."""

    @property
    def is_bad_news(self) -> bool:
        return True

    def involves(self, server: str) -> bool:
        return server.removeprefix(f"{self.domain}/") in self.lost


class StreamMove(Event, frozen=True, kw_only=True, tag="move"):
    domain: str
    account: str
    stream: str
    change: Literal["started", "finished", "cancelled"]
    leaving: tuple[str, ...] = field(name="from")
    arriving: tuple[str, ...] = field(name="to")

    def involves(self, server: str) -> bool:
        return server.removeprefix(f"{self.domain}/") in (*self.leaving, *self.arriving)

    def concerns(self, account: str | None, stream: str) -> bool:
        return self.stream == stream and account in (None, self.account)


class Operation(Event, frozen=True, kw_only=True, tag="operation"):
    run: str
    """The same in both events of one run."""
    command: str
    change: Literal["began", "ended"]


class FindingChange(Event, frozen=True, kw_only=True, tag="finding"):
    check: str
    change: FindingChangeKind
    severity: str
    domain: str | None
    server: str | None
    account: str | None
    stream: str | None
    suspects: tuple[str, ...]

    @property
    def is_bad_news(self) -> bool:
        return self.change in ("raised", "changed") and self.severity != "info"

    def involves(self, server: str) -> bool:
        return server.removeprefix(f"{self.domain}/") in (self.server, *self.suspects)

    def concerns(self, account: str | None, stream: str) -> bool:
        return self.stream == stream and account in (None, self.account)


class CheckChange(Event, frozen=True, kw_only=True, tag="check_status"):
    check: str
    status: str

    @property
    def is_bad_news(self) -> bool:
        return self.status in ("warning", "critical")


class Gap(Event, frozen=True, kw_only=True, tag="gap"):
    """No exporter ran from `time`, its last poll, until its next start."""

    until: datetime
    seconds: float

    @property
    def last_moment(self) -> datetime:
        return self.until


class ExporterEvent(Event, frozen=True, kw_only=True, tag="exporter"):
    what: ExporterEventKind

    @property
    def is_bad_news(self) -> bool:
        return self.what in ("paused", "cannot read", "state")


TYPES: dict[str, type[Event]] = {
    str(layout.__struct_config__.tag): layout
    for layout in (*Event.__subclasses__(), *ServerEvent.__subclasses__())
    if layout is not ServerEvent
}
CHATTY_TYPE = "check_status"
"""These mostly repeat the findings, so people see them only when they ask."""
