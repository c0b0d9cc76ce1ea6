"""Families about how well each server keeps up: stalls, lost leaderships, routes and backlogs."""

from collections.abc import Callable, Iterator

from nats_balance.history.backlogs import ServerBacklog
from nats_balance.metrics.family import Family, MetricInputs, Sample
from nats_balance.metrics.servers import SERVER, labels_of
from nats_balance.model.snapshot import ASSET_KINDS, Server
from nats_balance.stalls.totals import Responsiveness


def _per_member(name: str, help: str, value: Callable[[MetricInputs, Server], float | None]) -> Family:
    def samples(inputs: MetricInputs) -> Iterator[Sample]:
        for cluster in inputs.assessment.clusters:
            yield from ((labels_of(server), value(inputs, server)) for server in cluster.members)

    return Family(name, SERVER, help, samples)


def _of_timing(name: str, help: str, value: Callable[[Responsiveness], float | None]) -> Family:
    def of_server(inputs: MetricInputs, server: Server) -> float | None:
        history = inputs.assessment.history
        timed = (history.responsiveness or {}).get(server.full_name) if history else None
        return value(timed) if timed else None

    return _per_member(name, help, of_server)


def _of_backlog(name: str, help: str, value: Callable[[ServerBacklog], float]) -> Family:
    def of_server(inputs: MetricInputs, server: Server) -> float | None:
        history = inputs.assessment.history
        backlog = history.backlogs.get(server.full_name) if history else None
        return value(backlog) if backlog else None

    return _per_member(name, help, of_server)


def _leaders_lost(inputs: MetricInputs) -> Iterator[Sample]:
    history = inputs.assessment.history
    for cluster in inputs.assessment.clusters:
        if history and cluster.clustered:
            for server in cluster.members:
                for kind in (*ASSET_KINDS, "meta"):
                    yield (*labels_of(server), kind), history.leaders_lost[server.full_name, kind]


def _suspects(inputs: MetricInputs) -> Iterator[Sample]:
    findings = (finding for result in inputs.assessment.results for finding in result.findings)
    named = {(finding.domain or "", name) for finding in findings for name in finding.suspects}
    for server in inputs.assessment.snapshot.servers:
        if server.full_name in named:
            yield labels_of(server), 1


def _slowest_route(_: MetricInputs, server: Server) -> float | None:
    return max((route.rtt for route in server.routes or () if route.rtt is not None), default=None)


FAMILIES = (
    _of_timing("server_stalls_total", "Stalls since the exporter started.", lambda timed: timed.stalls),
    _of_timing(
        "server_stall_seconds_total", "The length of those stalls.", lambda timed: timed.stall_seconds
    ),
    _of_timing(
        "server_isolations_total",
        "Times that its peers did not hear it, although it neither stalled nor stopped.",
        lambda timed: timed.isolations,
    ),
    _of_timing(
        "server_response_seconds",
        "Its slowest small reply since the poll before; absent if it gave none.",
        lambda timed: timed.slowest,
    ),
    Family(
        "server_leaders_lost_total",
        (*SERVER, "kind"),
        "Elections in groups that it led, where the leader before is known.",
        _leaders_lost,
    ),
    Family(
        "server_election_suspect", SERVER, "Always 1, for a server that frequent_elections names.", _suspects
    ),
    _per_member("server_route_rtt_seconds", "The longest round trip among its routes.", _slowest_route),
    _per_member(
        "server_route_pending_bytes",
        "The most bytes that wait to be sent on one of its routes.",
        lambda _, server: max((route.pending for route in server.routes or ()), default=None),
    ),
    _of_backlog(
        "server_raft_unapplied_entries",
        "The most committed entries that it has yet to apply in one group.",
        lambda backlog: backlog.unapplied,
    ),
    _of_backlog(
        "server_raft_queued_entries", "The longest of its Raft queues.", lambda backlog: backlog.queued
    ),
    _per_member(
        "server_api_pending_requests",
        "JetStream API requests in its queue.",
        lambda _, server: server.api_pending,
    ),
    _per_member(
        "server_meta_snapshot_seconds",
        "How long its last meta snapshot took.",
        lambda _, server: server.meta_snapshot_seconds,
    ),
)
