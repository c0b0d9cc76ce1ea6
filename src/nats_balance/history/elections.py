"""Finds the elections between one poll and the next."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from nats_balance.analysis.facts import DomainFacts
from nats_balance.evidence import META_GROUP, Advisory, Evidence
from nats_balance.history.lifecycle import Lifecycle
from nats_balance.history.track import Circumstances, Track
from nats_balance.snapshot import Asset, Group, quorum


class Elected(Struct, frozen=True, gc=False):
    asset: Asset
    cluster: str
    times: int
    after: float
    """They happened between this time and the poll that found them."""


class ElectionFinder:
    def __init__(self) -> None:
        self._tracks: dict[str, dict[Asset, Track]] = {}
        self._last_poll = -math.inf
        self._last_gap: dict[str, float] = {}

    def update(
        self, domains: list[DomainFacts], evidence: Evidence, lifecycle: Lifecycle, now: float
    ) -> list[Elected]:
        advisories: dict[Asset, list[Advisory]] = defaultdict(list)
        for advisory in evidence.advisories:
            advisories[advisory.asset].append(advisory)
        self._tracks = {domain.name: self._tracks.get(domain.name, {}) for domain in domains}
        found: list[Elected] = []
        for domain in domains:
            ready = frozenset(name for name, server in domain.members.items() if server.state == "ready")
            # From the small side of a partition, the large side's advisories do not arrive.
            if (
                evidence.gap
                or domain.name not in evidence.with_advisories
                or len(ready) < quorum(len(domain.members))
            ):
                self._last_gap[domain.name] = now
            found += self._update_domain(domain, ready, evidence, advisories, lifecycle, now)
        self._last_poll = now
        return found

    def _update_domain(
        self,
        domain: DomainFacts,
        ready: frozenset[str],
        evidence: Evidence,
        advisories: dict[Asset, list[Advisory]],
        lifecycle: Lifecycle,
        now: float,
    ) -> Iterator[Elected]:
        unseen, tracks = self._tracks[domain.name], {}
        listening = domain.name in evidence.with_advisories
        accounts_read = {account for _, account, _ in evidence.terms}
        for group in _replicated_groups(domain):
            asset = group.asset
            heard = advisories.get(asset) if advisories else None
            in_flux = asset in evidence.in_flux
            track = unseen.pop(asset, None)
            if track is None or not track.is_same_incarnation(group):
                track, times = _first_sight(group, heard, in_flux)
            elif heard:
                times = track.by_advisories(heard)
            else:
                times, track.awaited = 0, None
            track.group, tracks[asset], after = group, track, self._last_poll
            term = (
                evidence.terms.get(
                    (domain.name, asset.account, group.raft_group if asset.stream else META_GROUP)
                )
                if asset.account in accounts_read
                else None
            )
            if in_flux:
                pass  # The poll may have seen either side of that election; the next one settles it.
            elif term and term.leader and not track.is_stale(term):
                if heard and track.term and term.leader_term <= track.term:
                    times = min(
                        times, term.leader_term - 1
                    )  # Rebuilt under its old name: one was a creation.
                read_before = track.term_at if track.term else after
                if term.leader_term == track.term and not track.credited:
                    track.term_at, track.runaway = now, term.runaway
                elif more := track.by_term(term, self._circumstances(track, listening, lifecycle), now):
                    times, after = times + more, read_before
            else:
                track.runaway |= bool(term and term.runaway)
                if not heard and (group.leader != track.leader or group.leader_since != track.since):
                    times += track.by_leader(group, ready)
            if times:
                yield Elected(asset, group.cluster, times, after)
        for asset, track in unseen.items():
            # It was deleted or is R1 now, unless none of its servers could tell us.
            members = [member for member in track.group.members if member in domain.members]
            if members and (ready.isdisjoint(members) or not asset.stream):
                tracks[asset] = track
                if asset in advisories and (times := track.by_advisories(advisories[asset])):
                    yield Elected(asset, track.group.cluster, times, self._last_poll)
        self._tracks[domain.name] = tracks

    def _circumstances(self, track: Track, listening: bool, lifecycle: Lifecycle) -> Circumstances:
        group = track.group
        members = [
            member for name in group.members if (member := lifecycle.members.get((group.asset.domain, name)))
        ]
        unheard = group.witnessed and any(replica.contact != "heard" for replica in group.replicas)
        return Circumstances(
            heard_all=self._last_gap.get(group.asset.domain, -math.inf) <= track.term_at and listening,
            listening=listening,
            member_missed=unheard or any(member.missed_at >= track.term_at for member in members),
            member_returned=any(member.returned_at >= track.term_at for member in members),
        )


def _replicated_groups(domain: DomainFacts) -> Iterator[Group]:
    if domain.meta:
        yield from domain.meta.groups
    for cohort in domain.cohorts:
        if cohort.replicated:
            yield from cohort.groups


def _first_sight(group: Group, heard: list[Advisory] | None, in_flux: bool) -> tuple[Track, int]:
    """A new group's first leader is no election."""
    if heard:
        heard = [advisory for advisory in heard if not _before_creation(advisory, group)]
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
