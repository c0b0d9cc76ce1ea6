"""A member of the meta group is not healthy."""

from nats_balance.checks.model import NO_META, Check, Context, Finding, Severity, Verdict
from nats_balance.snapshot import Replica, quorum
from nats_balance.text import count

REMEDY = (
    "Bring the server back under its own name; NATS never replaces it by itself. "
    "Restart no other until `nats-balance can-restart` agrees."
)


def judge(context: Context) -> Verdict:
    domain, meta = context.domain, context.domain.meta
    if not meta:
        return Verdict(unknown=NO_META)
    if meta.healthy is not None:
        faults = {r.server: _fault(r) for r in meta.groups[0].replicas if r.server not in meta.healthy}
        tally = f"{len(meta.healthy)} of {meta.size} members are healthy, and quorum is {quorum(meta.size)}."
        unknown = ""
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
    findings = [
        Finding(
            severity=severity,
            message=f"Meta peer {name} {fault}. {tally}",
            remedy=REMEDY,
            server_name=name,
            nats_cluster=domain.members[name].cluster if name in domain.members else "",
        )
        for name, fault in faults.items()
    ]
    if domain.unnamed and meta.healthy is not None:
        message = f"The meta leader has never heard from {count(domain.unnamed, 'member')}. {tally}"
        findings.append(Finding(severity=severity, message=message, remedy=REMEDY))
    return Verdict(findings, unknown)


def _fault(replica: Replica) -> str:
    if replica.contact == "heard":
        return f"is {replica.lag:,} operations behind"
    return "is offline" if replica.contact == "offline" else "has been silent for over 10 s"


CHECK = Check("meta_peer_lost", per_domain=judge)
