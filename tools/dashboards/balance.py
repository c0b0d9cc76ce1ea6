"""How leaders, replicas and bytes are spread over the servers."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards.capacity import fastest_growing, time_until_full
from tools.dashboards.frame import frame
from tools.dashboards.panels import DEFAULTS, FILL, LEADER_LIMITS, SERVER, Panel, graph, listing
from tools.dashboards.queries import equals, highest, part_of, share_over_fair_share, storage_fill

_REPLICA_LIMITS = {DEFAULTS.replica_imbalance.low: "orange", DEFAULTS.replica_imbalance.high: "orange"}
_GAPS = "It has gaps while a server of the cluster is silent."


def dashboard() -> Dashboard:
    return frame(
        "balance",
        "Balance",
        "How leaders, replicas and storage are spread over a JetStream system's servers.",
        "Leaders",
        _leaders("stream"),
        _leaders("consumer"),
        "Load",
        _load(),
        "Replicas",
        _replicas("stream"),
        _replicas("consumer"),
        "Storage",
        _storage("file"),
        _storage("memory"),
        [
            listing(
                "Largest streams",
                "The ten largest streams on each server.",
                highest("server_top_stream_bytes"),
                ["nats_cluster", "server_name", "account", "stream"],
                value="size",
                unit="bytes",
                empty="-",
            )
        ],
        "Capacity",
        time_until_full(),
        fastest_growing(),
        "Room",
        _room(),
        "Moves",
        _moves(),
        "Co-location",
        [
            listing(
                "Consumers led by their stream's leader",
                "For a cluster's worst 100 streams with 3 or more replicated consumers. By default the "
                "check reports over 50%.",
                highest("stream_colocation_ratio"),
                ["nats_cluster", "account", "stream"],
                value="part of the consumers",
                unit="percentunit",
                empty="-",
            ),
            graph(
                "Co-located streams",
                f"Streams whose co-location is above the threshold. {_GAPS}",
                {"{{nats_cluster}}": highest("colocated_streams")},
            ),
        ],
    )


def _leaders(kind: str) -> list[Panel]:
    of_kind = equals("kind", kind)
    return [
        graph(
            f"{kind.title()} leaders over fair share",
            f"1 is even. By default the check warns above 1.5 and below 0.5. {_GAPS}",
            {SERVER: share_over_fair_share(of_kind)},
            unit="suffix:x",
            steps=LEADER_LIMITS,
        ),
        graph(
            f"Share of {kind} leaders",
            "Each server's part of its cluster's leaders. The fair share is its part in the most even "
            "spread that the placement of the replicas allows.",
            {
                SERVER: highest("server_leader_share_ratio", of_kind),
                f"{SERVER} fair": highest("server_leader_fair_share_ratio", of_kind),
            },
            unit="percentunit",
        ),
        graph(
            f"{kind.title()} leaders",
            f"Replicated {kind}s that each server leads. R1 is left out.",
            {SERVER: highest("server_leaders", of_kind)},
        ),
    ]


def _load() -> list[Panel]:
    led = highest("server_led_message_rate")
    return [
        graph(
            "Messages led",
            "Writes and deliveries a second, of the streams and consumers that each server leads.",
            {SERVER: f"sum without (kind) ({led})"},
            unit="suffix:/s",
        ),
        graph(
            "Messages stored",
            "Writes a second to all of a server's copies. Following costs about two thirds of leading.",
            {SERVER: highest("server_stored_message_rate")},
            unit="suffix:/s",
        ),
        listing(
            "Busiest streams",
            "From the ten busiest streams of each server.",
            highest("server_top_stream_message_rate", over="server_name"),
            ["nats_cluster", "account", "stream"],
            value="messages a second",
            unit="short",
            empty="-",
        ),
    ]


def _replicas(kind: str) -> list[Panel]:
    of_kind = equals("kind", kind)
    return [
        graph(
            f"{kind.title()} replica skew",
            f"Replicas over the cluster's mean. Zones or tags can force a skew. {_GAPS}",
            {SERVER: highest("server_replica_skew_ratio", of_kind)},
            unit="suffix:x",
            steps=_REPLICA_LIMITS if kind == "stream" else None,
        ),
        graph(
            f"{kind.title()} replicas",
            "Replicas that each server holds, R1 included.",
            {SERVER: highest("server_replicas", of_kind)},
        ),
    ]


def _storage(storage: str) -> list[Panel]:
    of_storage = equals("storage", storage)
    return [
        graph(
            f"{storage.title()} storage skew",
            f"Use over the cluster's mean. By default info starts above 1.5 and a warning above 2. {_GAPS}",
            {SERVER: highest("server_storage_skew_ratio", of_storage)},
            unit="suffix:x",
            steps={DEFAULTS.storage_skew.info: "blue", DEFAULTS.storage_skew.warning: "orange"},
        ),
        graph(
            f"{storage.title()} storage in use",
            "Bytes of messages on each server.",
            {SERVER: highest("server_storage_bytes", of_storage)},
            unit="bytes",
        ),
        graph(
            f"{storage.title()} storage against its limit",
            "The limit is the server's configured one. The disk itself can fill first.",
            {SERVER: storage_fill(of_storage)},
            unit="percentunit",
            steps=FILL,
        ),
    ]


def _room() -> list[Panel]:
    return [
        graph(
            "Reserved storage against its limit",
            "What streams have reserved with max_bytes. At the limit, no more such streams fit.",
            {
                f"{SERVER} {{{{storage}}}}": part_of(
                    "server_storage_reserved_bytes", "server_storage_limit_bytes"
                )
            },
            unit="percentunit",
            steps={DEFAULTS.placement_headroom.warning: "orange"},
        ),
        graph(
            "Replicated assets",
            "Replicated streams and consumers on each server, and max_ha_assets where that is set.",
            {SERVER: highest("server_ha_assets"), f"{SERVER} limit": highest("server_ha_assets_limit")},
        ),
        graph(
            "Account storage against its limit",
            "The 20 fullest limits, counting every replica. Accounts without a limit are under Capacity.",
            {
                "{{account}} {{storage}} {{tier}}": part_of(
                    "account_storage_bytes", "account_storage_limit_bytes"
                )
            },
            unit="percentunit",
            steps={DEFAULTS.account_pressure.warning: "orange", DEFAULTS.account_pressure.critical: "red"},
        ),
    ]


def _moves() -> list[Panel]:
    return [
        graph(
            "Streams that are moving",
            "From the request until the new copy is complete. Each may be a replica short meanwhile.",
            {"{{nats_cluster}}": highest("streams_moving")},
        ),
        graph(
            "Left to copy",
            "A line that does not fall is a move that is stuck.",
            {"{{nats_cluster}}": highest("move_remaining_bytes")},
            unit="bytes",
        ),
    ]
