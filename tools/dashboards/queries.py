"""PromQL for the panels. It reads the exporter's own series, so the dashboards need no rules."""

from nats_balance.checks.assessment import CHECKS
from nats_balance.checks.model import STATUSES, Topic

COPY_LABELS = "instance, pod, node, pod_template_hash, replica, prometheus_replica"
"""They tell instances of one exporter apart. Every other label is kept, as in the rules."""

SYSTEM_LABELS = {"job": "Job", "namespace": "Namespace", "cluster": "Cluster", "nats_system": "NATS system"}
"""Each is a variable with one value, so that two systems are never shown as one."""


def checks_about(topic: Topic) -> str:
    return "|".join(check.id for check in CHECKS if check.topic == topic)


BALANCE_CHECKS = checks_about("balance")


def selector(metric: str, *matchers: str) -> str:
    system = [f'{label}="${label}"' for label in SYSTEM_LABELS]
    # The empty alternative keeps series about a whole domain, which have no cluster.
    in_cluster = 'nats_cluster=~"$nats_cluster|"'
    return f"nats_balance_{metric}{{{', '.join([*system, in_cluster, *matchers])}}}"


def of_the_guard(expression: str) -> str:
    """The guard is a job of its own, named after the exporter's."""
    return expression.replace('job="$job"', 'job="$job-guard"')


def highest(metric: str, *matchers: str, over: str = "") -> str:
    """The highest value among the instances, and among the labels in `over`."""
    return across_copies("max", selector(metric, *matchers), over)


def lowest(metric: str, *matchers: str, over: str = "") -> str:
    return across_copies("min", selector(metric, *matchers), over)


def lowest_in_step(metric: str, among_copies: str) -> str:
    return across_copies(among_copies, _in_step("min", selector(metric)))


def _in_step(operator: str, series: str) -> str:
    """Over all samples of a graph's step, so that a short outage shows in a long view.

    A step that is shorter than a scrape may have none, and then takes the latest.
    """
    return f"({operator}_over_time({series}[$__interval]) or {series})"


def recent_rise(counter: str, among_copies: str = "max") -> str:
    return across_copies(among_copies, f"round(increase({selector(counter)}[15m]))")


def recent_rise_while_exported(counter: str) -> str:
    """For a headline, which must not keep its last value for 15 minutes after the exporter has gone."""
    return f"{recent_rise(counter)} and {highest(counter)}"


def across_copies(operator: str, expression: str, over: str = "") -> str:
    return f"{operator} without ({COPY_LABELS}{over and ', '}{over}) ({expression})"


def worst_status(*matchers: str, over: str = "", in_step: bool = False) -> str:
    """The position in STATUSES of the worst status now, or in each step of a graph."""
    ranked = []
    for rank, status in enumerate(STATUSES):
        series = selector("check_status", *matchers, equals("status", status))
        ranked.append(f"({_in_step('max', series) if in_step else series} == 1) * {rank}")
    return across_copies("max", " or ".join(ranked), f"status{over and ', '}{over}")


def share_over_fair_share(*matchers: str) -> str:
    share = selector("server_leader_share_ratio", *matchers)
    return across_copies("max", f"{share} / ({selector('server_leader_fair_share_ratio', *matchers)} > 0)")


def part_of(used: str, limit: str, *matchers: str, over: str = "") -> str:
    return across_copies("max", f"{selector(used, *matchers)} / ({selector(limit, *matchers)} > 0)", over)


def storage_fill(*matchers: str, over: str = "") -> str:
    return part_of("server_storage_bytes", "server_storage_limit_bytes", *matchers, over=over)


def equals(label: str, value: str) -> str:
    return f'{label}="{value}"'
