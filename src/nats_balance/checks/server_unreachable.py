"""A member does not answer the exporter."""

from nats_balance.analysis.absence import (
    every_connected_server_answers,
    has_lost_quorum,
    is_down,
    what_is_gone,
)
from nats_balance.analysis.facts import DomainFacts
from nats_balance.checks.model import Check, Context, Finding, Origin, Severity, Verdict
from nats_balance.common.shell import runbook
from nats_balance.common.text import gist, listing
from nats_balance.model.peers import is_stand_in
from nats_balance.model.snapshot import Server

ADD_TARGETS = (
    "Give every server's monitoring URL as a target, or add --discover if they share one port, "
    "or use dns+http://NAME:8222, or the system account: nats://USER:PASSWORD@HOST:4222."
)
REVIVE = "Check that the server runs, and if not, start it under its own name and with its disk."
REVIVE_OR_REPLACE = (
    "Start it again under its own name, with its disk. Do not peer-remove it: that destroys its R1 streams. "
    f"If it is gone for good, follow {runbook('guide_replace_server')}."
)
OLD_NAMES = (
    "No server has been heard from under that name since the others started. Bring it back or retire it. If "
    "a server was renamed, it has deleted its streams: restore its disk, and give it its old server_name."
)
REACH = "Check the network path from the exporter to it: address, port, firewall and TLS."
JOIN = "If it was removed, stop it or rename it. If it is new and stays out, restart it with an empty store."
STRAY_TARGET = "Remove the target if its server is gone for good; otherwise bring the server back."


def judge(context: Context) -> Verdict:
    domain = context.domain
    absent = [server for server in domain.members.values() if not server.answered]
    gone = what_is_gone(domain)
    down = [server.name for server in absent if is_down(server.name, domain)]
    findings = [_absent_member(server, domain, down, gone) for server in absent]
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


def _absent_member(server: Server, domain: DomainFacts, down: list[str], gone: str) -> Finding:
    message, remedy = _described(server, domain)
    if len(down) > 1 and server.name in down:
        message += f" In all, {len(down)} of the {len(domain.members) + domain.unnamed} servers are down."
    return Finding(
        severity="warning",
        message=f"{message} {gone}".rstrip(),
        remedy=remedy,
        server_name=server.name,
        nats_cluster=domain.cluster_of(server.name),
        weight=0.5 if server.name in down else 0,
        explained_by=(Origin("meta_no_leader"),) if has_lost_quorum(domain) else (),
    )


def _described(server: Server, domain: DomainFacts) -> tuple[str, str]:
    """Return what is known of its absence, and the remedy."""
    name, is_missed = server.name, is_down(server.name, domain) and domain.record.clustered
    has_leader = bool(domain.meta and domain.meta.healthy is not None)
    evidence = "its peers miss it too" if has_leader else "no server that answers is connected to it"
    if server.state == "uncovered" and is_missed:
        remedy = OLD_NAMES if is_stand_in(name) else REVIVE_OR_REPLACE
        return f"{name} is down: no target answers for it, and {evidence}.", remedy
    silence = f"does not answer ({gist(server.error)})" if server.error else "does not answer"
    if is_missed and not server.still_heard:
        return f"{name} is down: it {silence}, and {evidence}.", REVIVE_OR_REPLACE
    if server.state == "uncovered":
        message, remedy = f"No target covers {name}.", ADD_TARGETS
    else:
        message = f"{name} does not answer{f' ({server.error})' if server.error else ''}."
        remedy = REACH if server.still_heard else REVIVE
    if server.still_heard:
        message += " Its peers still hear it, so only the exporter misses it."
    elif domain.may_be_well(name):
        message += " Whether it is down is not yet confirmed: its peers take 10 s or more to miss it."
    elif domain.record.clustered:
        message += " No meta leader answers to say whether its peers miss it too."
    return message, remedy


CHECK = Check(
    "server_unreachable",
    title="A server does not answer",
    fires_when=(
        "Warning; it says whether the peers miss it too, only the exporter does, or no target covers "
        "it. Info for a dead target when every member answers"
    ),
    topic="servers",
    rank=18,
    per_domain=judge,
    standalone=True,
    judges_silent_domains=True,
    follows_from=("lost quorum",),
)
