"""Counts one group's elections from advisories, Raft terms and leader changes, each election once.

Advisories and leader changes are counted at once and credited. When the group's term is next read,
only the part of its rise that was not credited is added.
"""

from typing import Literal

from msgspec import Struct

from nats_balance.model.evidence import Advisory, Term
from nats_balance.model.snapshot import Group, quorum


class TermContext(Struct, frozen=True, gc=False):
    """What happened around a group since its term was last read."""

    heard_all: bool
    """Every advisory reached us."""
    listening: bool
    member_missed: bool
    member_returned: bool
    outages: int
    """Stalls and isolations of its members whose election, if there was one, has not been counted."""


class ElectionCounter(Struct, gc=False):
    group: Group
    """As last seen."""
    leader: str | None
    """None after a spell without one; empty when the next one seen proves no election."""
    since: str = ""
    term: int = 0
    """The leader's term when last read; 0 before that."""
    term_at: float = 0
    credited: int = 0
    runaway: bool = False
    lost_leader: bool = False
    """An announced election was no handover, so votes may have failed before it."""
    awaited: Literal["counted", "uncounted"] | None = None
    """A poll saw the newest election before its advisory arrived."""
    seen_at: float = 0
    counted_at: float = 0
    last_leader: str | None = None
    """The winner of the last election that was counted, also during a spell without a leader."""

    def is_undisturbed_by(self, group: Group) -> bool:
        """Whether this poll shows no election. True for nearly every group, so it is asked first."""
        same_tenure = group.leader == self.leader and group.leader_since == self.since
        return (
            same_tenure
            and not self.awaited
            and group.raft_group == self.group.raft_group
            and group.created == self.group.created
        )

    def is_same_incarnation(self, group: Group) -> bool:
        if group.raft_group and self.group.raft_group:
            return group.raft_group == self.group.raft_group
        return group.created == self.group.created

    def by_advisories(self, advisories: list[Advisory]) -> int:
        # The meta advisory names its leader by peer id, so its name cannot be compared.
        is_meta = not self.group.asset.stream
        late = bool(self.awaited) and (is_meta or self.leader in (None, advisories[0].leader))
        elections = len(advisories)
        self.credited += len(advisories)
        if late:
            self.credited -= 1
            if self.awaited == "counted":
                elections -= 1
        self.leader, self.since, self.awaited = "" if is_meta else advisories[-1].leader, "", None
        return elections

    def by_leader(self, group: Group, answered: frozenset[str]) -> int:
        """Count elections by changes of leader. A lower bound: A to B to A between polls is one at most."""
        if group.leader is None:
            if self.leader in answered:
                self.leader = None
            return 0
        new_tenure = bool(self.since and group.leader_since and self.since != group.leader_since)
        changed = self.leader != "" and (group.leader != self.leader or new_tenure)
        self.leader, self.since = group.leader, group.leader_since or ("" if changed else self.since)
        if changed:
            self.credited += 1
            self.awaited = "counted"
        return int(changed)

    def is_stale(self, term: Term) -> bool:
        """Whether the term comes from a deposed leader that does not know it yet."""
        if term.leader_term < self.term:
            rebuilt = term.highest < self.term and term.reporters >= quorum(len(self.group.replicas))
            return not rebuilt
        return term.leader_term == self.term and term.leader != self.leader and term.highest > self.term

    def by_term(self, term: Term, around: TermContext, now: float) -> int:
        changed = self.leader != "" and term.leader != self.leader
        unexplained = term.leader_term - self.term - self.credited if self.term else int(changed)
        inflated = self.runaway or term.runaway or around.member_returned
        if unexplained <= 0:
            elections = 0
        elif around.heard_all:
            elections = int(changed)
        elif inflated or around.member_missed:
            # Failed votes raise the term too, so count what is certain, or one for each outage.
            in_gap = around.listening and not (inflated or self.lost_leader)
            elections = int(changed or not self.credited or in_gap)
            elections = max(elections, min(unexplained, around.outages - self.credited))
        else:
            elections = unexplained
        if unexplained > 0 and not (elections and self.credited and not changed):
            self.awaited = "counted" if elections else "uncounted"
        self.leader, self.since, self.lost_leader = term.leader, "", False
        self.term, self.term_at, self.credited, self.runaway = term.leader_term, now, 0, term.runaway
        return elections
