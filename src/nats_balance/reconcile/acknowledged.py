"""Explains the differences between copies of a work queue or an interest stream, from its consumers' acks.

A follower on a newer version than a 2.10 leader does not remove what is acknowledged. And from 2.11 until
2.14, sourcing from an interest stream removes messages from the leader's copy alone.
"""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from nats_balance.common.text import count
from nats_balance.model.snapshot import Asset, Copy, Fault, Group, StreamConfig
from nats_balance.reconcile.copy_differences import figures_of
from nats_balance.reconcile.inspection import Inspection, Surplus
from nats_balance.reconcile.server_view import Acks

_SOURCING_DRAINS_THE_LEADER = (2, 11), (2, 14)


class _Acked(NamedTuple):
    up_to: int
    """No consumer needs a message up to this sequence."""
    most_removed: int
    """How many messages the acks can have removed."""
    covers_every_subject: bool
    """Otherwise a message may be waiting for a consumer that does not exist yet."""


def with_acks_considered(groups: dict[Asset, Group], inspection: Inspection) -> dict[Asset, Group]:
    """Change the faults that acks explain, in place."""
    queues = [
        stream
        for asset, config in inspection.stream_configs.items()
        if config.acks_remove
        and (stream := groups.get(asset))
        and any(map(_is_about_messages, stream.faults))
    ]
    if not queues:
        return groups
    consumers = defaultdict(list)
    for asset, group in groups.items():
        if asset.consumer:
            consumers[asset.parent].append(group)
    for stream in queues:
        _follow_surpluses(stream, inspection)
        config = inspection.stream_configs[stream.asset]
        acked = _acked(stream, config, consumers[stream.asset], inspection)
        faults = _explained(stream, acked, inspection) if acked else stream.faults
        if config.interest and (follower := _draining_follower(stream, inspection)):
            faults = tuple(replace(f, sourced_by=follower) if _is_about_messages(f) else f for f in faults)
        groups[stream.asset] = replace(stream, faults=faults)
    return groups


def _follow_surpluses(stream: Group, inspection: Inspection) -> None:
    """Remember since when each copy has lost nothing, judging by how much more it holds than the emptiest.

    The copies are read at different moments, so each is compared with the others' figures of the other poll.
    """
    before = inspection.before(stream)
    earlier = {copy.server: _removed(copy) for copy in before.copies} if before else {}
    for copy in stream.copies:
        key = stream.asset, inspection.members[copy.server].id
        known = inspection.previous.surpluses.get(key)
        if copy.server not in earlier:
            continue
        at_least = max(earlier.values()) - _removed(copy)
        at_most = max(map(_removed, stream.copies)) - earlier[copy.server]
        if known is None or at_most < known.messages:
            known = Surplus(at_least, copy.last_seq)
        inspection.remembered.surpluses[key] = Surplus(max(at_least, known.messages), known.since_sequence)


def _may_lack(stream: Asset, copy: Copy, needed_from: int, inspection: Inspection) -> bool:
    """Its holes could be a lost block, which matters until the acks have passed it."""
    surplus = inspection.remembered.surpluses.get((stream, inspection.members[copy.server].id))
    return bool(figures_of(copy).holes) and (surplus is None or surplus.since_sequence >= needed_from)


def _is_about_messages(fault: Fault) -> bool:
    return fault.kind in ("diverged", "surplus") and not fault.other_history


def _acked(
    stream: Group, config: StreamConfig, consumers: list[Group], inspection: Inspection
) -> _Acked | None:
    """None if nothing shows that any message is acknowledged."""
    if not consumers:
        return _Acked(stream.last_seq, stream.last_seq, True) if config.interest else None
    progress: list[Acks] = []
    for consumer in consumers:
        leader = inspection.views.get(consumer.leader or "")
        if leader is None or consumer.asset not in leader.acks:
            return None
        progress.append(leader.acks[consumer.asset])
    # A consumer with a filter stays at its own last message while it has nothing to do.
    busy = [acks.floor for acks in progress if not acks.is_idle]
    configs = [inspection.consumer_configs.get(consumer.asset) for consumer in consumers]
    up_to = min(busy) if busy else max(acks.floor for acks in progress)
    removed = [acks.delivered - acks.awaited if acks.awaited else acks.floor for acks in progress]
    return _Acked(
        up_to,
        # An interest stream removes a message only after its last consumer has acknowledged it.
        most_removed=max(up_to, min(removed) if config.interest else max(removed)),
        covers_every_subject=config.interest or any(own and not own.filtered for own in configs),
    )


def _explained(stream: Group, acked: _Acked, inspection: Inspection) -> tuple[Fault, ...]:
    """Return the stream's faults, without blame for a copy that differs only in acknowledged messages."""
    before = inspection.before(stream)
    at_fault = {fault.server for fault in stream.faults if not _is_about_messages(fault)}
    copies = [copy for copy in stream.copies if copy.server not in at_fault]
    # The consumers may have been read before the copies, so the acks must cover the previous poll's figures.
    earlier = [copy for copy in before.copies if copy.server not in at_fault] if before else []
    if not copies or not earlier or not all(_lacks_only_acked(copy, acked) for copy in earlier):
        return stream.faults
    most_removed = max(map(_removed, earlier))
    needed_from = max(figures_of(copy).start for copy in earlier)
    # On a busy queue, a few kept messages show only in where the copy starts.
    fuller = [own for own in copies if _removed(own) < most_removed or figures_of(own).start < needed_from]
    if not fuller:
        return stream.faults
    nothing_is_needed = acked.covers_every_subject and acked.up_to >= max(own.last_seq for own in earlier)
    if not nothing_is_needed and any(_may_lack(stream.asset, own, needed_from, inspection) for own in fuller):
        purge = acked.up_to if acked.covers_every_subject else 0
        return tuple(
            replace(own, acked_up_to=purge) if _is_about_messages(own) else own for own in stream.faults
        )
    kept = (
        Fault(copy.server, "keeps_acked", _what_it_keeps(copy, copies), acked_up_to=needed_from - 1)
        for copy in fuller
    )
    return (*(fault for fault in stream.faults if not _is_about_messages(fault)), *kept)


def _what_it_keeps(copy: Copy, copies: list[Copy]) -> str:
    fewest = min(own.messages for own in copies)
    if copy.messages > fewest:
        return f"it holds {count(copy.messages, 'message')}, and another copy {fewest:,}"
    latest = max(figures_of(own).start for own in copies)
    return f"it starts at sequence {figures_of(copy).start}, and another copy at {latest}"


def _lacks_only_acked(copy: Copy, acked: _Acked) -> bool:
    return figures_of(copy).start - 1 <= acked.up_to and _removed(copy) <= acked.most_removed


def _removed(copy: Copy) -> int:
    return figures_of(copy).removed


def _draining_follower(stream: Group, inspection: Inspection) -> str:
    """Name a stream that sources or mirrors this one, if that empties the leader on its version."""
    first, fixed = _SOURCING_DRAINS_THE_LEADER
    if not first <= inspection.views[stream.leader or ""].server.release < fixed:
        return ""
    followers = (
        str(follower)
        for view in inspection.views.values()
        for follower, origins in view.origins.items()
        if any((own.account, own.stream) == (stream.asset.account, stream.asset.stream) for own in origins)
    )
    return min(followers, default="")
