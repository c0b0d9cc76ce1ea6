"""Chooses the safest way to rebuild a copy. docs/verify.md compares the ways."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.leaders import can_choose_leaders
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import count, listing
from nats_balance.model.snapshot import (
    MARKS_EMPTY_VOTES,
    Asset,
    Group,
    Release,
    Snapshot,
    StreamConfig,
    quorum,
)
from nats_balance.planner.holds import Hold, Holds
from nats_balance.planner.repair_targets import Targets
from nats_balance.planner.safe_moves import SafeMoves, StreamMove

_HAS_METADATA = (2, 10)
_HANDS_OVER_CONSUMERS = (2, 15)
"""Before, an R1 consumer whose server is scaled away can lose its position, or its pending acks."""


class ConsumerSettings(NamedTuple):
    replicas: int
    """0 where it follows its stream."""
    is_watcher: bool
    """It is ephemeral, in memory and without acks, so its client expects to lose it at any time."""


@dataclass(frozen=True)
class Rebuild:
    """The next change: a move of one copy, or else a scaling down to `replicas` and up again."""

    move: StreamMove | None = None
    replicas: int = 0
    hold: Hold | None = None
    """A brief one, which it must wait for."""
    risks: Sequence[str] = ()


@dataclass(frozen=True)
class Situation:
    snapshot: Snapshot
    domain: DomainFacts
    cluster: ClusterFacts
    family: Sequence[Group]
    """The stream and its consumers."""
    config: StreamConfig
    targets: Targets
    consumers: Mapping[str, ConsumerSettings]
    tiers: Sequence[str]
    """Those of its account, such as R3. Empty where one limit covers all streams."""
    unchanged_for: Mapping[Asset, float]

    @property
    def stream(self) -> Group:
        return next(group for group in self.family if not group.asset.consumer)

    @property
    def oldest(self) -> Release:
        return min(server.release for server in self.domain.members.values())

    @property
    def can_choose_leader(self) -> bool:
        return can_choose_leaders(self.domain.members.values(), {self.domain.name})


def next_rebuild(situation: Situation) -> Rebuild:
    """Raises UnanswerableError, with what would make a rebuild possible."""
    asset, source = situation.stream.asset, situation.targets.to_rebuild[0]
    holds = Holds(situation.snapshot, situation.domain, situation.unchanged_for, for_repair=True)
    safe_moves = SafeMoves(situation.domain, situation.cluster, (), holds)
    stream = safe_moves.layout.streams.get(asset)
    if stream is None:
        raise UnanswerableError(f"the config of {asset} could not be read")
    if len(stream.members) != stream.config.replicas:
        raise UnanswerableError(
            f"{asset} does not have all its members; `nats-balance check` says what to do"
        )
    if hold := safe_moves.lasting_hold(stream, source):
        raise UnanswerableError(f"a new copy of {asset} cannot be made now: {hold}")
    if not safe_moves.has_candidate(stream, source):
        replicas = _replicas_while_scaled_down(situation)
        risks = _risks_of_scaling(situation, replicas)
        return Rebuild(None, replicas, holds.of(stream.group, stream.config, source), risks)
    # Scaling is no way out then, because NATS could put the new copy on that same server.
    moves = safe_moves.moves(stream, source)
    if not moves:
        raise UnanswerableError(f"the copy on {source} cannot move: {safe_moves.why_no_move(stream, source)}")
    move = min(moves, key=lambda own: (own.crowds_a_zone, not own.is_steered))
    return Rebuild(move, hold=move.hold, risks=_risks_of_moving(situation))


def _risks_of_moving(situation: Situation) -> list[str]:
    leaving = _single_consumers(situation, on=situation.targets.to_rebuild, watchers=False)
    if not leaving or situation.oldest >= MARKS_EMPTY_VOTES:
        return []
    risk = f"before NATS 2.12, a move now and then rewinds an R1 consumer such as {listing(leaving, 3)}"
    return _once_accepted([risk], situation, "Give that consumer more replicas")


def _replicas_while_scaled_down(situation: Situation) -> int:
    stream, faults = situation.stream, situation.targets.faults
    replicas = len(stream.members) - 1
    # NATS chooses who stays. A member that stores nothing would then stop the stream.
    cannot_stay = any(fault.kind in ("stalled", "adrift") for fault in faults)
    is_unheard = any(own.contact != "heard" for group in situation.family for own in group.replicas)
    # A step-down by chance could hit a copy that ends elsewhere, and the others would then follow that.
    cannot_lead = any(own.kind == "surplus" or own.leader_is_blank for own in stream.faults)
    has_no_tier = bool(situation.tiers) and f"R{replicas}" not in situation.tiers
    if cannot_stay or is_unheard or has_no_tier or (cannot_lead and not situation.can_choose_leader):
        return 1
    return replicas


def _risks_of_scaling(situation: Situation, replicas: int) -> list[str]:
    if situation.oldest < _HAS_METADATA:
        raise UnanswerableError(
            "before NATS 2.10 an interrupted repair would leave no trace. Add a server, or upgrade NATS"
        )
    risks, members = [], situation.stream.members
    if replicas == 1 and situation.oldest < MARKS_EMPTY_VOTES:
        risks.append(
            "with no spare server it must go down to one replica, and before NATS 2.12 the scale-up from "
            "there can elect an empty copy, above all under load"
        )
    if situation.oldest >= _HANDS_OVER_CONSUMERS:
        return _once_accepted(risks, situation, "Add a server")
    if at_risk := _single_consumers(situation, on=members, watchers=False):
        risks.append(
            "with no spare server it must be scaled, which before NATS 2.15 can make an R1 consumer such as "
            f"{listing(at_risk, 3)} repeat messages, or skip those that are not acknowledged"
        )
    if outvoted := _consumers_that_new_members_could_outvote(situation, replicas):
        risks.append(
            "with no spare server it must be scaled, which before NATS 2.15 can make a consumer with fewer "
            f"replicas than its stream, such as {listing(outvoted, 3)}, start again from the beginning"
        )
    step = "Add a server"
    if at_risk or outvoted:
        step += ", give that consumer as many replicas as its stream"
    risks = _once_accepted(risks, situation, step)
    if watchers := _single_consumers(situation, on=members, watchers=True):
        risks.append(f"{count(len(watchers), 'ordered consumer')} may start again, as at a server's restart.")
    return risks


def _consumers_that_new_members_could_outvote(situation: Situation, replicas: int) -> list[str]:
    """A consumer that loses a member gets a random set of the stream's, and the new ones have no state."""
    names = []
    for group in situation.family:
        size = min(group.size, replicas)
        others = len(situation.stream.members) - group.size
        if group.asset.consumer and group.size > 1 and others >= quorum(size):
            names.append(group.asset.consumer)
    return names


def _single_consumers(situation: Situation, on: Collection[str], watchers: bool) -> list[str]:
    groups = (own for own in situation.family if own.size == 1 and own.members[0] in on)
    settings = {own.asset.consumer: situation.consumers.get(own.asset.consumer) for own in groups}
    return [name for name, own in settings.items() if own and own.is_watcher == watchers]


def _once_accepted(risks: list[str], situation: Situation, step: str) -> list[str]:
    asset = situation.stream.asset
    if risks and asset not in situation.domain.record.accepted:
        raise UnanswerableError(f"{'; and '.join(risks)}. {step}, or give --accept {asset}")
    return [f"You accepted this risk: {risk}." for risk in risks]
