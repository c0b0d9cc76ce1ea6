"""Why a group is short of healthy members. The checks and the gates give their advice from this."""

from typing import Literal, NamedTuple

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.health import fault_of
from nats_balance.model.snapshot import Fault, Replica

CauseKind = Literal[
    "down",
    "behind",
    "out_of_touch",
    "stalled",
    "not_running",
    "expired",
    "diverged",
    "surplus",
    "only_copy",
    "may_keep_acked",
    "sourced",
    "cut_off",
    "stale_peer",
    "uncounted_peer",
    "dropped",
    "in_repair",
    "old_peer",
    "new_peer",
    "empty_peer",
    "unwell",
    "crashes",
]
"""
expired: it does not run, and its account has expired.
only_copy: it has the stream's messages, and the others have elected a leader that never had any.
may_keep_acked: it differs, and a purge of acknowledged messages would show whether in more than those.
sourced: it differs, because a stream that sources from it empties the leader's copy.
stale_peer: Raft counts a member that has left.
uncounted_peer: Raft has left a member out.
dropped: it has fewer members than it should.
in_repair: the same, because a repair is under way or was interrupted.
old_peer, new_peer: a server before NATS 2.12 does not count the vote of a newer one whose log is empty. So an
R2 memory stream elects no leader after one of its servers is upgraded.
empty_peer: an R2 memory stream elects no leader, as one copy is empty and Raft counts a member that has left.
unwell: its server has stalled in other groups. If that misses a scale-up, the new copies start empty.
crashes: its server is too old for an entry that a newer leader of a mirror may send.
"""


class Cause(NamedTuple):
    kind: CauseKind
    server: str | None = None
    fault: Fault | None = None


def causes_in(cohort: Cohort, domain: DomainFacts) -> list[Cause]:
    """Return one for each member that is neither healthy nor in doubt."""
    if cohort.healthy is None:
        at_fault = cohort.not_running
    else:
        at_fault = set(cohort.members) - cohort.unsure - cohort.healthy
    return [cause_of(own, cohort, domain) for own in cohort.sample.replicas if own.server in at_fault]


def causes_without(name: str, cohort: Cohort, domain: DomainFacts) -> list[Cause]:
    """Return what keeps the other members from standing in for this one. There is always some cause."""
    causes = causes_in(cohort, domain)
    # A leader takes 10 s to miss a dead member.
    causes += [Cause("down", member) for member in cohort.members if member in domain.not_ready]
    causes = [own for own in causes if own.server != name or (own.fault and own.fault.kind == "surplus")]
    if cohort.sample.raft_size:
        causes.append(Cause("stale_peer"))
    if not causes and cohort.undercounting:
        causes = [Cause("uncounted_peer")]
    if not causes and domain.record.confirmed_cuts:
        causes = [Cause("cut_off", domain.record.confirmed_cuts[0].first)]
    return list(dict.fromkeys(causes)) or [why_short(cohort)]


def why_short(cohort: Cohort) -> Cause:
    """Return the cause for a group that has too few members."""
    return Cause("in_repair" if cohort.sample.in_repair else "dropped")


def cause_of(replica: Replica, cohort: Cohort, domain: DomainFacts) -> Cause:
    name, fault = replica.server, fault_of(cohort.sample, replica.server)
    if name not in domain.members or domain.members[name].state != "ready":
        return Cause("down", name)
    if fault and (kind := kind_of(fault)):
        accounts = {group.asset.account for group in cohort.groups}
        return Cause(
            "expired" if kind == "not_running" and accounts <= domain.expired_accounts else kind, name, fault
        )
    cuts = domain.record.confirmed_cuts
    if name in cohort.cut_off or any({cut.first, cut.second} == {name, cohort.leader} for cut in cuts):
        return Cause("cut_off", name)
    if replica.contact != "heard" or (fault and fault.kind == "adrift"):
        return Cause("out_of_touch", name)
    return Cause("behind", name)


def kind_of(fault: Fault) -> CauseKind | None:
    """None for a fault that time alone may fix."""
    if fault.kind in ("stalled", "not_running"):
        return fault.kind
    if fault.leader_is_blank:
        return "only_copy"
    if fault.kind in ("diverged", "surplus"):
        return "sourced" if fault.sourced_by else "may_keep_acked" if fault.acked_up_to else fault.kind
    return None
