"""What stops when given servers are lost."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.health import connected_count
from nats_balance.model.snapshot import Group, Kind, Server, quorum


@dataclass
class Outage:
    meta_has_quorum: bool | None = True
    """None when that is unknown."""
    without_quorum: list[Cohort] = field(default_factory=list)
    unreplicated: list[Cohort] = field(default_factory=list)
    uncertain: list[Cohort] = field(default_factory=list)


def groups_in(cohorts: Iterable[Cohort]) -> list[Group]:
    return sorted((group for cohort in cohorts for group in cohort.groups), key=lambda group: group.asset)


def count_groups(cohorts: Iterable[Cohort], kind: Kind | None = None) -> int:
    return sum(len(cohort.groups) for cohort in cohorts if kind in (None, cohort.kind))


class Spare(NamedTuple):
    """Healthy members beyond a quorum; below zero where it falls short."""

    surely: int
    at_best: int


def spare_members(cohort: Cohort, domain: DomainFacts, lost: Collection[str]) -> Spare:
    # A leader takes 10 s to miss a dead member, so one that does not answer us is not counted on.
    running = {
        member
        for member in cohort.members
        if member not in domain.members or domain.members[member].state in ("ready", "uncovered")
    }
    left = running.difference(lost)
    if cohort.kind == "meta":
        left = domain.voters(left)
    needed = quorum(cohort.voters)
    if cohort.healthy is None:
        unnamed = cohort.voters - len(cohort.members)
        return Spare(-needed, len(left - cohort.not_running) + unnamed - needed)
    if not running.isdisjoint(lost):
        # Such a member calls elections that it cannot win, and each one holds up those of the others.
        left -= cohort.undercounting
    # Whether a missing route matters depends on who is left.
    complete = (cohort.healthy | cohort.cut_off) & left
    hopeful = complete | (cohort.unsure & left)
    return Spare(
        surely=connected_count(complete, domain.record.cuts) - needed,
        at_best=connected_count(hopeful, domain.record.confirmed_cuts) - needed,
    )


def keeps_quorum(cohort: Cohort, domain: DomainFacts, lost: Collection[str]) -> bool | None:
    spare = spare_members(cohort, domain, lost)
    if spare.surely >= 0:
        return True
    return None if spare.at_best >= 0 else False


def outage(domain: DomainFacts, lost: Collection[str], among: Iterable[Cohort] | None = None) -> Outage:
    """`among` leaves out cohorts that are known to be unharmed."""
    result = Outage()
    if domain.record.clustered:
        result.meta_has_quorum = keeps_quorum(domain.meta, domain, lost) if domain.meta else None
    for cohort in domain.cohorts if among is None else among:
        if not cohort.replicated:
            if any(member in lost for member in cohort.members):
                result.unreplicated.append(cohort)
        elif (keeps := keeps_quorum(cohort, domain, lost)) is None:
            result.uncertain.append(cohort)
        elif not keeps:
            result.without_quorum.append(cohort)
    return result


def zones(domain: DomainFacts) -> dict[str, list[str]] | None:
    """The members in each zone; None while any member's zone is unknown."""
    if domain.unnamed or not all(server.zone for server in domain.members.values()):
        return None
    found: dict[str, list[str]] = {}
    for server in sorted(domain.members.values(), key=lambda server: server.zone):
        found.setdefault(server.zone, []).append(server.name)
    return found


def certain_outage(
    domain: DomainFacts, lost: Collection[str], among: Iterable[Cohort] | None = None
) -> Outage | None:
    """The outage, only if nothing about it is in doubt."""
    if any(name in lost or domain.may_be_well(name) for name in domain.not_ready):
        return None
    result = outage(domain, lost, among)
    return None if result.uncertain or result.meta_has_quorum is None else result


@dataclass(frozen=True)
class Loss:
    """The loss of one server or one zone."""

    domain: str
    name: str
    server: Server | None
    """None for a zone."""
    outage: Outage | None
    """None when it is in doubt."""


def single_losses(domain: DomainFacts) -> list[Loss]:
    if not domain.record.clustered:
        return []
    # One server's loss changes nothing for a group that it is no member of, or that can spare any member.
    ailing: list[Cohort] = []
    fragile = defaultdict(list)
    for cohort in domain.cohorts:
        spare = spare_members(cohort, domain, ()).surely if cohort.replicated else 0
        if spare < 0:
            ailing.append(cohort)
        elif spare == 0 or domain.record.cuts or cohort.undercounting:
            for name in cohort.members:
                fragile[name].append(cohort)
    losses = [
        Loss(domain.name, name, server, certain_outage(domain, {name}, [*ailing, *fragile[name]]))
        for name, server in domain.members.items()
    ]
    return losses + [
        Loss(domain.name, zone, None, certain_outage(domain, set(members)))
        for zone, members in (zones(domain) or {}).items()
    ]
