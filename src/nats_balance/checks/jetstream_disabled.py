"""A member answers with JetStream off."""

from nats_balance.checks.model import Check, Context, Finding, Verdict

REMEDY = (
    "Unless it is shutting down, read its log: a full disk turns "
    "JetStream off. Free some space, then restart it."
)


def judge(context: Context) -> Verdict:
    members = context.domain.members.values()
    findings = [
        Finding(
            severity="critical",
            message=f"{server.name} answers with JetStream off, so none of its replicas work.",
            remedy=REMEDY,
            server_name=server.name,
            nats_cluster=server.cluster,
        )
        for server in members
        if server.state == "disabled"
    ]
    unasked = [
        server.name
        for server in members
        if not server.answered and not context.domain.healthy_in_meta(server.name)
    ]
    unknown = "not every member answers" if unasked or context.domain.unnamed else ""
    return Verdict(
        findings, unknown, sure_of_servers=[server.name for server in members if server.state == "ready"]
    )


CHECK = Check(
    "jetstream_disabled",
    title="A server runs with JetStream off",
    fires_when="Critical: a member answers with JetStream off",
    topic="servers",
    rank=20,
    per_domain=judge,
    standalone=True,
)
