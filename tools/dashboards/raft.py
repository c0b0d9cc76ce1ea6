"""Quorum, elections and what a loss would stop."""

from grafana_foundation_sdk.builders import stat
from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards.frame import frame
from tools.dashboards.panels import SERVER, STATUS, TOLERANCE, Panel, graph, listing, number, timeline
from tools.dashboards.queries import (
    across_copies,
    checks_about,
    highest,
    lowest,
    lowest_in_step,
    recent_rise,
    selector,
    worst_status,
)

_GROUP_CHECKS = checks_about("groups")
_SCOPE = "{{domain}} {{nats_cluster}} {{kind}}"


def fault_tolerance() -> stat.Panel:
    return number(
        "Meta fault tolerance",
        "How many more servers the meta group can lose and keep its quorum. UNKNOWN on a standalone server.",
        lowest("meta_fault_tolerance"),
        steps=TOLERANCE,
    )


def sick_groups() -> stat.Panel:
    sick = selector("groups", 'state=~"degraded|leaderless"')
    counted = f"sum without (domain, nats_cluster, kind, state) ({sick})"
    unknown = selector("check_status", 'check=~"group_degraded|group_leaderless"', 'status="unknown"')
    # Zero is news only from an instance that can see every group.
    blind = f"max without (domain, nats_cluster, check, status) ({unknown}) == 1"
    return number(
        "Sick groups",
        "Replicated streams and consumers that are degraded or have no leader. UNKNOWN if none is seen "
        "but some cannot be judged.",
        across_copies("max", f"{counted} > 0 or ({counted} unless {blind})"),
        legend="groups",
        steps={0: "green", 1: "orange"},
    )


def dashboard() -> Dashboard:
    return frame(
        "raft",
        "Raft",
        "Quorum, elections and sick groups in a JetStream system, and what a loss would stop.",
        [
            number(
                "Meta leader",
                "Without one, no stream or consumer can be created, changed or deleted.",
                lowest("meta_has_leader"),
                words={0: ("NONE", "red"), 1: ("ELECTED", "green")},
            ),
            number(
                "Meta peers",
                "Members of the meta group, dead ones included. Only a removal lowers it.",
                highest("meta_peers"),
            ),
            fault_tolerance(),
            sick_groups(),
        ],
        [
            graph(
                "Meta group",
                "A crash lowers the healthy count, and a removal the members. Only a leader knows its "
                "peers' health, so that line has gaps while there is none.",
                {
                    "{{domain}} members": highest("meta_peers"),
                    "{{domain}} healthy": lowest("meta_peers_healthy"),
                    "{{domain}} fault tolerance": lowest("meta_fault_tolerance"),
                },
            ),
            graph(
                "Groups that are not known to be healthy",
                "Degraded groups are short of healthy members. Unjudged ones have a leader or a member "
                "that did not answer the exporter.",
                {
                    f"{_SCOPE} {{{{state}}}}": highest("groups", 'state!="healthy"'),
                    f"{_SCOPE} unjudged": highest("groups_unjudged"),
                },
            ),
        ],
        "Elections, stalls and restarts",
        [
            graph(
                "Elections in the last 15 minutes",
                "Step-downs and restarts count here, though the check excuses restarts. Nothing is counted "
                "while the exporter is down.",
                {_SCOPE: recent_rise("elections_total")},
            ),
            graph(
                "Stalls and isolations in the last 15 minutes",
                "A stalled server answered nobody. An isolated one ran, and its peers did not hear it.",
                {
                    f"{SERVER} stalls": recent_rise("server_stalls_total"),
                    f"{SERVER} isolations": recent_rise("server_isolations_total"),
                },
            ),
        ],
        [
            graph(
                "Leaderships lost in the last 15 minutes",
                "Elections, by the server that had led the group.",
                {f"{SERVER} {{{{kind}}}}": recent_rise("server_leaders_lost_total")},
            ),
            graph(
                "Slowest small reply",
                "The exporter times a request to each server every second. The line marks a stall.",
                {SERVER: highest("server_response_seconds")},
                unit="s",
                steps={0: "green", 3: "orange"},
            ),
            graph(
                "Server uptime",
                "A drop is a restart.",
                {SERVER: highest("server_uptime_seconds")},
                unit="s",
            ),
        ],
        "Backlogs",
        _backlogs(),
        "Verification of the messages",
        _verification(),
        "Sick groups",
        [
            listing(
                "Streams with findings",
                "At most 20 a check; a stream's consumers share a row. The timeline beside it shows "
                "whether each check could be judged.",
                highest("finding", f'check=~"{_GROUP_CHECKS}"'),
                ["severity", "check", "domain", "nats_cluster", "server_name", "account", "stream", "kind"],
                empty="-",
            ),
            timeline(
                "Group checks",
                "zone_fragile appears where the servers span three or more zones.",
                worst_status(f'check=~"{_GROUP_CHECKS}"', over="domain", in_step=True),
                "{{nats_cluster}} {{check}}",
                STATUS,
            ),
        ],
        [
            timeline(
                "Can clients write?",
                "An account that has expired, and a stream that does not listen, leave every group healthy. "
                "account_expired appears only in operator mode.",
                worst_status('check=~"account_expired|stream_not_listening"', over="domain", in_step=True),
                "{{nats_cluster}} {{check}}",
                STATUS,
            ),
        ],
        "Servers and their connections",
        [
            timeline(
                "Server checks",
                (
                    "Reach, routes, stalls, backlogs, names, versions and storage limits. A check whose page "
                    "is refused has no row."
                ),
                worst_status(f'check=~"{checks_about("servers")}"', over="domain", in_step=True),
                "{{nats_cluster}} {{check}}",
                STATUS,
            ),
            graph(
                "Route round trip",
                "Each server's slowest route. Empty where /routez is refused.",
                {SERVER: highest("server_route_rtt_seconds")},
                unit="s",
            ),
            graph(
                "Route backlog",
                "The most bytes that wait on one of each server's routes.",
                {SERVER: highest("server_route_pending_bytes")},
                unit="bytes",
            ),
        ],
        "If one server were lost",
        _losses("server", SERVER),
        "If one zone were lost",
        _losses("zone", "{{domain}} {{server_zone}}"),
    )


def _backlogs() -> list[Panel]:
    return [
        graph(
            "Raft backlog",
            "Each server's worst group. By default the check warns at 100 unapplied or 1,000 queued.",
            {
                f"{SERVER} unapplied": highest("server_raft_unapplied_entries"),
                f"{SERVER} queued": highest("server_raft_queued_entries"),
            },
        ),
        graph(
            "Queued API requests",
            "A server drops them unanswered at 10,000. Empty before NATS 2.10.21.",
            {SERVER: highest("server_api_pending_requests")},
            steps={0: "green", 500: "orange"},
        ),
        graph(
            "Last meta snapshot",
            "How long it took. Empty until a server of NATS 2.11.11 or later has taken one.",
            {SERVER: highest("server_meta_snapshot_seconds")},
            unit="s",
            steps={0: "green", 5: "orange"},
        ),
    ]


def _verification() -> list[Panel]:
    needs = "Empty unless verify.enabled is set."
    return [
        graph(
            "Streams by their last verification",
            f"A replicated work queue or interest stream stays unverified. {needs}",
            {"{{status}}": highest("verify_streams")},
        ),
        graph(
            "Oldest verification",
            f"By default the check warns at two days. {needs}",
            {"oldest": highest("verify_oldest_seconds")},
            unit="s",
            steps={0: "green", 172800: "orange"},
        ),
        graph(
            "Read in the last 15 minutes",
            f"Nothing is read outside verify.window, or while the cluster is unwell. {needs}",
            {"read": recent_rise("verify_read_bytes_total")},
            unit="bytes",
        ),
    ]


def _losses(what: str, legend: str) -> list[Panel]:
    needs = " Empty where the servers have no zones." if what == "zone" else ""
    return [
        timeline(
            f"Meta quorum without the {what}",
            f"Whether the meta group would keep its quorum, given the members that are healthy now.{needs}",
            lowest_in_step(f"{what}_loss_meta_has_quorum", among_copies="min"),
            legend,
            {0: ("LOST", "red"), 1: ("KEPT", "green")},
        ),
        graph(
            f"Groups that stop with the {what}",
            f"Replicated streams and consumers that would stop.{needs}",
            {f"{legend} {{{{kind}}}}": highest(f"{what}_loss_groups_without_quorum")},
            steps={0: "green", 1: "orange"},
        ),
        graph(
            f"R1 assets that go with the {what}",
            f"Unreplicated streams and consumers that would be away until it returned.{needs}",
            {f"{legend} {{{{kind}}}}": highest(f"{what}_loss_unreplicated_assets")},
        ),
    ]
