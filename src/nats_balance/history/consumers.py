"""Remembers the consumers that are on one server only, because no other lists them when that one is down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nats_balance.analysis.facts import DomainFacts, absent_members
from nats_balance.config.schema import Filters
from nats_balance.history.remembered_streams import RememberedGroup
from nats_balance.model.memory import ByAccount, Section, by_account, with_accounts
from nats_balance.model.snapshot import Asset, Group, Snapshot


@dataclass
class ConsumerSummary:
    """Of those whose server is not ready."""

    vanished: list[Group] = field(default_factory=list)
    """The durable ones."""
    last_seen: dict[Asset, float] = field(default_factory=dict)
    """When each of those was last listed, in seconds since 1970."""
    ephemeral: set[Asset] = field(default_factory=set)


class ConsumersMemory(Section):
    polled_at: float
    durable: ByAccount[RememberedGroup]
    positions: ByAccount[int]
    """In the order of `durable`."""
    last_seen: list[tuple[Asset, float]]
    ephemeral: list[Group]
    """Only those that are out of sight, because the others come and go."""


class ConsumerTracker:
    def __init__(self) -> None:
        self._durable: list[Group] = []
        self._ephemeral: list[Group] = []
        self._ephemeral_out_of_sight: list[Group] = []
        self._last_seen: dict[Asset, float] = {}
        self._polled_at = 0.0

    def update(
        self,
        snapshot: Snapshot,
        domains: Sequence[DomainFacts],
        filters: Filters,
        is_same_stream: Callable[[Asset], bool],
    ) -> ConsumerSummary:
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
                and is_same_stream(group.asset.parent)
                and (group.asset.parent not in asked or group.asset in assigned)
                and filters.admits(group.asset.account, group.asset.stream)
            ]

        durable, ephemeral = are_out_of_sight(self._durable), are_out_of_sight(self._ephemeral)
        self._durable = durable + [group for asset, group in listed.items() if is_durable.get(asset)]
        self._ephemeral = ephemeral + [own for asset, own in listed.items() if is_durable.get(asset) is False]
        self._last_seen = {own.asset: self._last_seen.get(own.asset, self._polled_at) for own in durable}
        self._ephemeral_out_of_sight, self._polled_at = ephemeral, snapshot.consumers_read_at
        # If no server lists its stream either, that is the finding, or the stream has just been deleted.
        vanished = [group for group in durable if group.asset.parent in running]
        return ConsumerSummary(vanished, self._last_seen, {group.asset for group in ephemeral})

    def remember(self) -> ConsumersMemory:
        durable = sorted(self._durable, key=lambda group: (group.asset.stream, group.asset.consumer))
        return ConsumersMemory(
            polled_at=self._polled_at,
            durable=by_account((group.asset, RememberedGroup.of(group)) for group in durable),
            positions=by_account((group.asset, group.last_seq) for group in durable),
            last_seen=list(self._last_seen.items()),
            ephemeral=self._ephemeral_out_of_sight,
        )

    def resume(self, memory: ConsumersMemory) -> None:
        self._durable = [
            consumer.as_group(domain, account, position)
            for domain, account, consumers in with_accounts(memory.durable)
            for consumer, position in zip(consumers, memory.positions[domain][account], strict=True)
        ]
        self._ephemeral, self._last_seen = memory.ephemeral, dict(memory.last_seen)
        self._polled_at = memory.polled_at
