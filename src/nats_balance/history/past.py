"""Everything remembered between polls, and the summary of it that checks and metrics read."""

import math
from dataclasses import dataclass
from typing import Literal

from nats_balance.analysis.facts import DomainFacts
from nats_balance.config.schema import Config
from nats_balance.evidence import Evidence
from nats_balance.history.election_log import RATE_SECONDS, Batch, ElectionLog, Scope
from nats_balance.history.elections import ElectionFinder
from nats_balance.history.lifecycle import Event, Lifecycle
from nats_balance.snapshot import ASSET_KINDS, Asset, Group, Server

Method = Literal["advisories", "terms", "mixed", "leader_changes"]


@dataclass(frozen=True)
class Past:
    now: float
    """On the monotonic clock, like every time here."""
    began: float
    elections: dict[Scope, int]
    methods: dict[Scope, Method]
    """Only for the scopes that this poll could see."""
    recent_elections: list[Batch]
    restarts: list[Event]
    keep_restarting: set[tuple[str, str]]
    vanished_streams: list[Group]
    """Seen earlier, and now without a member that could list them."""
    largest_meta_size: dict[str, int]
    disputed_polls: dict[str, int]
    """By domain: polls in a row with more than one meta leader."""

    def election_rate(self, scope: Scope) -> float:
        recent = (b for b in self.recent_elections if b.scope == scope and self.now - b.at < RATE_SECONDS)
        return sum(batch.elections for batch in recent) / RATE_SECONDS


class History:
    def __init__(self) -> None:
        self._lifecycle, self._log = Lifecycle(), ElectionLog()
        self._finders: dict[str, ElectionFinder] = {}
        self._streams: dict[str, dict[Asset, Group]] = {}
        self._meta_sizes: dict[str, dict[int, float]] = {}
        """By domain: when each size was last seen."""
        self._disputed: dict[str, int] = {}
        self._began = math.inf

    def update(self, domains: list[DomainFacts], evidence: Evidence, config: Config, now: float) -> Past:
        settings = config.checks.frequent_elections
        self._lifecycle.update(domains, now, max(settings.window, RATE_SECONDS) + 2 * settings.restart_grace)
        self._finders = {
            domain.name: self._finders.get(domain.name) or ElectionFinder() for domain in domains
        }
        found = [
            item for d in domains for item in self._finders[d.name].update(d, evidence, self._lifecycle, now)
        ]
        self._log.add(found, now, settings.window)
        self._began = min(self._began, now)
        scopes = _scopes(domains)
        self._disputed = {
            d.name: self._disputed.get(d.name, 0) + 1 for d in domains if len(d.record.claimants) > 1
        }
        return Past(
            now,
            self._began,
            elections={scope: self._log.totals[scope] for scope in scopes},
            methods={scope: _method(scope[0], ready, evidence) for scope, ready in scopes.items() if ready},
            recent_elections=list(self._log.recent),
            restarts=list(self._lifecycle.events),
            keep_restarting=self._lifecycle.restarting(settings, now),
            vanished_streams=[stream for domain in domains for stream in self._vanished(domain, config)],
            largest_meta_size={d.name: self._largest_meta_size(d, config, now) for d in domains},
            disputed_polls=self._disputed,
        )

    def _vanished(self, domain: DomainFacts, config: Config) -> list[Group]:
        streams = {
            group.asset: group
            for cohort in domain.cohorts
            if cohort.kind == "stream"
            for group in cohort.groups
        }
        before, vanished = self._streams.get(domain.name, {}), []
        for asset in before.keys() - streams.keys():
            states = {domain.members[name].state for name in before[asset].members if name in domain.members}
            # A ready member that does not list it means that it was deleted or moved.
            if (domain.record.conflict or (states and "ready" not in states)) and config.filters.admits(
                asset.account, asset.stream
            ):
                vanished.append(before[asset])
        self._streams[domain.name] = streams | {group.asset: group for group in vanished}
        return vanished

    def _largest_meta_size(self, domain: DomainFacts, config: Config, now: float) -> int:
        sizes = self._meta_sizes.setdefault(domain.name, {})
        # Until it has a leader, a server guesses the size from its configured routes.
        if domain.meta and domain.meta.leader:
            sizes[domain.meta.size] = now
        return max(
            (size for size, at in sizes.items() if now - at <= config.checks.meta_size_decreased.window),
            default=0,
        )


def _scopes(domains: list[DomainFacts]) -> dict[Scope, list[Server]]:
    """Where elections can happen, with the servers there that are ready."""
    scopes: dict[Scope, list[Server]] = {}
    for domain in domains:
        if domain.record.clustered and domain.members:
            scopes[domain.name, "", "meta"] = [
                server for cluster in domain.clusters for server in cluster.ready
            ]
            scopes |= {(domain.name, c.name, kind): c.ready for c in domain.clusters for kind in ASSET_KINDS}
    return scopes


def _method(domain: str, ready: list[Server], evidence: Evidence) -> Method:
    if domain in evidence.with_advisories:
        return "advisories"
    with_terms = [(domain, server.name) in evidence.with_terms for server in ready]
    return "terms" if all(with_terms) else "mixed" if any(with_terms) else "leader_changes"
