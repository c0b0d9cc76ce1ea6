"""Finds the streams that are moving between servers.

A server can drop the old copy of a replicated stream long before the new one is filled. From then on nothing
says that there was a move, so it is remembered from poll to poll.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from nats_balance.model.peers import is_stand_in
from nats_balance.model.snapshot import Asset, Group, OngoingMove
from nats_balance.reconcile.inspection import Inspection


def with_ongoing_move(stream: Group, inspection: Inspection) -> Group:
    """Return the stream with the move that a server declares, or that a change of its members shows.

    The stream must have its faults already, because they show whether the new copy is complete.
    """
    has_extra_members = len(stream.replicas) > stream.size
    if not (stream.move or has_extra_members or stream.faults or stream.asset in inspection.previous.moving):
        return stream
    before = inspection.previous.groups.get(stream.asset)
    if before and (not before.is_same_stream(stream) or before.size != stream.size):
        before = None
    clues = [stream.move, before and before.move, before and change_of_members(before, stream)]
    leaving = {name for clue in clues if clue for name in clue.leaving}
    arriving = {name for clue in clues if clue for name in clue.arriving}
    if not (stream.move or has_extra_members):
        is_repair = any(name not in inspection.members for name in leaving)
        if is_repair or not _is_being_filled(stream, arriving, inspection):
            return stream
    return replace(stream, move=OngoingMove(tuple(sorted(leaving - arriving)), tuple(sorted(arriving))))


def propagate_moves_to_consumers(groups: Mapping[Asset, Group]) -> list[Group]:
    """Give each consumer the move of its stream."""
    moving = {asset: group.move for asset, group in groups.items() if group.move}
    if not moving:
        return list(groups.values())
    return [
        replace(group, move=moving[asset.parent]) if asset.parent in moving else group
        for asset, group in groups.items()
    ]


def change_of_members(before: Group, now: Group) -> OngoingMove | None:
    """Return the move that a new member shows. None unless the group had all its members before."""
    old, new = set(before.members), set(now.members)
    if new <= old or len(old) < before.size or any(map(is_stand_in, old | new)):
        return None
    return OngoingMove(tuple(sorted(old - new)), tuple(sorted(new - old)))


def _is_being_filled(stream: Group, arriving: set[str], inspection: Inspection) -> bool:
    # Its leader calls a copy current from the start, so only its own server can show that it is complete.
    if any(name in arriving and name not in inspection.views for name in stream.members):
        return True
    if any(fault.server in arriving and not fault.is_harmless for fault in stream.faults):
        return True
    return any(
        replica.server in arriving and (replica.contact != "heard" or (replica.lag and not replica.current))
        for replica in stream.replicas
    )
