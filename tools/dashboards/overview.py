"""Is it healthy, and is it balanced?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards.frame import frame
from tools.dashboards.panels import (
    ANSWERS,
    FILL,
    LEADER_LIMITS,
    SERVER,
    STATUS,
    graph,
    listing,
    number,
    timeline,
)
from tools.dashboards.queries import (
    BALANCE_CHECKS,
    highest,
    lowest,
    lowest_in_step,
    of_the_guard,
    recent_rise,
    recent_rise_while_exported,
    share_over_fair_share,
    storage_fill,
    worst_status,
)
from tools.dashboards.raft import fault_tolerance, sick_groups

_SCOPES = "check, domain, nats_cluster"


def dashboard() -> Dashboard:
    return frame(
        "overview",
        "Overview",
        "Whether one JetStream system is healthy and balanced, from nats-balance.",
        [
            number(
                "Is it healthy?",
                "The worst status now among the checks of quorum, servers, groups and storage limits. "
                "UNKNOWN means that the exporter cannot tell, or is not scraped.",
                worst_status(f'check!~"{BALANCE_CHECKS}"', over=_SCOPES),
                legend="health",
                words=STATUS,
            ),
            number(
                "Is it balanced?",
                "The worst status now among the checks of leaders, load, replicas and storage skew. "
                "It is UNKNOWN while any server of a cluster is silent.",
                worst_status(f'check=~"{BALANCE_CHECKS}"', over=_SCOPES),
                legend="balance",
                words=STATUS,
            ),
        ],
        [
            number(
                "Servers not answering",
                "Known servers that did not answer the last poll, or that no target covers.",
                f"sum without (domain, nats_cluster, server_name) (1 - {highest('server_up')})",
                legend="servers",
                steps={0: "green", 1: "orange"},
            ),
            fault_tolerance(),
            sick_groups(),
            number(
                "Elections",
                "In the last 15 minutes, with those of restarts. The Raft dashboard says where.",
                f"sum without (domain, nats_cluster, kind) ({recent_rise_while_exported('elections_total')})",
                legend="elections",
            ),
            number(
                "Stalls",
                "In the last 15 minutes, on all servers together. They are the usual cause of elections.",
                "sum without (domain, nats_cluster, server_name) "
                f"({recent_rise_while_exported('server_stalls_total')})",
                legend="stalls",
                steps={0: "green", 1: "blue"},
            ),
            number(
                "Fullest store",
                "The highest use of a file or memory limit, among the servers that answer.",
                storage_fill(over="domain, nats_cluster, server_name, storage"),
                legend="fullest",
                unit="percentunit",
                steps=FILL,
            ),
        ],
        [
            listing(
                "Findings",
                "What the checks find now, at most 20 a check. An empty table is good news only if neither "
                "status above is UNKNOWN. The exporter's status page has the remedies.",
                highest("finding"),
                [
                    *("severity", "check", "domain", "nats_cluster", "server_name"),
                    *("account", "stream", "kind", "storage", "forced"),
                ],
                empty="-",
            ),
            graph(
                "Leaders over fair share",
                "1 is even. By default the check warns above 1.5 and below 0.5.",
                {f"{SERVER} {{{{kind}}}}": share_over_fair_share()},
                unit="suffix:x",
                steps=LEADER_LIMITS,
            ),
        ],
        "History",
        [
            timeline(
                "Checks",
                "Each check's worst status in each step. A gap means that the exporter was not scraped.",
                worst_status(over="domain, nats_cluster", in_step=True),
                "{{check}}",
                STATUS,
            ).height(18),
            timeline(
                "Servers",
                "Whether each server answered the exporter.",
                lowest_in_step("server_up", among_copies="max"),
                SERVER,
                ANSWERS,
            ).height(18),
        ],
        "The exporter",
        [
            timeline(
                "Targets",
                "Whether anything answered at each configured target.",
                lowest_in_step("target_up", among_copies="max"),
                "{{target}}",
                ANSWERS,
            ),
            graph(
                "Poll duration",
                "How long a poll takes on the slowest instance. Above the interval, polls come less often.",
                {"poll": highest("poll_duration_seconds")},
                unit="s",
            ),
            number(
                "Last config reload",
                "After a refused reload the old config still runs.",
                lowest("config_last_reload_successful"),
                legend="config",
                words={0: ("REFUSED", "orange"), 1: ("OK", "green")},
            ).height(8),
        ],
        "The guard, on Kubernetes",
        [
            graph(
                "Pods held",
                "How long the guard has been denying the eviction or the rollout of each pod. Empty while it "
                "holds none, or is not installed.",
                {"{{server_name}}": of_the_guard(highest("guard_held_seconds"))},
                unit="s",
            ),
            graph(
                "The guard's answers",
                "In the last 15 minutes, by all instances together. A held drain asks every 5 s.",
                {"{{decision}}": of_the_guard(recent_rise("guard_decisions_total", among_copies="sum"))},
            ),
        ],
    )
