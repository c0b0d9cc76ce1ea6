"""Finds the servers and zones that a user named."""

import difflib
from collections.abc import Iterable, Sequence

from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import zones
from nats_balance.common.failures import UserError
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import Server, Snapshot


class UnanswerableError(UserError):
    """The data cannot answer the question; the message says why."""

    def __init__(self, message: str, details: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.details = details


def require_a_view(snapshot: Snapshot, domains: Sequence[DomainFacts]) -> None:
    for domain in domains:
        if domain.record.conflict:
            raise UnanswerableError(domain.record.conflict)
    if not any(domain.answering for domain in domains):
        raise UnanswerableError(f"no JetStream server answers. {listing(snapshot.problems, 3)}".strip())


def find_server(domains: Sequence[DomainFacts], name: str) -> Server:
    members = [server for domain in domains for server in domain.members.values()]
    found = [server for server in members if name in server.names]
    if len(found) > 1:
        raise UnanswerableError(
            f"{name} is in several domains; say {' or '.join(f'{s.domain}/{name}' for s in found)}"
        )
    if not found:
        raise UnanswerableError(_not_found("member", name, (server.name for server in members)))
    return found[0]


def find_zone(domains: Sequence[DomainFacts], zone: str) -> list[Server]:
    for domain in domains:
        if zones(domain) is None:
            unknown = [name for name, server in domain.members.items() if not server.zone]
            raise UnanswerableError(
                f"the zone of {listing(unknown) or count(domain.unnamed, 'member')} is not known; "
                "tag each server az:ZONE, or list it under `zones` in the config"
            )
    members = [server for domain in domains for server in domain.members.values()]
    # The server lowers the case of its tags.
    found = [server for server in members if server.zone.lower() == zone.lower()]
    if not found:
        raise UnanswerableError(_not_found("zone", zone, (server.zone for server in members)))
    return found


def _not_found(what: str, name: str, names: Iterable[str]) -> str:
    known = sorted(set(names))
    nearest = difflib.get_close_matches(name, known, n=5, cutoff=0)
    return f"no {what} is named {name}; known are {listing(known if len(known) <= 10 else nearest, 10)}"
