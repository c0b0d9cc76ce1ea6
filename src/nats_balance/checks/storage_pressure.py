"""A server is near its storage limit."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.text import size

REMEDY = (
    "Raise the limit, tighten the retention of its largest streams, or move "
    "some away: `nats-balance plan` advises which."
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
                findings.append(
                    Finding(
                        severity="critical" if fill >= settings.critical else "warning",
                        message=message,
                        remedy=REMEDY,
                        weight=fill,
                        server_name=server.name,
                        storage=storage,
                    )
                )
    return Verdict(findings, cluster.why_partial)


CHECK = Check("storage_pressure", per_cluster=judge, standalone=True)
