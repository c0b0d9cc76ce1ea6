"""A server is near its storage limit."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import size

REMEDY = (
    "Raise the limit, tighten the retention of its largest streams, or move "
    "some away: `nats-balance plan --move-streams` shows which."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    settings, findings = context.settings.storage_pressure, []
    for server in cluster.ready:
        for storage, usage in server.storage.items():
            if usage.limit and (fill := usage.used / usage.limit) >= settings.warning:
                message = (
                    f"{server.name} uses {size(usage.used)} of its "
                    f"{size(usage.limit)} of {storage} storage ({fill:.0%})."
                )
                if fill >= settings.critical:
                    message += " At the limit, its copies stop storing messages."
                findings.append(
                    Finding(
                        severity="critical" if fill >= settings.critical else "warning",
                        message=message,
                        remedy=REMEDY,
                        weight=fill,
                        value=fill,
                        server_name=server.name,
                        storage=storage,
                    )
                )
    return Verdict(findings, cluster.why_partial, sure_of_servers=cluster.ready_names)


CHECK = Check(
    "storage_pressure",
    title="A store is nearly full",
    fires_when="Warning at 90% of the limit, critical at 95%",
    value_is="Part of the limit",
    topic="servers",
    rank=61,
    per_cluster=judge,
    standalone=True,
    has_move_advice=True,
    marks_bars=True,
)
