"""Compares what is assigned with what runs, in both directions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from nats_balance.common.text import count
from nats_balance.model.snapshot import Asset, Group, Symptom, SymptomKind
from nats_balance.reconcile.inspection import ClusterCondition, Inspection

Groups = Mapping[Asset, Group]


@dataclass(frozen=True)
class Assigned:
    """What one account's owner lists."""

    streams: frozenset[str]
    consumers: Mapping[str, frozenset[str]]
    """By stream, for those whose consumers this poll has listed."""
    offline: Mapping[str, str]
    """By stream, the error that a request for its info gets."""
    unsupported: frozenset[str]
    """Those of them that need a newer server."""
    recreated: frozenset[Asset]
    """No server listed these at this poll or the last, and their creation times have changed in between."""


@dataclass(frozen=True)
class OwnersLists:
    """Each account is an Asset without a stream."""

    fresh: Mapping[Asset, Assigned] = field(default_factory=dict)
    """Read at this poll, after the servers."""
    listed: frozenset[Asset] = frozenset()
    """Those too whose last list matched what ran, and is not due again."""
    failed: frozenset[Asset] = frozenset()


class OnlyOwnerLists(ClusterCondition, frozen=True):
    """No server that answers has the asset."""


class NotAssigned(ClusterCondition, frozen=True, kw_only=True):
    """The server runs the asset, and its owner does not list it."""

    created: str
    """A client may keep creating and deleting the same name."""


class NotAMember(ClusterCondition, frozen=True):
    """The server runs the stream, and its leader does not count it."""


def against_owners(owned: OwnersLists, groups: Groups, inspection: Inspection) -> Iterator[Symptom]:
    """Find what an owner lists and no server runs, and what a server runs and its owner does not list."""
    lists = {
        own.account: assigned for own, assigned in owned.fresh.items() if own.domain == inspection.domain
    }
    if not lists:
        return
    running = {asset for view in inspection.views.values() for asset in view.groups if asset.account in lists}
    for account, assigned in lists.items():
        assets = {Asset(inspection.domain, account, stream) for stream in assigned.streams}
        for stream, consumers in assigned.consumers.items():
            assets |= {Asset(inspection.domain, account, stream, consumer) for consumer in consumers}
        for asset in sorted(assets - running):
            yield from _unlisted(asset, assigned, inspection)
    for asset in sorted(asset for asset in running if _is_left_out(asset, lists[asset.account])):
        if asset in groups and (not asset.consumer or _is_durable(groups[asset], inspection)):
            yield from _not_assigned(asset, inspection)


def streams_with_listed_consumers(owned: OwnersLists, inspection: Inspection) -> tuple[Asset, ...]:
    if len(inspection.views) == len(inspection.members):
        return ()
    return tuple(
        Asset(account.domain, account.account, stream)
        for account, assigned in owned.fresh.items()
        if account.domain == inspection.domain
        for stream in assigned.consumers
    )


def _is_left_out(asset: Asset, assigned: Assigned) -> bool:
    if not asset.consumer:
        return asset.stream not in assigned.streams
    return asset.stream in assigned.consumers and asset.consumer not in assigned.consumers[asset.stream]


def _is_durable(consumer: Group, inspection: Inspection) -> bool:
    config = inspection.consumer_configs.get(consumer.asset)
    return config.durable if config else len(consumer.replicas) > 2


def _unlisted(asset: Asset, assigned: Assigned, inspection: Inspection) -> Iterator[Symptom]:
    # Unless a member is missing that may hold it, it has most likely been created since they were read.
    may_be_new = len(inspection.views) == len(inspection.members)
    if asset in assigned.recreated:
        inspection.debouncer.restart(OnlyOwnerLists(asset))
    stage = inspection.observe(OnlyOwnerLists(asset), previously_ok=may_be_new, is_routine=True)
    if stage != "transient":
        kind: SymptomKind = "unsupported" if asset.stream in assigned.unsupported else "unlisted"
        yield Symptom(kind, asset, stage == "confirmed", detail=assigned.offline.get(asset.stream, ""))


def _not_assigned(asset: Asset, inspection: Inspection) -> Iterator[Symptom]:
    for name, view in inspection.views.items():
        if own := view.groups.get(asset):
            condition = NotAssigned(asset, name, created=own.created)
            stage = inspection.observe(condition, previously_ok=True, is_routine=True)
            if stage != "transient":
                messages = 0 if asset.consumer else own.messages
                detail = "the meta leader does not list it" + (f", and it {_holds(own)}" if messages else "")
                yield Symptom("stray", asset, stage == "confirmed", name, detail, messages)


def outside_their_groups(groups: Groups, inspection: Inspection) -> Iterator[Symptom]:
    """Find the copies of streams on servers that the stream's leader does not count as members."""
    for name, view in inspection.views.items():
        for own in view.streams:
            group = groups.get(own.asset)
            if group is None or (group.leader == own.leader and group.raft_group == own.raft_group):
                continue
            if group.move or not group.reported_by_leader or name in group.members:
                continue
            stage = inspection.observe(NotAMember(own.asset, name), previously_ok=True, is_routine=True)
            if stage != "transient":
                where = f" in Raft group {own.raft_group}" if own.raft_group else ""
                detail = f"it {_holds(own)}{where}, and is no member of the group that {group.leader} leads"
                messages = 0 if own.is_same_stream(group) else own.messages
                yield Symptom("stray", own.asset, stage == "confirmed", name, detail, messages)


def _holds(copy: Group) -> str:
    return f"holds {count(copy.messages, 'message')}"
