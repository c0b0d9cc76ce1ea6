"""Finds the elections between one poll and the next."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts
from nats_balance.evidence import META_GROUP, Advisory, Evidence, Term
from nats_balance.history.lifecycle import Lifecycle
from nats_balance.history.track import Circumstances, Track
from nats_balance.snapshot import Asset, Group, quorum

# The merge leaves out a group under 10 s old that has no leader, taking it for one being created.
_LINGER_SECONDS = 12


class Elected(Struct, frozen=True, gc=False):
    asset: Asset
    cluster: str
    times: int
    after: float
    """They happened between this time and the poll that found them."""


@dataclass(frozen=True)
class _Observation:
    """One poll of one domain."""

    now: float
    ready: frozenset[str]
    listening: bool
    evidence: Evidence
    advisories: dict[Asset, list[Advisory]]
    lifecycle: Lifecycle


@dataclass
class ElectionFinder:
    """For one domain."""

    _tracks: dict[Asset, Track] = field(default_factory=dict)
    _held: list[Advisory] = field(default_factory=list)
    """About groups that the last poll did not list, until it shows whether they are the same ones."""
    _last_poll: float = -math.inf
    _last_gap: float = -math.inf

    def update(
        self, domain: DomainFacts, evidence: Evidence, lifecycle: Lifecycle, now: float
    ) -> list[Elected]:
        advisories: dict[Asset, list[Advisory]] = defaultdict(list)
        for advisory in (*self._held, *evidence.advisories):
            advisories[advisory.asset].append(advisory)
        self._held = []
        ready = frozenset(name for name, server in domain.members.items() if server.state == "ready")
        seen = _Observation(
            now, ready, domain.name in evidence.with_advisories, evidence, advisories, lifecycle
        )
        # From the small side of a partition, the large side's advisories do not arrive.
        if evidence.gap or not seen.listening or len(ready) < quorum(len(domain.members)):
            self._last_gap = now
        found = [*self._in_listed_groups(domain, seen), *self._in_unlisted_groups(domain, seen)]
        self._last_poll = now
        return found

    def _in_listed_groups(self, domain: DomainFacts, seen: _Observation) -> Iterator[Elected]:
        with_news = {account for _, account, _ in seen.evidence.terms}
        with_news |= {asset.account for asset in (*seen.advisories, *seen.evidence.in_flux)}
        cohorts = [*filter(None, [domain.meta]), *(cohort for cohort in domain.cohorts if cohort.replicated)]
        for group in (group for cohort in cohorts for group in cohort.groups):
            track = self._tracks.get(group.asset)
            if track and group.asset.account not in with_news and track.is_undisturbed_by(group):
                track.group, track.seen_at = group, seen.now
            elif elected := self._observe(group, track, seen):
                yield elected

    def _observe(self, group: Group, track: Track | None, seen: _Observation) -> Elected | None:
        asset, after = group.asset, self._last_poll
        heard, in_flux = seen.advisories.get(asset), asset in seen.evidence.in_flux
        if track is None or not track.is_same_incarnation(group):
            track, times = _first_sight(group, heard, in_flux)
            self._tracks[asset] = track
        elif heard:
            times = _by_advisories(track, seen)
        else:
            times, track.awaited = 0, None
        track.group, track.seen_at = group, seen.now
        term = seen.evidence.terms.get(
            (asset.domain, asset.account, group.raft_group if asset.stream else META_GROUP)
        )
        if in_flux:
            pass  # The poll may have seen either side of that election; the next one settles it.
        elif term and term.leader and not track.is_stale(term):
            if heard and track.term and term.leader_term <= track.term:
                # Rebuilt under its old name, so one advisory was for its creation.
                times = min(times, term.leader_term - 1)
            last_read = track.term_at if track.term else after
            if more := self._by_term(track, term, seen):
                times, after = times + more, last_read
        else:
            track.runaway |= bool(term and term.runaway)
            times += 0 if heard else track.by_leader(group, seen.ready)
        return Elected(asset, group.cluster, times, after) if times else None

    def _by_term(self, track: Track, term: Term, seen: _Observation) -> int:
        group = track.group
        if term.leader_term == track.term and not track.credited:
            track.term_at, track.runaway = seen.now, term.runaway
            return 0
        members = [
            member
            for name in group.members
            if (member := seen.lifecycle.members.get((group.asset.domain, name)))
        ]
        unheard = group.witnessed and any(replica.contact != "heard" for replica in group.replicas)
        around = Circumstances(
            heard_all=seen.listening and self._last_gap <= track.term_at,
            listening=seen.listening,
            member_missed=unheard or any(member.missed_at >= track.term_at for member in members),
            member_returned=any(member.returned_at >= track.term_at for member in members),
        )
        return track.by_term(term, around, seen.now)

    def _in_unlisted_groups(self, domain: DomainFacts, seen: _Observation) -> Iterator[Elected]:
        unlisted = [track for track in self._tracks.values() if track.seen_at != seen.now]
        if not unlisted:
            return
        alone = {group.asset for cohort in domain.cohorts if not cohort.replicated for group in cohort.groups}
        for track in unlisted:
            asset = track.group.asset
            members = [member for member in track.group.members if member in domain.members]
            # It was deleted or is R1 now, unless none of its servers could tell us.
            if not members or (asset.stream and not seen.ready.isdisjoint(members)):
                if asset in alone or seen.now - track.seen_at > _LINGER_SECONDS:
                    del self._tracks[asset]
                else:
                    self._held += seen.advisories.get(asset, ())
            elif asset in seen.advisories and (times := _by_advisories(track, seen)):
                yield Elected(asset, track.group.cluster, times, self._last_poll)


def _by_advisories(track: Track, seen: _Observation) -> int:
    asset = track.group.asset
    track.lost_leader |= track.leader not in seen.ready or seen.lifecycle.interrupted_since(
        asset.domain, track.leader, track.term_at
    )
    return track.by_advisories(seen.advisories[asset])


def _first_sight(group: Group, heard: list[Advisory] | None, in_flux: bool) -> tuple[Track, int]:
    """A new group's first leader is no election."""
    heard = [advisory for advisory in heard or () if not _before_creation(advisory, group)]
    if heard:
        return Track(group, heard[-1].leader if group.asset.stream else ""), len(heard) - 1
    if in_flux:
        return Track(group, None, awaited="counted"), 0
    if not group.asset.stream:
        return Track(group, group.leader or ""), 0
    return Track(group, group.leader, group.leader_since, awaited="counted" if group.leader else None), 0


def _before_creation(advisory: Advisory, group: Group) -> bool:
    try:
        return advisory.at < datetime.fromisoformat(group.created)
    except (ValueError, TypeError):
        return False
