"""A member does not answer the exporter."""

from nats_balance.analysis.facts import DomainFacts
from nats_balance.checks.model import Check, Context, Finding, Severity, Verdict
from nats_balance.snapshot import Server
from nats_balance.text import listing

ADD_TARGETS = (
    "Give every server's monitoring URL as a target, or add --discover if they share one port, "
    "or use dns+http://NAME:8222, or the system account: nats://USER:PASSWORD@HOST:4222."
)
REVIVE = "Check that the server runs, and bring it back under its own name."
REACH = "Check the way from the exporter to it: address, port, firewall and TLS."
STRAY_TARGET = "Remove the target if its server is gone for good; otherwise bring the server back."


def judge(context: Context) -> Verdict:
    domain = context.domain
    absent = [server for server in domain.members.values() if not server.answered]
    findings = [_absent_member(server, domain) for server in absent]
    uncovered = sum(server.state == "uncovered" for server in absent)
    strays = [
        f"{status.target} ({failure.message})"
        for status in context.snapshot.targets
        for failure in status.failures
        if not failure.server
    ]
    if domain.meta and (domain.unnamed or uncovered > 1):
        message = (
            f"{len(absent) + domain.unnamed} of the {domain.meta.size} servers "
            "are missing from the targets that answer."
        )
        findings.append(Finding(severity="warning", message=message, remedy=ADD_TARGETS, weight=1))
    elif strays and not absent and domain.record is context.snapshot.domains[0]:
        # With a meta group we know that no member is behind it. Without one, it must be another server.
        severity: Severity = "info" if domain.meta else "warning"
        findings.append(
            Finding(severity=severity, message=f"No answer from {listing(strays, 3)}.", remedy=STRAY_TARGET)
        )
    return Verdict(findings)


def _absent_member(server: Server, domain: DomainFacts) -> Finding:
    peers_miss_it = bool(
        domain.meta and domain.meta.healthy is not None and not domain.vouched_for(server.name)
    )
    if server.state == "uncovered":
        message, remedy = f"No target covers {server.name}.", ADD_TARGETS
    else:
        message = f"{server.name} does not answer{f' ({server.error})' if server.error else ''}."
        remedy = REACH if domain.vouched_for(server.name) else REVIVE
    if peers_miss_it:
        message += " Its peers miss it too."
    elif domain.vouched_for(server.name):
        message += " Its peers still hear it, so only the exporter misses it."
    elif domain.record.clustered:
        message += " No meta leader answers to say whether its peers miss it too."
    return Finding(
        severity="warning",
        message=message,
        remedy=remedy,
        server_name=server.name,
        nats_cluster=server.cluster,
    )


CHECK = Check("server_unreachable", per_domain=judge, standalone=True)
