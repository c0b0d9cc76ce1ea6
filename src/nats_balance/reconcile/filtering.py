"""Applies the filters to a saved snapshot, and notices filters that let nothing through."""

import difflib
import heapq
from collections import Counter
from fnmatch import fnmatchcase

from msgspec.structs import replace

from nats_balance.config.schema import Filters
from nats_balance.config.values import ConfigError
from nats_balance.model.snapshot import Asset, Group, Server, Snapshot, StoredStream

LARGEST_STREAMS = 10


def filtered(snapshot: Snapshot, filters: Filters) -> Snapshot:
    """Return the snapshot as a live poll would give it, which filters while it decodes."""
    if not filters.active:
        return snapshot

    def admits(asset: Asset) -> bool:
        if not asset.stream:
            return not asset.account or filters.admits_account(asset.account)
        return filters.admits(asset.account, asset.stream)

    groups = tuple(group for group in snapshot.groups if admits(group.asset))
    left_out = Counter(
        (group.asset.domain, member, group.asset.kind)
        for group in snapshot.groups
        if not admits(group.asset)
        for member in group.members
    )

    def without_them(server: Server) -> Server:
        if server.state != "ready":
            return server
        replicas = {
            kind: max(0, held - left_out[server.domain, server.name, kind])
            for kind, held in server.replicas.items()
        }
        own = [group for group in groups if _is_stream_on(group, server)]
        return replace(server, replicas=replicas, largest_streams=largest_of(own))

    return replace(
        snapshot,
        domains=tuple(
            replace(
                domain,
                symptoms=tuple(symptom for symptom in domain.symptoms if admits(symptom.asset)),
                doubts=tuple(doubt for doubt in domain.doubts if admits(doubt.asset)),
                quotas=tuple(quota for quota in domain.quotas if filters.admits_account(quota.account)),
                account_storage=tuple(
                    own for own in domain.account_storage if filters.admits_account(own.account)
                ),
            )
            for domain in snapshot.domains
        ),
        servers=tuple(map(without_them, snapshot.servers)),
        groups=groups,
        stream_configs=tuple(config for config in snapshot.stream_configs if admits(config.asset)),
        consumer_configs=tuple(config for config in snapshot.consumer_configs if admits(config.asset)),
        stream_logs=tuple(log for log in snapshot.stream_logs if admits(log.asset)),
        filtered=True,
        accounts=snapshot.accounts or tuple(sorted({group.asset.account for group in snapshot.groups})),
    )


def _is_stream_on(group: Group, server: Server) -> bool:
    return not group.asset.consumer and group.asset.domain == server.domain and server.name in group.members


def largest_of(streams: list[Group]) -> tuple[StoredStream, ...]:
    largest = heapq.nsmallest(LARGEST_STREAMS, streams, key=lambda group: (-group.bytes, group.asset))
    return tuple(StoredStream(group.asset.account, group.asset.stream, group.bytes) for group in largest)


def require_a_matching_account(snapshot: Snapshot, filters: Filters) -> None:
    """Raise ConfigError if the account filter can match nothing, and every server is there to say so."""
    all_answer = all(server.state == "ready" for server in snapshot.servers if server.member)
    unmatched = _unmatched(snapshot, filters)
    if all_answer and unmatched and len(unmatched) == len(filters.include_accounts):
        raise ConfigError(" ".join(_no_such_account(pattern, snapshot) for pattern in unmatched))


def with_filter_notices(snapshot: Snapshot, filters: Filters) -> Snapshot:
    notices = [_no_such_account(pattern, snapshot) for pattern in _unmatched(snapshot, filters)]
    if filters.active and snapshot.accounts and not snapshot.groups and not notices:
        notices.append("No stream passes the filters, so only the servers are judged.")
    return replace(snapshot, notices=tuple(dict.fromkeys((*snapshot.notices, *notices))))


def _unmatched(snapshot: Snapshot, filters: Filters) -> list[str]:
    if not snapshot.accounts:
        return []
    return [
        pattern
        for pattern in filters.include_accounts
        if not any(fnmatchcase(account, pattern) for account in snapshot.accounts)
    ]


def _no_such_account(pattern: str, snapshot: Snapshot) -> str:
    by_lower_case = {account.lower(): account for account in snapshot.accounts}
    (nearest,) = difflib.get_close_matches(pattern.lower(), by_lower_case, n=1, cutoff=0)
    return (
        f"filters.include_accounts: {pattern} matches no account id; the nearest is {by_lower_case[nearest]}."
    )
