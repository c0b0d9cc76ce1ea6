"""Two servers of one system share a name."""

from nats_balance.checks.model import Check, Context, Finding, Verdict

REMEDY = (
    "Stop the newer of them at once. Give it its own server_name and an empty store before it starts again."
)


def judge(context: Context) -> Verdict:
    return Verdict(
        [
            Finding(
                severity="critical",
                message=(
                    f"More than one server is named {name}. Raft takes them for one member, so a write can "
                    "be acknowledged without a real quorum."
                ),
                remedy=REMEDY,
                server_name=name,
                nats_cluster=context.domain.cluster_of(name),
            )
            for name in context.domain.record.shared_names
        ]
    )


CHECK = Check(
    "server_name_conflict",
    title="Two servers share a name",
    fires_when="Critical: two servers of one system answer under one name",
    topic="servers",
    rank=5,
    per_domain=judge,
    needs_pages=("jsz",),
)
