"""Families about a cluster's groups, the meta group and elections."""

from collections.abc import Callable, Iterator

from nats_balance.analysis.cohorts import GROUP_STATES, Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.analysis.outage import count_groups
from nats_balance.metrics.family import Family, MetricInputs, Sample
from nats_balance.metrics.servers import CLUSTER
from nats_balance.model.snapshot import ASSET_KINDS

_MOST_COLOCATED = 100


def _colocation(inputs: MetricInputs) -> Iterator[Sample]:
    for cluster in inputs.assessment.clusters:
        if not cluster.balance:
            continue
        for item in cluster.balance.colocations[:_MOST_COLOCATED]:
            yield (cluster.domain or None, cluster.name, item.stream.account, item.stream.stream), item.ratio


def _colocated(inputs: MetricInputs) -> Iterator[Sample]:
    threshold = inputs.assessment.settings.leader_colocation.threshold
    for cluster in inputs.assessment.clusters:
        if cluster.balance and cluster.clustered:
            yield (
                (cluster.domain or None, cluster.name),
                sum(item.ratio > threshold for item in cluster.balance.colocations),
            )


def _groups(states: tuple[str | None, ...]) -> Callable[[MetricInputs], Iterator[Sample]]:
    def samples(inputs: MetricInputs) -> Iterator[Sample]:
        for cluster in inputs.assessment.clusters:
            if not (cluster.ready and cluster.clustered):
                continue
            for kind in ASSET_KINDS:
                for state in states:
                    in_state = count_groups(
                        cohort for cohort in cluster.replicated(kind) if cohort.state == state
                    )
                    yield (cluster.domain or None, cluster.name, kind, *filter(None, [state])), in_state

    return samples


def _of_meta(name: str, help: str, value: Callable[[DomainFacts, Cohort], float | None]) -> Family:
    return Family(
        name,
        ("domain",),
        help,
        lambda inputs: [((d.name,), value(d, d.meta)) for d in inputs.assessment.domains if d.meta],
    )


def _elections(inputs: MetricInputs) -> Iterator[Sample]:
    if history := inputs.assessment.history:
        yield from history.elections.items()


def _election_rate(inputs: MetricInputs) -> Iterator[Sample]:
    if history := inputs.assessment.history:
        yield from ((scope, history.election_rate(scope)) for scope in history.methods)


def _election_method(inputs: MetricInputs) -> Iterator[Sample]:
    if history := inputs.assessment.history:
        yield from (((*scope, method), 1) for scope, method in history.methods.items())


FAMILIES = (
    Family(
        "stream_colocation_ratio",
        (*CLUSTER, "account", "stream"),
        (
            "Part of a stream's replicated consumers that its leader also leads; a "
            "cluster's worst 100 streams with 3 or more."
        ),
        _colocation,
    ),
    Family(
        "colocated_streams",
        CLUSTER,
        "Streams with 3 or more replicated consumers whose co-location is above the threshold.",
        _colocated,
    ),
    Family(
        "groups",
        (*CLUSTER, "kind", "state"),
        "Replicated groups that are healthy, moving, degraded or leaderless.",
        _groups(GROUP_STATES),
    ),
    Family(
        "groups_unjudged",
        (*CLUSTER, "kind"),
        "Replicated groups of unknown state, because their leader or a member did not answer.",
        _groups((None,)),
    ),
    _of_meta("meta_peers", "Members of the meta group, dead ones included.", lambda _, meta: meta.size),
    Family(
        "meta_peers_expected",
        ("domain",),
        "The setting expected_peers; absent where it is not set.",
        lambda inputs: [
            ((d.name,), inputs.assessment.settings.meta_size_decreased.expected_peers)
            for d in inputs.assessment.domains
            if d.record.clustered
        ],
    ),
    _of_meta(
        "meta_peers_healthy",
        "Healthy members, the leader included. Absent while a silent one is not yet confirmed either way.",
        lambda domain, _: domain.meta_peers_healthy,
    ),
    _of_meta("meta_has_leader", "1 if the meta group has a leader.", lambda _, meta: meta.leader is not None),
    _of_meta(
        "meta_fault_tolerance",
        "Further losses of members that the meta group's quorum survives.",
        lambda domain, _: domain.fault_tolerance,
    ),
    Family(
        "elections_total",
        (*CLUSTER, "kind"),
        "Elections since the exporter started. Creating something is not one.",
        _elections,
    ),
    Family(
        "election_rate",
        (*CLUSTER, "kind"),
        "Elections per second over the last 15 minutes, or the time watched if that is less. "
        "Absent in the first minute.",
        _election_rate,
    ),
    Family(
        "election_method_info",
        (*CLUSTER, "kind", "method"),
        "Always 1. How elections are counted: advisories, terms, leader_changes, or mixed for the last two.",
        _election_method,
    ),
)
