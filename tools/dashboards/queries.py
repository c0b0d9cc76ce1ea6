"""PromQL for the panels. It reads the exporter's own series, so the dashboards need no rules."""

from nats_balance.checks.model import STATUSES

COPY_LABELS = "instance, pod, node, pod_template_hash, replica, prometheus_replica"
"""They tell copies of one exporter apart. Every other label is kept, as in the rules."""

SYSTEM_LABELS = {"job": "Job", "namespace": "Namespace", "cluster": "Cluster", "nats_system": "NATS system"}
"""Each is a variable with one value, so that two systems are never shown as one."""

BALANCE_CHECKS = "leader_imbalance|leader_colocation|replica_imbalance|storage_skew"


def selector(metric: str, *matchers: str) -> str:
    system = [f'{label}="${label}"' for label in SYSTEM_LABELS]
    # The empty alternative keeps series about a whole domain, which have no cluster.
    in_cluster = 'nats_cluster=~"$nats_cluster|"'
    return f"nats_balance_{metric}{{{', '.join([*system, in_cluster, *matchers])}}}"


def highest(metric: str, *matchers: str, over: str = "") -> str:
    """The highest value among the copies, and among the labels in `over`."""
    return across_copies("max", selector(metric, *matchers), over)


def lowest(metric: str, *matchers: str, over: str = "") -> str:
    return across_copies("min", selector(metric, *matchers), over)


def across_copies(operator: str, expression: str, over: str = "") -> str:
    return f"{operator} without ({COPY_LABELS}{over and ', '}{over}) ({expression})"


def worst_status(*matchers: str, over: str = "") -> str:
    """The position in STATUSES of the worst current status."""
    ranked = [
        f"({selector('check_status', *matchers, equals('status', status))} == 1) * {rank}"
        for rank, status in enumerate(STATUSES)
    ]
    return across_copies("max", " or ".join(ranked), f"status{over and ', '}{over}")


def share_over_fair_share(*matchers: str) -> str:
    share = selector("server_leader_share_ratio", *matchers)
    return across_copies("max", f"{share} / ({selector('server_leader_fair_share_ratio', *matchers)} > 0)")


def storage_fill(*matchers: str, over: str = "") -> str:
    used, limit = (selector(f"server_storage_{name}", *matchers) for name in ("bytes", "limit_bytes"))
    return across_copies("max", f"{used} / ({limit} > 0)", over)


def equals(label: str, value: str) -> str:
    return f'{label}="{value}"'
