"""Which finding explains a fault of a group or a member. Each rule rests on what the servers report."""

from collections.abc import Iterable

from nats_balance.analysis.absence import is_down
from nats_balance.analysis.causes import Cause, CauseKind
from nats_balance.analysis.facts import DomainFacts
from nats_balance.checks.model import Context, Origin

_CHECKS: dict[CauseKind, str] = {
    "behind": "replica_lag",
    "not_running": "asset_not_running",
    "expired": "asset_not_running",
    "stalled": "replica_diverged",
    "diverged": "replica_diverged",
    "surplus": "replica_diverged",
    "only_copy": "replica_diverged",
    "may_keep_acked": "replica_diverged",
    "sourced": "replica_diverged",
    "cut_off": "route_missing",
}


def absence_of(name: str, domain: DomainFacts) -> Origin | None:
    """None for a member that is ready, or that only the exporter misses."""
    server = domain.members.get(name)
    if server is None or server.state == "ready" or server.still_heard:
        return None
    if server.state == "uncovered" and not is_down(name, domain):
        return None
    checks = {"booting": "meta_peer_lost", "disabled": "jetstream_disabled"}
    return Origin(checks.get(server.state, "server_unreachable"), name)


def origin_of(cause: Cause, context: Context) -> Origin | None:
    if cause.server is None:
        return None
    if cause.kind == "down":
        return absence_of(cause.server, context.domain)
    if cause.kind == "stalled" and (full := full_store_of(cause.server, context)):
        return full
    return Origin(_CHECKS[cause.kind], cause.server) if cause.kind in _CHECKS else None


def full_store_of(name: str, context: Context) -> Origin | None:
    server, critical = context.domain.members.get(name), context.settings.storage_pressure.critical
    usages = server.storage.values() if server else ()
    is_full = any(usage.limit and usage.used / usage.limit >= critical for usage in usages)
    return Origin("storage_pressure", name) if is_full else None


def origins_if_all(origins: Iterable[Origin | None]) -> tuple[Origin, ...]:
    """Empty if any part has no explanation, so that the finding is shown in its own right."""
    distinct = list(dict.fromkeys(origins))
    return () if None in distinct else tuple(filter(None, distinct))
