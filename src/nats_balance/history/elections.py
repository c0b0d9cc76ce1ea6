"""Finds the elections between one poll and the next."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from msgspec import Struct

from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import count_groups
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.history.election_counter import ElectionCounter, TermContext
from nats_balance.history.lifecycle import Lifecycle
from nats_balance.model.evidence import META_GROUP, Advisory, Evidence, Term
from nats_balance.model.peers import peer_id
from nats_balance.model.snapshot import Asset, Group, quorum

TERMS_LATE_SECONDS = 150
"""Terms are read in turns, so an election can show this late."""

# The merge leaves out a group under 10 s old that has no leader, taking it for one being created.
_LINGER_SECONDS = 12
_MOST_CHANGES = 100
_WAKING_SECONDS = 3


class GroupUnlisted(Condition, frozen=True):
    asset: Asset


class Change(Struct, frozen=True, gc=False):
    """One election. None is what we do not know."""

    loser: str | None
    winner: str | None
    at: float | None = None


class GroupElections(Struct, frozen=True, gc=False):
    asset: Asset
    cluster: str
    times: int
    after: float
    """They happened between this time and the poll that found them."""
    members: tuple[str, ...]
    changes: tuple[Change, ...]
    """One for each of `times`, up to a limit."""
    expected: bool = False
    """A server in maintenance lost the leadership, or the stream was moving."""


@dataclass(frozen=True)
class _Observation:
    """One poll of one domain."""

    now: float
    ready: frozenset[str]
    listening: bool
    evidence: Evidence
    advisories: dict[Asset, list[Advisory]]
    lifecycle: Lifecycle
    in_maintenance: frozenset[str]


@dataclass
class ElectionFinder:
    """For one domain."""

    _counters: dict[Asset, ElectionCounter] = field(default_factory=dict)
    _held: list[Advisory] = field(default_factory=list)
    """About groups that the last poll did not list, until it shows whether they are the same ones."""
    _unlisted: Debouncer = field(default_factory=lambda: Debouncer(seconds=_LINGER_SECONDS))
    _last_poll: float = -math.inf
    _last_poll_of_consumers: float = -math.inf
    _last_gap: float = -math.inf

    def update(
        self, domain: DomainFacts, evidence: Evidence, lifecycle: Lifecycle, now: float
    ) -> list[GroupElections]:
        advisories: dict[Asset, list[Advisory]] = defaultdict(list)
        for advisory in (*self._held, *evidence.advisories):
            advisories[advisory.asset].append(advisory)
        self._held = []
        self._unlisted.next_poll(now)
        ready = frozenset(name for name, server in domain.members.items() if server.state == "ready")
        seen = _Observation(
            now,
            ready,
            domain.name in evidence.with_advisories,
            evidence,
            advisories,
            lifecycle,
            frozenset(name for name, server in domain.members.items() if server.maintenance),
        )
        # From the small side of a partition, the large side's advisories do not arrive.
        if evidence.gap or not seen.listening or len(ready) < quorum(len(domain.members)):
            self._last_gap = now
        found = [*self._in_listed_groups(domain, seen), *self._in_unlisted_groups(domain, seen)]
        self._last_poll = now
        if evidence.has_consumers:
            self._last_poll_of_consumers = now
        return found

    def _in_listed_groups(self, domain: DomainFacts, seen: _Observation) -> Iterator[GroupElections]:
        with_evidence = {account for _, account, _ in seen.evidence.terms}
        with_evidence |= {asset.account for asset in (*seen.advisories, *seen.evidence.in_flux)}

        def to_observe(cohort: Cohort) -> list[Group]:
            if seen.evidence.has_consumers or cohort.kind != "consumer":
                return cohort.groups
            return [group for group in cohort.groups if group.asset.account in with_evidence]

        for group in chain.from_iterable(map(to_observe, _with_elections(domain))):
            counter = self._counters.get(group.asset)
            if counter and group.asset.account not in with_evidence and counter.is_undisturbed_by(group):
                counter.group, counter.seen_at = group, seen.now
            elif elected := self._observe(group, counter, seen):
                yield elected

    def _observe(
        self, group: Group, counter: ElectionCounter | None, seen: _Observation
    ) -> GroupElections | None:
        asset = group.asset
        old_leader = counter.last_leader if counter else None
        heard, in_flux = seen.advisories.get(asset), asset in seen.evidence.in_flux
        after = self._last_poll_of_consumers if asset.consumer and not heard else self._last_poll
        if counter is None or not counter.is_same_incarnation(group):
            counter, times = _first_sight(group, heard, in_flux)
            self._counters[asset] = counter
        elif heard:
            times = _by_advisories(counter, seen)
        else:
            times, counter.awaited = 0, None
        counter.group, counter.seen_at = group, seen.now
        term = seen.evidence.terms.get(
            (asset.domain, asset.account, group.raft_group if asset.stream else META_GROUP)
        )
        if in_flux:
            pass  # The poll may have seen either side of that election; the next one settles it.
        elif term and term.leader and not counter.is_stale(term):
            if heard and counter.term and term.leader_term <= counter.term:
                # Rebuilt under its old name, so one advisory was for its creation.
                times = min(times, term.leader_term - 1)
            last_read = counter.term_at if counter.term else after
            if more := self._by_term(counter, term, seen):
                times, after = times + more, last_read
        else:
            counter.runaway |= bool(term and term.runaway)
            if not heard:
                times += counter.by_leader(group, seen.ready)
        if not times:
            counter.last_leader = old_leader or counter.leader or group.leader
            return None
        counter.counted_at = seen.now
        winner = counter.last_leader = counter.leader or group.leader
        changes = _changes(group, old_leader, heard or [], winner, times)
        expected = old_leader in seen.in_maintenance
        return GroupElections(asset, group.cluster, times, after, group.members, changes, expected)

    def _by_term(self, counter: ElectionCounter, term: Term, seen: _Observation) -> int:
        group = counter.group
        if term.leader_term == counter.term and not counter.credited:
            counter.term_at, counter.runaway = seen.now, term.runaway
            return 0
        members = [
            member
            for name in group.members
            if (member := seen.lifecycle.members.get((group.asset.domain, name)))
        ]
        unheard = group.reported_by_leader and any(replica.contact != "heard" for replica in group.replicas)
        # A poll that waits for a stalled server reads the group just before that server calls its election.
        since = max(counter.term_at - _WAKING_SECONDS, counter.counted_at)
        around = TermContext(
            outages=max((sum(end > since for end in member.outage_ends) for member in members), default=0),
            heard_all=seen.listening and self._last_gap <= counter.term_at,
            listening=seen.listening,
            member_missed=unheard or any(member.missed_at >= counter.term_at for member in members),
            member_returned=any(member.returned_at >= counter.term_at for member in members),
        )
        return counter.by_term(term, around, seen.now)

    def _in_unlisted_groups(self, domain: DomainFacts, seen: _Observation) -> Iterator[GroupElections]:
        if len(self._counters) == count_groups(_with_elections(domain)):
            return
        unlisted = [counter for counter in self._counters.values() if counter.seen_at != seen.now]
        alone = {group.asset for cohort in domain.cohorts if not cohort.replicated for group in cohort.groups}
        for counter in unlisted:
            asset = counter.group.asset
            if asset.consumer and not seen.evidence.has_consumers:
                continue
            members = [member for member in counter.group.members if member in domain.members]
            # It was deleted or is R1 now, unless none of its servers could tell us.
            if not members or (asset.stream and not seen.ready.isdisjoint(members)):
                if asset in alone or self._unlisted.observe(GroupUnlisted(asset)).confirmed:
                    del self._counters[asset]
                else:
                    self._held += seen.advisories.get(asset, ())
            elif asset in seen.advisories and (times := _by_advisories(counter, seen)):
                group, loser, counter.last_leader = counter.group, counter.last_leader, counter.leader or None
                changes = _changes(group, loser, seen.advisories[asset], counter.last_leader, times)
                yield GroupElections(asset, group.cluster, times, self._last_poll, group.members, changes)


def _with_elections(domain: DomainFacts) -> list[Cohort]:
    return [*filter(None, [domain.meta]), *(cohort for cohort in domain.cohorts if cohort.replicated)]


def _changes(
    group: Group, loser: str | None, heard: list[Advisory], winner: str | None, times: int
) -> tuple[Change, ...]:
    """Advisories name every winner. Terms only show who led before and who leads now."""
    names = {} if group.asset.stream else {peer_id(member): member for member in group.members}
    announced = [(names.get(advisory.leader, advisory.leader), advisory.heard_at) for advisory in heard]
    if len(announced) > times:
        loser = announced[-times - 1][0]
    winners: list[tuple[str | None, float | None]] = list(announced[-times:])
    if (unannounced := min(times, _MOST_CHANGES) - len(winners)) > 0:
        winners += [(None, None)] * (unannounced - 1) + [(winner, None)]
    changes = []
    for name, at in winners[:_MOST_CHANGES]:
        changes.append(Change(loser, name, at))
        loser = name
    return tuple(changes)


def _by_advisories(counter: ElectionCounter, seen: _Observation) -> int:
    asset = counter.group.asset
    counter.lost_leader |= counter.leader not in seen.ready or seen.lifecycle.interrupted_since(
        asset.domain, counter.leader, counter.term_at
    )
    return counter.by_advisories(seen.advisories[asset])


def _first_sight(group: Group, heard: list[Advisory] | None, in_flux: bool) -> tuple[ElectionCounter, int]:
    """Start counting for a group, and return its elections so far. A first leader is no election."""
    heard = [advisory for advisory in heard or () if not _before_creation(advisory, group)]
    if heard:
        return ElectionCounter(group, heard[-1].leader if group.asset.stream else ""), len(heard) - 1
    if in_flux:
        return ElectionCounter(group, None, awaited="counted"), 0
    if not group.asset.stream:
        return ElectionCounter(group, group.leader or ""), 0
    return ElectionCounter(
        group, group.leader, group.leader_since, awaited="counted" if group.leader else None
    ), 0


def _before_creation(advisory: Advisory, group: Group) -> bool:
    try:
        return advisory.at < datetime.fromisoformat(group.created)
    except (ValueError, TypeError):
        return False
