"""Two members of a cluster have no route, or two clusters no gateway."""

from collections import defaultdict

from nats_balance.analysis.facts import DomainFacts
from nats_balance.checks.groups import why_unread
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import listing

REMEDY = (
    "Check the firewall between them, and the routes and advertise settings of both. Restart no server "
    "meanwhile: a third one may be all that connects them."
)


def judge(context: Context) -> Verdict:
    domain = context.domain
    lacking: dict[tuple[str, str], set[str]] = defaultdict(set)
    for cut in domain.record.confirmed_cuts:
        lacking[cut.first, cut.link].add(cut.second)
        lacking[cut.second, cut.link].add(cut.first)
    sentences: dict[str, list[str]] = defaultdict(list)
    for (name, link), others in sorted(lacking.items()):
        sentences[name].append(
            f"{name} has no {link} to {listing(sorted(others))}, although both sides are up."
        )
    findings = [
        Finding(
            severity="warning",
            message=" ".join(own),
            remedy=REMEDY,
            weight=(missing := len(lacking[name, "route"]) + len(lacking[name, "gateway"])),
            value=missing,
            server_name=name,
            nats_cluster=domain.cluster_of(name),
        )
        for name, own in sentences.items()
    ]
    unknown = why_unread(domain.members.values(), "routez", "gatewayz")
    if not all(cut.confirmed for cut in domain.record.cuts):
        unknown = "a connection is missing, and may still be forming"
    elif len(domain.not_ready) + domain.unnamed > 0:
        unknown = f"no data from {listing(domain.not_ready) or 'some members'}"
    suspects = {name for cut in domain.record.cuts for name in (cut.first, cut.second)}
    suspects |= _without_route_to_the_unread(domain)
    sure = [
        name
        for name, server in domain.members.items()
        if server.state == "ready" and name not in suspects and not why_unread([server], "routez", "gatewayz")
    ]
    return Verdict(findings, unknown, sure_of_servers=sure)


def _without_route_to_the_unread(domain: DomainFacts) -> set[str]:
    """A finding needs the word of both ends, so it goes while one that runs does not answer us."""
    return {
        server.name
        for unread in filter(domain.may_be_well, domain.not_ready)
        for server in domain.members.values()
        if server.cluster == domain.cluster_of(unread)
        and all(route.peer != unread for route in server.routes or ())
    }


CHECK = Check(
    "route_missing",
    title="Two servers cannot reach each other",
    fires_when="Warning: two members of a cluster are up and have no route, or two clusters no gateway",
    value_is="Missing connections",
    topic="servers",
    rank=24,
    per_domain=judge,
    needs_pages=("routez", "gatewayz"),
)
