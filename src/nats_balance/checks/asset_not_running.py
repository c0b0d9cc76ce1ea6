"""Something is assigned to a server that is up and does not run it."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import about, one_for_each_label_set, symptoms_in, why_unconfirmed, why_unread
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset

REMEDY = (
    "The server's log says why, usually a storage limit below the stream's max_bytes, or an account without "
    "JetStream. Fix its config and restart it. Do not delete the stream: its messages are still on the disk."
)
UPGRADE = "Run a version that is new enough for it again. Its messages are still on the disk."


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    symptoms = symptoms_in(context, cluster, "not_running")
    errors: dict[Asset, dict[str, str]] = {}
    for cohort in cluster.cohorts:
        for fault in cohort.sample.faults:
            if fault.kind == "not_running":
                for group in cohort.groups:
                    errors.setdefault(group.asset, {})[fault.server] = fault.detail
    for symptom in symptoms:
        if symptom.confirmed:
            errors.setdefault(symptom.asset, {})[symptom.server] = symptom.detail
    findings = _findings(errors, context) if errors else []
    if context.history:
        for stream in cluster.own(context.history.streams.too_new):
            words = f"runs nowhere: it needs a newer version than {listing(stream.members)} now run"
            findings.append(about(stream.asset, "critical", words, UPGRADE))
    in_doubt = {symptom.server for symptom in symptoms if not symptom.confirmed}
    sure = {
        server.name for server in cluster.ready if "healthz" not in server.unread and not server.just_started
    } - in_doubt
    unknown = why_unread(cluster.ready, "healthz") or why_unconfirmed(symptoms) or cluster.why_partial
    return Verdict(
        one_for_each_label_set(findings),
        unknown,
        conclusive=not unknown and not any(cohort.unsure for cohort in cluster.cohorts),
        sure_of_servers=sure,
    )


def _findings(errors: dict[Asset, dict[str, str]], context: Context) -> list[Finding]:
    running = {group.asset for cohort in context.domain.cohorts for group in cohort.groups}
    findings = []
    for asset, by_server in errors.items():
        # A consumer cannot run where its stream does not.
        servers = sorted(
            by_server.keys() - errors.get(asset.parent, {}).keys() if asset.consumer else by_server
        )
        if not servers:
            continue
        error = next((f" ({by_server[server]})" for server in servers if by_server[server]), "")
        sole = servers[0] if len(servers) == 1 else None
        if not asset.stream:
            findings.append(
                Finding(
                    severity="critical",
                    message=f"No stream of account {asset.account} runs on {listing(servers)}{error}.",
                    remedy=REMEDY,
                    server_name=sole,
                    account=asset.account,
                )
            )
        elif asset in running:
            findings += [
                about(
                    asset, "warning", f"is assigned to {server}, which does not run it{error}", REMEDY, server
                )
                for server in servers
            ]
        else:
            words = f"runs nowhere, although it is assigned to {listing(servers)}{error}"
            findings.append(about(asset, "warning" if asset.consumer else "critical", words, REMEDY, sole))
    return findings


CHECK = Check(
    "asset_not_running",
    title="A server does not run what is assigned to it",
    fires_when=(
        "A server is up and does not run a stream or consumer of its own. Critical for a stream that runs "
        "nowhere, else warning"
    ),
    topic="groups",
    rank=35,
    per_cluster=judge,
    standalone=True,
    uses_history=True,
    needs_pages=("healthz",),
    follows_from=("lost quorum",),
)
