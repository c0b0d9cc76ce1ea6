"""Something is assigned to a server that is up and does not run it."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.analysis.removal import possible_holders
from nats_balance.checks.groups import about, one_for_each_label_set, symptoms_in, why_unconfirmed, why_unread
from nats_balance.checks.model import Check, Context, Finding, Origin, Severity, Verdict
from nats_balance.checks.remedies import REMEDIES
from nats_balance.common.text import listing
from nats_balance.model.snapshot import Asset

_INVALID_JWT = ("account expired", "account validation failed")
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
    for asset, servers in _too_new(context, cluster).items():
        words = f"runs nowhere: it needs a newer version of NATS than the one on {servers}"
        findings.append(about(asset, "critical", words, UPGRADE))
    in_doubt = {symptom.server for symptom in symptoms if not symptom.confirmed}
    sure = {
        server.name for server in cluster.ready if "healthz" not in server.unread and not server.just_started
    } - in_doubt
    unsupported = [symptom for symptom in context.domain.record.symptoms if symptom.kind == "unsupported"]
    unknown = (
        why_unread(cluster.ready, "healthz") or why_unconfirmed(symptoms + unsupported) or cluster.why_partial
    )
    return Verdict(
        one_for_each_label_set(findings),
        unknown,
        conclusive=not unknown and not any(cohort.unsure for cohort in cluster.cohorts),
        sure_of_servers=sure,
    )


def _too_new(context: Context, cluster: ClusterFacts) -> dict[Asset, str]:
    """Return the streams that a rollback has stopped, each with the servers that hold it or may hold it."""
    domain = context.domain
    remembered = context.history.streams.too_new if context.history else []
    found = {stream.asset: listing(stream.members) for stream in cluster.own(remembered)}
    for symptom in domain.record.symptoms:
        if (
            symptom.kind == "unsupported"
            and symptom.confirmed
            and all(s.asset != symptom.asset for s in remembered)
        ):
            holders = possible_holders(symptom, domain)
            if domain.cluster_of(holders[0]) == cluster.name:
                found[symptom.asset] = holders[0] if len(holders) == 1 else f"one of {listing(holders)}"
    return found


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
        has_expired = asset.account in context.domain.expired_accounts or any(
            w in error for w in _INVALID_JWT
        )
        remedy = REMEDIES["expired" if has_expired else "not_running"]
        origins = (Origin("account_expired"),) if has_expired else ()
        if not asset.stream:
            findings.append(
                Finding(
                    severity="critical",
                    message=f"No stream of account {asset.account} runs on {listing(servers)}{error}.",
                    remedy=remedy,
                    server_name=sole,
                    account=asset.account,
                    explained_by=origins,
                )
            )
        elif asset in running:
            for server in servers:
                words = f"is assigned to {server}, which does not run it{error}"
                findings.append(about(asset, "warning", words, remedy, server, origins))
        else:
            words = f"runs nowhere, although it is assigned to {listing(servers)}{error}"
            severity: Severity = "warning" if asset.consumer else "critical"
            findings.append(about(asset, severity, words, remedy, sole, origins))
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
