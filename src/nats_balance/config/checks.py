"""Each check's thresholds. A field's name in `Checks` is the check's id."""

from dataclasses import dataclass

from nats_balance.config.fields import section, setting, several
from nats_balance.config.values import byte_size, duration, ratio, switch, whole, words


@dataclass(frozen=True)
class Switch:
    enabled: bool = setting("true", switch, "Run this check.")


@dataclass(frozen=True)
class LeaderImbalance(Switch):
    high: float = setting("1.5", ratio(1, 1000), "Warn above this multiple of the fair share.")
    low: float = setting("0.5", ratio(0, 1), "Warn below this multiple of the fair share.")
    min_moves: int = setting("5", whole(1), "Stay quiet if fewer step-downs would even it out.")


@dataclass(frozen=True)
class LeaderColocation(Switch):
    threshold: float = setting("50%", ratio(0, 1), "Part of the consumers that the stream's leader may lead.")
    info_consumers: int = setting("3", whole(1), "Replicated consumers from which it is info.")
    warning_consumers: int = setting("10", whole(1), "Replicated consumers from which it is a warning.")
    exempt: tuple[str, ...] = several("", words, "Streams to leave alone: STREAM or ACCOUNT/STREAM patterns.")


@dataclass(frozen=True)
class ReplicaImbalance(Switch):
    high: float = setting("1.5", ratio(1, 1000), "Warn above this multiple of the mean.")
    low: float = setting("0.5", ratio(0, 1), "Warn below this multiple of the mean.")
    min_servers: int = setting("3", whole(1), "Stay quiet in a smaller cluster.")
    min_replicas: int = setting("10", whole(0), "Stay quiet while the fullest server holds fewer.")


@dataclass(frozen=True)
class StorageSkew(Switch):
    info: float = setting("1.5", ratio(1, 1000), "Info above this multiple of the mean.")
    warning: float = setting("2", ratio(1, 1000), "Warn above this multiple of the mean.")
    min_bytes: int = setting("1GiB", byte_size(0), "Leave out servers that use less.")


@dataclass(frozen=True)
class StoragePressure(Switch):
    warning: float = setting("90%", ratio(0, 1), "Warn from this part of the limit.")
    critical: float = setting("95%", ratio(0, 1), "Critical from this part of the limit.")

    def __post_init__(self) -> None:
        if self.warning > self.critical:
            raise ValueError(f"warning ({self.warning:.0%}) is above critical ({self.critical:.0%})")


@dataclass(frozen=True)
class MetaSizeDecreased(Switch):
    expected_peers: int | None = setting("", whole(1), "The meta group's intended size, in every domain.")
    window: float = setting("1h", duration(1), "Without expected_peers: how far back to compare.")


@dataclass(frozen=True)
class MetaLeaderDisagreement(Switch):
    polls: int = setting("2", whole(1), "Polls in a row on which two servers claim it.")


@dataclass(frozen=True)
class FrequentElections(Switch):
    window: float = setting("15m", duration(1, 86400), "How far back to count.")
    meta: int = setting("3", whole(1), "Meta elections that warn.")
    stream: int = setting("5", whole(1), "Stream elections in one cluster that warn.")
    consumer: int = setting("5", whole(1), "Consumer elections in one cluster that warn.")
    restart_grace: float = setting("2m", duration(0), "Excuse elections this near a member's stop or start.")
    restart_limit: int = setting("3", whole(1), "Restarts in the window from which a member excuses nothing.")


@dataclass(frozen=True)
class ReplicaLag(Switch):
    max_operations: int = setting("1000", whole(0), "How far behind a healthy replica may be.")


@dataclass(frozen=True)
class ZoneFragile(Switch):
    min_zones: int = setting("3", whole(2), "Leave the check out with fewer zones.")


@dataclass(frozen=True)
class Checks:
    leader_imbalance: LeaderImbalance = section(
        LeaderImbalance, "A server leads far more or less than is fair."
    )
    leader_colocation: LeaderColocation = section(
        LeaderColocation, "A stream's leader leads most of its consumers."
    )
    replica_imbalance: ReplicaImbalance = section(
        ReplicaImbalance, "A server holds far more or fewer streams."
    )
    storage_skew: StorageSkew = section(StorageSkew, "A server stores far more than the others.")
    storage_pressure: StoragePressure = section(StoragePressure, "A server is near its storage limit.")
    meta_size_decreased: MetaSizeDecreased = section(
        MetaSizeDecreased, "The meta group has lost a member for good."
    )
    meta_peer_lost: Switch = section(Switch, "A meta peer is not healthy.")
    meta_no_leader: Switch = section(Switch, "The meta group has no leader.")
    meta_leader_disagreement: MetaLeaderDisagreement = section(
        MetaLeaderDisagreement, "Two servers claim to lead the meta group."
    )
    meta_size_even: Switch = section(Switch, "The meta group has an even size.")
    frequent_elections: FrequentElections = section(FrequentElections, "Leaders keep changing.")
    group_leaderless: Switch = section(Switch, "A stream or consumer has no leader.")
    stream_unavailable: Switch = section(Switch, "No server that holds a stream answers.")
    group_degraded: Switch = section(Switch, "A stream or consumer is short of healthy members.")
    replica_lag: ReplicaLag = section(ReplicaLag, "A replica is far behind its leader.")
    server_unreachable: Switch = section(Switch, "A member does not answer the exporter.")
    jetstream_disabled: Switch = section(Switch, "A member answers with JetStream off.")
    zone_fragile: ZoneFragile = section(ZoneFragile, "Losing one zone would cost a group its quorum.")
