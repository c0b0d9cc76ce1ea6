"""Remembers the consumers that are on one server only, because no other lists them when that one is down."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.facts import DomainFacts, absent_members
from nats_balance.config.schema import Filters
from nats_balance.model.snapshot import Asset, Group, Snapshot


@dataclass
class ConsumerSummary:
    """Of those whose server is not ready."""

    vanished: list[Group] = field(default_factory=list)
    """The durable ones."""
    ephemeral: set[Asset] = field(default_factory=set)


class ConsumerTracker:
    def __init__(self) -> None:
        self._durable: list[Group] = []
        self._ephemeral: list[Group] = []

    def update(self, snapshot: Snapshot, domains: Sequence[DomainFacts], filters: Filters) -> ConsumerSummary:
        is_durable = {config.asset: config.durable for config in snapshot.consumer_configs}
        cohorts = (cohort for domain in domains for cohort in domain.cohorts if cohort.kind == "consumer")
        listed = {
            group.asset: group for cohort in cohorts if len(cohort.members) == 1 for group in cohort.groups
        }
        absent = absent_members(domains)
        running = {group.asset for group in snapshot.groups} if absent else listed.keys()
        # Where the owner has listed a stream's consumers, one that is still assigned is a symptom.
        asked = {stream for domain in domains for stream in domain.record.listed_streams}
        assigned = {symptom.asset for domain in domains for symptom in domain.record.symptoms}

        def are_out_of_sight(groups: list[Group]) -> list[Group]:
            return [
                group
                for group in groups
                if (group.asset.domain, group.members[0]) in absent
                and group.asset not in running
                and (group.asset.parent not in asked or group.asset in assigned)
                and filters.admits(group.asset.account, group.asset.stream)
            ]

        durable, ephemeral = are_out_of_sight(self._durable), are_out_of_sight(self._ephemeral)
        self._durable = durable + [group for asset, group in listed.items() if is_durable.get(asset)]
        self._ephemeral = ephemeral + [own for asset, own in listed.items() if is_durable.get(asset) is False]
        return ConsumerSummary(durable, {group.asset for group in ephemeral})
