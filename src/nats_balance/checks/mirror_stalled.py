"""A mirror or a source has stopped following its origin, whatever lag it reports."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import about, one_for_each_label_set, symptoms_in, why_unconfirmed
from nats_balance.checks.model import Check, Context, Verdict

REMEDY = (
    "Bring back the origin, or the connection to it. If the origin was recreated, recreate the mirror "
    "too. A mirror in another account must also import the service $JS.FC.>, or it stops after a burst."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    symptoms = symptoms_in(context, cluster, "mirror_stalled")
    findings = [
        about(symptom.asset, "warning", f"has stopped following: {symptom.detail}", REMEDY)
        for symptom in symptoms
        if symptom.confirmed
    ]
    return Verdict(one_for_each_label_set(findings), why_unconfirmed(symptoms) or cluster.why_partial)


CHECK = Check(
    "mirror_stalled",
    title="A mirror or source has stopped",
    fires_when=(
        "Warning: an origin is gone, was never reached or has been silent for 30 s, or a mirror is beyond "
        "its origin's end; or a mirror or source stands still although its origin holds more"
    ),
    topic="groups",
    rank=58,
    per_cluster=judge,
    standalone=True,
    needs_pages=("jsz",),
    follows_from=("lost quorum",),
)
