"""A server is near a limit that keeps new streams and consumers off it."""

from collections.abc import Iterator

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import count, size
from nats_balance.model.snapshot import Server

RESERVED_REMEDY = "Lower the max_bytes of streams that need less, raise the server's limit, or add a server."
ASSETS_REMEDY = "Delete consumers that nobody uses, raise max_ha_assets, or add a server."


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    threshold = context.settings.placement_headroom.warning
    findings = [
        finding for server in cluster.ready for finding in _limits_of(server) if finding.weight >= threshold
    ]
    return Verdict(findings, cluster.why_partial, sure_of_servers=cluster.ready_names)


def _limits_of(server: Server) -> Iterator[Finding]:
    for storage, usage in server.storage.items():
        if usage.limit and usage.reserved:
            part = usage.reserved / usage.limit
            yield Finding(
                severity="warning",
                message=(
                    f"Streams have reserved {size(usage.reserved)} of the {size(usage.limit)} of "
                    f"{storage} storage on {server.name} ({part:.0%})."
                ),
                remedy=RESERVED_REMEDY,
                weight=part,
                value=part,
                server_name=server.name,
                storage=storage,
            )
    if server.max_ha_assets and server.ha_assets:
        yield Finding(
            severity="warning",
            message=(
                f"{server.name} runs {count(server.ha_assets, 'replicated asset')}, "
                f"and its max_ha_assets is {server.max_ha_assets:,}."
            ),
            remedy=ASSETS_REMEDY,
            weight=server.ha_assets / server.max_ha_assets,
            value=server.ha_assets / server.max_ha_assets,
            server_name=server.name,
        )


CHECK = Check(
    "placement_headroom",
    title="A server has little room for new streams",
    fires_when="Warning: reservations or replicated assets are at 90% of a server's limit",
    value_is="Part of the limit",
    topic="servers",
    rank=70,
    per_cluster=judge,
    standalone=True,
    needs_pages=("jsz",),
)
