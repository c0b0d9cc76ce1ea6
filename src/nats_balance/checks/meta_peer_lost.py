"""A member of the meta group is not healthy."""

from nats_balance.analysis.causes import causes_in
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.health import fault_of
from nats_balance.checks.model import NO_META, Check, Context, Finding, Origin, Severity, Verdict
from nats_balance.checks.origins import absence_of, origin_of, origins_if_all
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import Replica, quorum

REMEDY = (
    "Bring the server back under its own name, or retire it; NATS never replaces it by itself. "
    "Ask can-restart before you restart any other."
)


def judge(context: Context) -> Verdict:
    domain, meta = context.domain, context.domain.meta
    if not meta:
        return Verdict(unknown=NO_META)
    if meta.healthy is not None:
        healthy = meta.healthy | meta.unsure
        faults = {r.server: _fault(r, domain) for r in meta.sample.replicas if r.server not in healthy}
        tally = f"{len(meta.healthy)} of {meta.size} members are healthy, and quorum is {quorum(meta.size)}."
        unknown = f"the health of {listing(sorted(meta.unsure))} is not yet confirmed" if meta.unsure else ""
    elif meta.leader:
        return Verdict(
            unknown=f"only the meta leader knows its peers' health, and {meta.leader} does not answer"
        )
    else:
        faults = {
            name: "does not answer" for name, server in domain.members.items() if server.state == "silent"
        }
        tally, unknown = "The meta group has no leader.", "the meta group has no leader to ask"
    severity: Severity = "critical" if domain.fault_tolerance == 0 else "warning"
    healthy_members = domain.meta_peers_healthy
    findings = [
        Finding(
            severity=severity,
            message=f"Meta peer {name} {fault}. {tally}",
            remedy=REMEDY,
            server_name=name,
            nats_cluster=domain.cluster_of(name),
            explained_by=_origins(name, context),
            value=healthy_members,
        )
        for name, fault in faults.items()
    ]
    if domain.unnamed and meta.healthy is not None:
        message = f"The meta leader has never heard from {count(domain.unnamed, 'member')}. {tally}"
        findings.append(Finding(severity=severity, message=message, remedy=REMEDY, value=healthy_members))
    return Verdict(findings, unknown, sure_of_servers=meta.healthy or ())


def _origins(name: str, context: Context) -> tuple[Origin, ...]:
    domain = context.domain
    if name in domain.not_ready:
        # No other check reports a server that is starting.
        return () if domain.members[name].state == "booting" else origins_if_all([absence_of(name, domain)])
    causes = causes_in(domain.meta, domain) if domain.meta else []
    return origins_if_all(origin_of(cause, context) for cause in causes if cause.server == name)


def _fault(replica: Replica, domain: DomainFacts) -> str:
    if replica.contact == "heard":
        state = domain.members[replica.server].state if replica.server in domain.members else "ready"
        if state != "ready":
            return "is still starting" if state == "booting" else "has JetStream off"
        if domain.meta and fault_of(domain.meta.sample, replica.server):
            return "does not follow the meta leader"
        return f"is {replica.lag:,} operations behind"
    return "is offline" if replica.contact == "offline" else "has been silent for over 10 s"


CHECK = Check(
    "meta_peer_lost",
    title="A meta peer is lost",
    fires_when="Warning: a member is not healthy. Critical when one more loss would end quorum",
    value_is="Healthy members",
    topic="meta",
    rank=25,
    per_domain=judge,
    follows_from=("lost quorum",),
)
