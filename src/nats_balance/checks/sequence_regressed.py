"""A stream's end has fallen, so messages were lost and their sequences will be used again."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import about, one_for_each_label_set, symptoms_in, why_unconfirmed
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.common.text import span

REMEDY = (
    "Messages were lost. Restore the stream if you can, and make its consumers again, or they skip new "
    "messages."
)
MEMORY_REMEDY = (
    "Every restart empties an R1 memory stream. If that matters, give it three replicas or file storage."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    symptoms = symptoms_in(context, cluster, "beyond_end")
    findings = [
        about(
            symptom.asset,
            "warning",
            f"is beyond its stream's end: it {symptom.detail}",
            REMEDY,
            symptom.server,
        )
        for symptom in symptoms
        if symptom.confirmed
    ]
    if history := context.history:
        for fall in history.streams.regressions:
            stream = fall.stream
            if not cluster.own([stream]):
                continue
            words = (
                f"fell from sequence {fall.end_before} to {stream.last_seq} on {stream.leader}, "
                f"{span(round(history.now - fall.at))} ago, although it was not made again"
            )
            if fall.expected:
                findings.append(about(stream.asset, "info", words, MEMORY_REMEDY, stream.leader))
            else:
                findings.append(about(stream.asset, "warning", words, REMEDY, stream.leader))
    return Verdict(
        one_for_each_label_set(findings),
        why_unconfirmed(symptoms) or cluster.why_partial,
        sure_of_servers=cluster.ready_names - {symptom.server for symptom in symptoms},
    )


CHECK = Check(
    "sequence_regressed",
    title="A stream's end has fallen",
    fires_when=(
        "Warning for an hour after a stream's end fell although it was not made again, and while a "
        "consumer is beyond its stream's end. Only info for an R1 memory stream"
    ),
    topic="groups",
    rank=38,
    per_cluster=judge,
    standalone=True,
    needs_pages=("jsz",),
    memory=lambda settings: settings.sequence_regressed.window,
)
