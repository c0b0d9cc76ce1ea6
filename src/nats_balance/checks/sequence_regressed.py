"""A stream's end has fallen, so messages were lost and their sequences will be used again."""

from msgspec.structs import replace

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.groups import about, one_for_each_label_set, symptoms_in, why_unconfirmed
from nats_balance.checks.model import Check, Context, Verdict
from nats_balance.common.shell import runbook
from nats_balance.common.text import listing, span, timestamp
from nats_balance.history.removals import LostStream
from nats_balance.history.streams import Regression

REMEDY = (
    "Messages were lost. Restore the stream if you can, and recreate its consumers, or they will skip new "
    "messages."
)
LOST_REMEDY = f"Restore it from that server's disk or from a backup: {runbook('guide_replace_server')}."
MEMORY_REMEDY = (
    "Every restart empties an R1 memory stream. If that matters, give it three replicas or file storage."
)


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    symptoms = symptoms_in(context, cluster, "beyond_end")
    findings = [
        about(
            symptom.asset,
            "warning",
            f"is ahead of its stream: it {symptom.detail}",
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
            words = _described_fall(fall, history.now)
            if fall.expected:
                finding = about(stream.asset, "info", words, MEMORY_REMEDY, stream.leader)
            else:
                finding = about(stream.asset, "warning", words, REMEDY, stream.leader)
            findings.append(replace(finding, seconds_ago=history.seconds_since(fall.at)))
        for lost in history.streams.lost:
            if cluster.own([lost.stream]):
                findings.append(about(lost.stream.asset, "warning", _described(lost), LOST_REMEDY))
    return Verdict(
        one_for_each_label_set(findings),
        why_unconfirmed(symptoms) or cluster.why_partial,
        sure_of_servers=cluster.ready_names - {symptom.server for symptom in symptoms},
    )


def _described_fall(fall: Regression, now: float) -> str:
    stream = fall.stream
    what = f"fell from sequence {fall.end_before} to {stream.last_seq}"
    if stream.last_seq >= fall.end_before:
        what = f"lost its messages up to sequence {fall.end_before}, and has used their sequences again"
    when = f"{span(round(now - fall.at))} ago"
    if fall.unwatched_since:
        when = f"at some time after {timestamp(fall.unwatched_since)}"
    return f"{what} on {stream.leader}, {when}. Nobody had deleted and recreated it"


def _described(lost: LostStream) -> str:
    if lost.unwatched_since:
        return (
            f"was last seen at {timestamp(lost.unwatched_since)} on {listing(lost.servers)}, which left the "
            "meta group while the exporter was away. No server lists it now, so unless it was deleted, it is "
            "lost"
        )
    server = lost.servers[0] if len(lost.servers) == 1 else f"one of {listing(lost.servers)}"
    words = f"has lost its messages: its only server, {server}, was removed while it was down"
    return words + (f", and NATS has recreated it, empty, on {lost.stream.members[0]}" * lost.was_made_again)


CHECK = Check(
    "sequence_regressed",
    title="A stream's last sequence has fallen",
    fires_when=(
        "Warning for an hour after a stream's last sequence fell, unless it was recreated, or its only "
        "server was removed; and while a consumer is ahead of its stream. Only info for an R1 memory stream"
    ),
    topic="groups",
    rank=38,
    per_cluster=judge,
    standalone=True,
    needs_pages=("jsz",),
    memory=lambda settings: settings.sequence_regressed.window,
)
