"""The plan that a repair shows before it asks: its steps, and what is at risk."""

from collections.abc import Sequence
from dataclasses import dataclass

from nats_balance.common.text import count, listing, size
from nats_balance.model.snapshot import Group
from nats_balance.model.verification import StreamResult
from nats_balance.planner.rebuild import Rebuild, Situation

_ELECTIONS = "Publishers and consumers can see a timeout at each change of leader."


@dataclass(frozen=True)
class RepairPlan:
    stream: Group
    steps: Sequence[str]
    risks: Sequence[str]


def plan_repair(situation: Situation, result: StreamResult, rebuild: Rebuild | None) -> RepairPlan:
    """`rebuild` is None if an earlier run has left the stream at fewer replicas, which comes first."""
    stream, targets, config = situation.stream, situation.targets, situation.config
    steps, risks = [], []
    if stream.leader not in targets.good:
        steps.append(f"Move its leader from {stream.leader} to a server with a good copy.")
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
            risks += _effects_of_scaling(situation, rebuild.replicas if rebuild else len(stream.members))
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


def _effects_of_scaling(situation: Situation, replicas: int) -> list[str]:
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
