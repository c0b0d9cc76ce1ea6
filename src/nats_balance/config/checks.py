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
    polls: int = setting("2", whole(1), "Polls in a row on which two servers must claim to lead.")


@dataclass(frozen=True)
class FrequentElections(Switch):
    window: float = setting("15m", duration(1, 86400), "How far back to count.")
    meta: int = setting("3", whole(1), "Meta elections that warn.")
    stream: int = setting("5", whole(1), "Stream elections in one cluster that warn.")
    consumer: int = setting("5", whole(1), "Consumer elections in one cluster that warn.")
    restart_grace: float = setting("2m", duration(0), "Do not count elections this near a stop or start.")
    restart_limit: int = setting("3", whole(1), "Count them after all from this many restarts in the window.")


@dataclass(frozen=True)
class ReplicaLag(Switch):
    max_operations: int = setting("1000", whole(0), "How far behind a healthy replica may be.")


@dataclass(frozen=True)
class ZoneFragile(Switch):
    min_zones: int = setting("3", whole(2), "Leave the check out with fewer zones.")


@dataclass(frozen=True)
class SequenceRegressed(Switch):
    window: float = setting("1h", duration(1), "How long to warn after a stream's last sequence fell.")


@dataclass(frozen=True)
class MirrorStalled(Switch):
    silence: float = setting("30s", duration(5), "How long an origin may be silent.")


@dataclass(frozen=True)
class ServerStalled(Switch):
    length: float = setting("3s", duration(1, 600), "How long a stall must be to count.")
    stalls: int = setting("3", whole(1), "Stalls of one server that warn.")
    window: float = setting("15m", duration(1, 86400), "How far back to count.")


@dataclass(frozen=True)
class RaftBacklog(Switch):
    unapplied: int = setting("100", whole(1), "Committed entries that a member may have yet to apply.")
    queued: int = setting("1000", whole(1), "Items that may wait in one of its Raft queues.")

    def is_notable(self, unapplied: int, queued: int) -> bool:
        """From a fifth of a limit, it matters whether a backlog grows."""
        return 5 * unapplied > self.unapplied or 5 * queued > self.queued


@dataclass(frozen=True)
class ApiBacklog(Switch):
    requests: int = setting("500", whole(1), "JetStream API requests that may stay queued on a server.")
    snapshot: float = setting("5s", duration(0.001), "Warn when a meta snapshot takes this long.")


@dataclass(frozen=True)
class PlacementHeadroom(Switch):
    warning: float = setting("90%", ratio(0, 1), "Warn from this part of the limit.")


@dataclass(frozen=True)
class AccountPressure(StoragePressure):
    critical: float = setting("98%", ratio(0, 1), "Critical from this part of the limit.")


@dataclass(frozen=True)
class MoveStuck(Switch):
    after: float = setting("10m", duration(1), "How long a move may make no progress. `apply` waits as long.")


@dataclass(frozen=True)
class LoadImbalance(Switch):
    window: float = setting("5m", duration(1, 86400), "How far back to average the rates.")
    high: float = setting("1.5", ratio(1, 1000), "Warn above this multiple of the mean.")
    min_rate: int = setting("100", whole(0), "Messages a second below which a server is never too busy.")
    min_gain: float = setting("20%", ratio(0, 1), "It is only info if step-downs would cut the load by less.")
    wander: float = setting(
        "20%", ratio(0, 1), "How far a rate may rise or fall by chance. `--by load` does not act on that."
    )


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
    replica_diverged: Switch = section(Switch, "One copy differs from the others for good.")
    asset_not_running: Switch = section(Switch, "A server does not run what is assigned to it.")
    sequence_regressed: SequenceRegressed = section(
        SequenceRegressed, "A stream has lost its newest messages."
    )
    mirror_stalled: MirrorStalled = section(MirrorStalled, "A mirror or source has stopped following.")
    route_missing: Switch = section(Switch, "Two members have no route or gateway between them.")
    server_name_conflict: Switch = section(Switch, "Two servers share a name.")
    version_mixed: Switch = section(Switch, "The servers run different versions.")
    server_stalled: ServerStalled = section(
        ServerStalled, "A server keeps stalling. If off, the servers are not timed between polls."
    )
    raft_backlog: RaftBacklog = section(RaftBacklog, "A server does not keep up with its Raft groups.")
    api_backlog: ApiBacklog = section(ApiBacklog, "A server does not keep up with the JetStream API.")
    placement_headroom: PlacementHeadroom = section(
        PlacementHeadroom, "A server has little room for new streams."
    )
    account_pressure: AccountPressure = section(AccountPressure, "An account is near its storage limit.")
    account_expired: Switch = section(Switch, "An account that has streams has expired.")
    stream_not_listening: Switch = section(
        Switch, "Nothing listens on the subjects of a stream that has a leader. If off, /subsz is not read."
    )
    verify_overdue: Switch = section(Switch, "A stream has not been verified for twice verify.every.")
    move_stuck: MoveStuck = section(MoveStuck, "A stream's move makes no progress.")
    load_imbalance: LoadImbalance = section(
        LoadImbalance, "A server leads far more messages than the others."
    )
