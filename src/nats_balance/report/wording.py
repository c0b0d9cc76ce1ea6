"""Phrases that the terminal and the status page share."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from nats_balance.checks.model import STATUSES
from nats_balance.common.text import count, listing, per_second, size, span
from nats_balance.history.moves import bytes_left
from nats_balance.model.snapshot import ASSET_KINDS, FaultKind, Group
from nats_balance.report.details import AccountAnswer, PlacementRow, ServerAnswer, VerificationRow
from nats_balance.report.model import LossRow, MetaRow, Report, ServerRow

STATES = {
    "ready": "ready",
    "booting": "still starting",
    "disabled": "JetStream is off",
    "silent": "no answer",
    "uncovered": "no target answers for it",
}
FAULTS: dict[FaultKind, str] = {
    "unproven": "not yet confirmed",
    "not_running": "not running",
    "adrift": "does not follow the leader",
    "behind": "catching up",
    "stalled": "has stalled",
    "diverged": "differs from the others",
    "surplus": "holds messages that the others do not",
    "keeps_acked": "keeps acknowledged messages",
    "too_old": "too old to lead",
    "undercounts": "ignores another member's votes",
}


def server_state(row: ServerRow) -> str:
    return STATES[row.state] if row.member or row.state == "disabled" else "left out"


def cluster_title(domain: str, cluster: str, rows: Sequence[ServerRow]) -> str:
    unplaced = "Outside any cluster" if any(row.version for row in rows) else "Servers that gave no data"
    return (f"Cluster {cluster}" if cluster else unplaced) + (f", domain {domain}" if domain else "")


def data_age(report: Report, now: float) -> str:
    """Of an exporter's report. `now` is in seconds since 1970."""
    if report.taken_at is None:
        return "The exporter has not finished a poll yet."
    age = max(0, round(now - datetime.fromisoformat(report.taken_at).timestamp()))
    what = "serves a snapshot that was taken" if report.saved else "polled"
    return f"The exporter {what} {span(age)} ago, at {report.taken_at}. {consumers_age(report)}".rstrip()


def consumers_age(report: Report) -> str:
    """Empty unless the last poll was a quiet one."""
    polled, read = report.taken_at, report.consumers_taken_at
    if not (polled and read) or polled == read:
        return ""
    age = datetime.fromisoformat(polled) - datetime.fromisoformat(read)
    return f"The consumers were read {span(age.total_seconds())} before that."


def meta_summary(meta: MetaRow) -> str:
    parts = [f"led by {meta.leader}" if meta.leader else "no leader"]
    parts.append(
        count(meta.size, "member")
        if meta.healthy is None
        else f"{meta.healthy} of {meta.size} members healthy"
    )
    return ", ".join(parts) + "."


def copy_progress(stream: Group, seconds_left: float | None) -> str:
    copied = f"{size(stream.bytes - bytes_left(stream))} of {size(stream.bytes)} copied"
    return copied if seconds_left is None else f"{copied}, about {span(max(1, round(seconds_left)))} left"


def verification_summary(row: VerificationRow | None) -> str:
    by_counts = "Only the message counts of its copies were compared"
    if row is None:
        return f"{by_counts}. `nats-balance verify` compares the messages themselves."
    if row.status == "identical":
        return f"Its messages were last verified at {row.verified_at}, and no copy was damaged."
    if row.status == "damaged":
        return f"Reading its messages has shown that {row.reason}."
    earlier = f" It was last verified at {row.verified_at}." if row.verified_at else ""
    return f"{by_counts}. It is not verified: {row.reason}.{earlier}"


def next_losses(report: Report) -> list[LossRow]:
    """Leave out a domain whose meta group has no leader, because its quorum is gone already."""
    leaderless = {meta.domain for meta in report.meta if meta.leader is None}
    return [loss for loss in report.losses if loss.domain not in leaderless]


def worst_next_loss(report: Report) -> LossRow | None:
    """Among the servers that are up. One that is in doubt outranks those that stop nothing."""
    up = {(row.domain, row.name) for row in report.servers if row.state == "ready"}
    return max(
        (loss for loss in next_losses(report) if loss.what == "server" and (loss.domain, loss.name) in up),
        key=lambda loss: (
            loss.meta_has_quorum is False,
            loss.groups_without_quorum or 0,
            loss.meta_has_quorum is None,
        ),
        default=None,
    )


def margin_summary(loss: LossRow) -> str:
    """The one answer to "can we lose another server?", for the meta group and all other groups together."""
    if loss.meta_has_quorum is None:
        return "Whether another server may be lost is unknown just now."
    stopped = [] if loss.meta_has_quorum else ["the meta group"]
    if loss.groups_without_quorum:
        stopped.append(count(loss.groups_without_quorum, "group"))
    if not stopped:
        return "Every replicated group would keep its quorum without any one server."
    return (
        f"Not every server can be spared: without {loss.name}, {' and '.join(stopped)} would have no quorum."
    )


def placement_summary(placement: PlacementRow) -> str:
    summary = f"It is configured for {count(placement.replicas, 'replica')} in {placement.storage} storage"
    if placement.max_bytes:
        summary += f", of at most {size(placement.max_bytes)}"
    if placement.tags:
        summary += f", on servers tagged {listing(placement.tags, 20)}"
    return f"{summary}."


def server_facts(server: ServerAnswer) -> list[tuple[str, str]]:
    """Those that are known, each with its label."""
    facts = {
        "Error": server.error,
        "Last seen": server.last_seen,
        "Domain": server.domain,
        "Cluster": server.cluster,
        "Zone": server.zone,
        "Tags": listing(server.tags, 20),
        "Version": server.version,
        "Meta group": server.meta,
        "Maintenance": "yes" if server.maintenance else None,
        "Uptime": None if server.uptime_seconds is None else span(round(server.uptime_seconds)),
        "CPU": None if server.cpu is None else f"{server.cpu:.0%} of its cores",
        "API queue": None if server.api_pending is None else count(server.api_pending, "request"),
    }
    if server.stored_message_rate is not None:
        writes, deliveries = (per_second(server.kinds[kind].message_rate or 0) for kind in ASSET_KINDS)
        stored = per_second(server.stored_message_rate)
        facts["Load"] = f"leads writes at {writes} and deliveries at {deliveries}; stores {stored}"
    for storage, row in server.storage.items():
        limit = f" of {size(row.limit)}" if row.limit else ""
        reserved = size(server.reserved[storage])
        facts[f"{storage.capitalize()} storage"] = f"{size(row.used)}{limit}, with {reserved} reserved"
    if stalls := server.stalls:
        length = f" ({span(stalls.seconds)})" if stalls.stalls else ""
        facts["Since the exporter started"] = (
            f"{count(stalls.stalls, 'stall')}{length}, {count(stalls.isolations, 'isolation')}"
        )
    return [(label, fact) for label, fact in facts.items() if fact]


def account_summary(account: AccountAnswer) -> str:
    states = Counter(stream.state for stream in account.streams)
    tally = (
        f" ({listing(f'{number:,} {state}' for state, number in sorted(states.items()))})" if states else ""
    )
    known = f"{count(len(account.streams), 'stream')}{tally}, and {count(account.consumers, 'consumer')}"
    return f"{known}, as far as is known." if account.unknown else f"{known}."


def account_facts(account: AccountAnswer) -> list[tuple[str, str]]:
    """Each with its label."""
    facts = []
    for row in account.storage:
        label = f"{row.storage.capitalize()} storage"
        label += f" for {row.tier} streams" if row.tier else ""
        label += f" in domain {row.domain}" if row.domain else ""
        fact = size(row.used)
        if row.limit:
            fact += f" of {size(row.limit)} ({row.used / row.limit:.0%})"
        elif row.has_limit is False:
            fact += " with no limit"
        facts.append((label, f"{fact}, counting every replica"))
    if account.message_rate is not None:
        facts.append(("Messages stored", per_second(account.message_rate)))
    return facts


def verdict_summary(report: Report) -> str:
    tally = Counter(check.status for check in report.checks)
    parts = [f"{tally[status]} {status}" for status in reversed(STATUSES) if tally[status]]
    return f"{count(len(report.checks), 'check')}: {', '.join(parts)}." if parts else "no check is enabled."


def checks_by_doubt(report: Report) -> dict[str, list[str]]:
    """The checks that could not judge everything, by the reason."""
    doubts: dict[str, list[str]] = {}
    for check in report.checks:
        for reason in check.unknown:
            doubts.setdefault(reason, []).append(check.id)
    return doubts
