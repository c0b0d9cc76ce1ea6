"""Shortens a plan, so that a stream is not copied to a server and then on to another."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nats_balance.model.snapshot import Asset
from nats_balance.planner.safe_moves import SafeMoves, StreamMove


class _Leg(NamedTuple):
    asset: Asset
    source: str
    destination: str


def without_detours(moves: list[StreamMove], safe_moves: SafeMoves) -> list[StreamMove]:
    """Return the fewest of the moves' legs that safely lead to the same layout, which it must be in."""
    by_stream = defaultdict(list)
    for move in moves:
        by_stream[move.group.asset].append(move)
    shortcuts = {
        asset: direct for asset, own in by_stream.items() if len(direct := _direct_legs(own)) < len(own)
    }
    if not shortcuts:
        return moves
    _undo(moves, safe_moves)
    while shortcuts:
        made, stuck = _make(_legs(moves, shortcuts), safe_moves)
        if not stuck:
            return made
        _undo(made, safe_moves)
        # These need their detours. If others are stuck, it is not known whose detour they needed.
        for asset in shortcuts.keys() & stuck or set(shortcuts):
            del shortcuts[asset]
    for move in moves:
        safe_moves.layout.move(safe_moves.layout.streams[move.group.asset], move.source, move.destination)
    return moves


def _direct_legs(moves: Sequence[StreamMove]) -> list[_Leg]:
    """Join one stream's moves where one leaves the server that another reaches."""
    legs: list[_Leg] = []
    for move in moves:
        source, destination = move.source, move.destination
        if arrival := next((leg for leg in legs if leg.destination == source), None):
            legs.remove(arrival)
            source = arrival.source
        if departure := next((leg for leg in legs if leg.source == destination), None):
            legs.remove(departure)
            destination = departure.destination
        if source != destination:
            legs.append(_Leg(move.group.asset, source, destination))
    return legs


def _legs(moves: Sequence[StreamMove], shortcuts: dict[Asset, list[_Leg]]) -> list[_Leg]:
    legs, left = [], {asset: list(own) for asset, own in shortcuts.items()}
    for move in moves:
        asset = move.group.asset
        if asset not in left:
            legs.append(_Leg(asset, move.source, move.destination))
        elif left[asset]:
            legs.append(left[asset].pop(0))
    return legs


def _make(legs: list[_Leg], safe_moves: SafeMoves) -> tuple[list[StreamMove], Collection[Asset]]:
    """Make each leg as soon as it is safe. Also returns the streams of those that never are."""
    layout, made = safe_moves.layout, list[StreamMove]()
    while True:
        waiting, legs = legs, []
        for leg in waiting:
            stream, move = layout.streams[leg.asset], None
            if leg.source in stream.members:
                move = safe_moves.move_to(stream, leg.source, layout.hosts[leg.destination])
            if move:
                layout.move(stream, leg.source, leg.destination)
                made.append(move)
            else:
                legs.append(leg)
        if len(legs) in (0, len(waiting)):
            return made, {leg.asset for leg in legs}


def _undo(moves: Sequence[StreamMove], safe_moves: SafeMoves) -> None:
    for move in reversed(moves):
        safe_moves.layout.move(safe_moves.layout.streams[move.group.asset], move.destination, move.source)
