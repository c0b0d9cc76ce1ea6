"""A stream has a leader, and nothing listens on its subjects."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import about, symptoms_in, why_unconfirmed, why_unread
from nats_balance.checks.model import Check, Context, Verdict

REMEDY = (
    "Step down the leader of each of the account's streams, with `nats stream cluster step-down STREAM`. For "
    "an R1 stream, restart its server once can-restart agrees."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    symptoms = symptoms_in(context, cluster, "not_listening")
    findings = [
        about(
            symptom.asset,
            "critical",
            f"accepts no messages: its leader {symptom.server} does not listen on its subjects",
            REMEDY,
            symptom.server,
        )
        for symptom in symptoms
        if symptom.confirmed
    ]
    unknown = why_unread(cluster.ready, "subsz") or why_unconfirmed(symptoms) or cluster.why_partial
    in_doubt = {symptom.server for symptom in symptoms if not symptom.confirmed}
    sure = {server.name for server in cluster.ready if "subsz" not in server.unread} - in_doubt
    return Verdict(findings, unknown, sure_of_servers=sure)


CHECK = Check(
    "stream_not_listening",
    title="A stream does not listen on its subjects",
    fires_when=(
        "Critical: a stream has a leader, which has no subscription to its subjects. Each server is asked "
        "about one stream of each account at a time"
    ),
    topic="groups",
    rank=23,
    per_cluster=judge,
    standalone=True,
    needs_pages=("subsz",),
    follows_from=("lost quorum",),
)
