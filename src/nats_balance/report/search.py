"""What a search finds beside streams."""

from nats_balance.common.text import nearest
from nats_balance.model.snapshot import Server
from nats_balance.report.catalog import Catalog, Selection
from nats_balance.report.details import OtherMatches, ServerMatch
from nats_balance.report.model import GroupRow, names_of

_MOST = 10


def other_matches(catalog: Catalog, text: str, has_found: bool) -> OtherMatches:
    """`has_found` says whether the list itself has a match. Suggestions are given only if nothing has."""
    words = text.casefold().split()
    everyone = catalog.assessment.snapshot.servers

    def fits(name: str) -> bool:
        return all(word in name.casefold() for word in words)

    servers = [server for server in everyone if fits(server.name)]
    accounts = list(filter(fits, sorted(catalog.accounts)))
    consumers = [entry.group.asset for entry in catalog.select(Selection(q=text, kind="consumer"))]
    matches = OtherMatches(
        servers=_server_matches(servers),
        accounts=accounts[:_MOST],
        groups=[] if has_found else [GroupRow(*names_of(asset)) for asset in consumers[:_MOST]],
        consumers=len(consumers),
        are_suggestions=False,
    )
    if has_found or servers or accounts or consumers:
        return matches
    names = nearest(text.strip(), (server.name for server in everyone))
    # A mistyped consumer is on its stream's page.
    streams = catalog.streams_like("/".join(text.strip().split("/")[:2]))
    return OtherMatches(
        servers=_server_matches([server for name in names for server in everyone if server.name == name]),
        accounts=nearest(text.strip(), sorted(catalog.accounts)),
        groups=[GroupRow(*names_of(asset)) for asset in streams],
        consumers=0,
        are_suggestions=True,
    )


def _server_matches(servers: list[Server]) -> list[ServerMatch]:
    return [ServerMatch(server.name, server.domain) for server in servers[:_MOST]]
