"""Chooses the safest way to rebuild a copy. docs/verify.md compares the ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nats_balance.analysis.facts import ClusterFacts, DomainFacts
from nats_balance.analysis.leaders import can_choose_leaders
from nats_balance.analysis.lookup import UnanswerableError
from nats_balance.common.text import count, listing, size
from nats_balance.model.snapshot import MARKS_EMPTY_VOTES, Asset, Group, Release, Snapshot, StreamConfig
from nats_balance.model.verification import StreamResult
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
class RepairPlan:
    stream: Group
    steps: Sequence[str]
    risks: Sequence[str]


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
        replicas, risks = _scaling(situation)
        return Rebuild(None, replicas, holds.of(stream.group, stream.config, source), risks)
    # Scaling is no way out then, because NATS could put the new copy on that same server.
    moves = safe_moves.moves(stream, source)
    if not moves:
        raise UnanswerableError(f"the copy on {source} cannot move: {safe_moves.why_no_move(stream, source)}")
    move = min(moves, key=lambda own: (own.crowds_a_zone, not own.is_steered))
    return Rebuild(move, hold=move.hold)


def _scaling(situation: Situation) -> tuple[int, list[str]]:
    stream, faults = situation.stream, situation.targets.faults
    if situation.oldest < _HAS_METADATA:
        raise UnanswerableError(
            "before NATS 2.10 an interrupted repair would leave no trace. Add a server, or upgrade NATS"
        )
    replicas = len(stream.members) - 1
    # NATS chooses who stays. A member that stores nothing would then stop the stream.
    cannot_stay = any(fault.kind in ("stalled", "adrift") for fault in faults)
    is_unheard = any(own.contact != "heard" for group in situation.family for own in group.replicas)
    # A step-down by chance could hit a copy that ends elsewhere, and the others would then follow that.
    cannot_lead = any(own.kind == "surplus" or own.leader_is_blank for own in stream.faults)
    has_no_tier = bool(situation.tiers) and f"R{replicas}" not in situation.tiers
    if cannot_stay or is_unheard or has_no_tier or (cannot_lead and not situation.can_choose_leader):
        replicas = 1
    risks = []
    if replicas == 1 and situation.oldest < MARKS_EMPTY_VOTES:
        risks.append(
            "it must go down to one replica, and before NATS 2.12 the scale-up from there can elect an empty "
            "copy, above all under load"
        )
    single = [own.asset.consumer for own in situation.family if own.asset.consumer and own.size == 1]
    single = [
        name for name in single if name in situation.consumers and situation.oldest < _HANDS_OVER_CONSUMERS
    ]
    watchers = [name for name in single if situation.consumers[name].is_watcher]
    if at_risk := [name for name in single if name not in watchers]:
        risks.append(
            f"before NATS 2.15, scaling can make the R1 consumer {listing(at_risk, 3)} repeat messages, "
            "or skip those that are not acknowledged; with more replicas it would not"
        )
    if risks and stream.asset not in situation.domain.record.accepted:
        raise UnanswerableError(
            f"{stream.asset} has no spare server, so it must be scaled down and up. "
            f"But {'. And '.join(risks)}. Add a server, or give --accept {stream.asset}"
        )
    risks = [f"As was accepted, {risk}." for risk in risks]
    if watchers:
        risks.append(f"{count(len(watchers), 'ordered consumer')} may start again, as at a server's restart.")
    return replicas, risks


def plan_repair(situation: Situation, result: StreamResult, rebuild: Rebuild | None) -> RepairPlan:
    """`rebuild` is None if an earlier run has left the stream at fewer replicas, which comes first."""
    stream, targets, config = situation.stream, situation.targets, situation.config
    steps, risks = [], []
    if stream.leader not in targets.good:
        steps.append(f"Let a good copy lead in place of that on {stream.leader}.")
    if rebuild is None:
        steps.append(f"Finish the earlier repair: put {config.before_repair} replicas back.")
    if targets.to_rebuild:
        damaged, copy = listing(targets.to_rebuild), size(stream.bytes)
        if rebuild and rebuild.hold:
            steps.append(f"Wait, because {rebuild.hold}.")
        if rebuild and rebuild.move:
            steps.append(
                f"Move the copy on {damaged} to a spare server, which copies {copy} from the leader."
            )
            risks.append("No good copy is dropped. The stream can end up on other servers than now.")
        else:
            steps.append(
                f"Scale it down{f' to {rebuild.replicas}' if rebuild else ''} and up again, which "
                f"copies {copy} from the leader, until the copy on {damaged} has been replaced."
            )
            risks += _risks_of_scaling(situation, rebuild.replicas if rebuild else len(stream.members))
    steps.append("Verify it again after each new copy.")
    if dropped := [
        own for own in result.copies if own.server in targets.to_rebuild and own.differing + own.extra
    ]:
        risks += [
            f"{own.server} loses {count(own.differing + own.extra, 'message')} that no good copy has."
            for own in dropped
        ]
    if config.acks_remove:
        risks.append("Only its leader can be read, so the copies are compared by their counts alone.")
    return RepairPlan(stream, steps, [*risks, *(rebuild.risks if rebuild else ()), _ELECTIONS])


_ELECTIONS = "Publishers and consumers can see a timeout at each change of leader."


def _risks_of_scaling(situation: Situation, replicas: int) -> list[str]:
    good = min(replicas, max(1, len(situation.targets.good) - 1))
    risks = [
        f"There is no spare server, and NATS chooses which copy goes. For a while the stream may have only "
        f"{good} good {'copy' if good == 1 else 'copies'}, so no server must stop."
    ]
    if not situation.can_choose_leader:
        risks.append("Before NATS 2.11 a step-down has no target, so a damaged copy can lead for a moment.")
        if any(own.asset.consumer and own.size > 1 for own in situation.family):
            risks.append(
                "On NATS 2.10, a consumer's Raft group can come out counting two members. `check` reports "
                "that after the upgrade with which it starts to matter."
            )
    return risks
