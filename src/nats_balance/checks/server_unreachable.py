"""A member does not answer the exporter."""

from nats_balance.analysis.absence import every_connected_server_answers, is_down, what_is_gone
from nats_balance.analysis.facts import DomainFacts
from nats_balance.checks.model import Check, Context, Finding, Severity, Verdict
from nats_balance.common.text import listing
from nats_balance.model.peers import is_stand_in
from nats_balance.model.snapshot import Server

ADD_TARGETS = (
    "Give every server's monitoring URL as a target, or add --discover if they share one port, "
    "or use dns+http://NAME:8222, or the system account: nats://USER:PASSWORD@HOST:4222."
)
REVIVE = "Check that the server runs, and bring it back under its own name."
REVIVE_OR_RETIRE = (
    "Bring it back under its own name, or retire it: NATS counts it as a member until it is removed. The "
    "guide to replacing a server says how."
)
OLD_NAMES = (
    "No server has been heard from under that name since the others started. Bring it back or retire it. If "
    "a server was renamed, it has deleted its streams: restore its disk, and give it its old server_name."
)
REACH = "Check the way from the exporter to it: address, port, firewall and TLS."
JOIN = "If it was removed, stop it or rename it. If it is new and stays out, restart it with an empty store."
STRAY_TARGET = "Remove the target if its server is gone for good; otherwise bring the server back."


def judge(context: Context) -> Verdict:
    domain = context.domain
    absent = [server for server in domain.members.values() if not server.answered]
    gone = what_is_gone(domain)
    findings = [_absent_member(server, domain, gone) for server in absent]
    uncovered = sum(server.state == "uncovered" and not is_down(server.name, domain) for server in absent)
    strays = [
        f"{status.target} ({failure.message})"
        for status in context.snapshot.targets
        for failure in status.failures
        if not failure.server
    ]
    # With members missing and no leader, meta_no_leader says what to do about them.
    if domain.meta and (domain.meta.leader or not absent):
        findings += map(_outsider, domain.outsiders)
    unnamed = 0 if every_connected_server_answers(domain) else domain.unnamed
    if domain.meta and (unnamed or uncovered > 1) and not domain.expects_strangers:
        message = (
            f"{len(absent) + domain.unnamed} of the {domain.meta.size} servers "
            "are missing from the targets that answer."
        )
        findings.append(Finding(severity="warning", message=message, remedy=ADD_TARGETS, weight=1))
    elif strays and not (absent or gone) and domain.record is context.snapshot.domains[0]:
        # With a meta group we know that no member is behind it. Without one, it must be another server.
        severity: Severity = "info" if domain.meta else "warning"
        findings.append(
            Finding(
                severity=severity,
                message=f"There is no answer from {listing(strays, 3)}.",
                remedy=STRAY_TARGET,
            )
        )
    return Verdict(findings)


def _outsider(server: Server) -> Finding:
    message = f"{server.name} answers and runs JetStream, but is not a member of the meta group."
    return Finding(
        severity="info", message=message, remedy=JOIN, server_name=server.name, nats_cluster=server.cluster
    )


def _absent_member(server: Server, domain: DomainFacts, gone: str) -> Finding:
    if server.state == "uncovered" and is_down(server.name, domain):
        message = f"{server.name} is down, and no target covers it."
        remedy = OLD_NAMES if is_stand_in(server.name) else REVIVE_OR_RETIRE
    elif server.state == "uncovered":
        message, remedy = f"No target covers {server.name}.", ADD_TARGETS
    else:
        message = f"{server.name} does not answer{f' ({server.error})' if server.error else ''}."
        remedy = REACH if server.still_heard else REVIVE
    if server.still_heard:
        message += " Its peers still hear it, so only the exporter misses it."
    elif domain.may_be_well(server.name):
        message += " Whether it is down is not yet confirmed: its peers take 10 s or more to miss it."
    elif domain.meta and domain.meta.healthy is not None:
        message += " Its peers miss it too."
    elif domain.record.clustered and is_down(server.name, domain):
        message += " No server that answers is connected to it."
    elif domain.record.clustered:
        message += " No meta leader answers to say whether its peers miss it too."
    return Finding(
        severity="warning",
        message=f"{message} {gone}".rstrip(),
        remedy=remedy,
        server_name=server.name,
        nats_cluster=domain.cluster_of(server.name),
    )


CHECK = Check(
    "server_unreachable",
    title="A server does not answer",
    fires_when=(
        "Warning; it says whether the peers miss it too, only the exporter does, or no target covers "
        "it. Info for a dead target when every member answers"
    ),
    topic="servers",
    rank=30,
    per_domain=judge,
    standalone=True,
    judges_silent_domains=True,
    follows_from=("lost quorum",),
)
