"""A stream seen earlier has no member left that answers."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict, has_history
from nats_balance.text import listing

REMEDY = "Bring the server back with its disk. Do not peer-remove it: that destroys an R1 stream."


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    assert context.past
    domain, findings, unknown = context.domain, [], ""
    for stream in context.past.vanished_streams:
        if (stream.asset.domain, stream.cluster) != (cluster.domain, cluster.name):
            continue
        unreached = [
            name for name in stream.members if name in domain.members and not domain.members[name].answered
        ]
        leader_unasked = bool(domain.meta and domain.meta.leader and domain.meta.healthy is None)
        if any(leader_unasked or domain.vouched_for(name) for name in unreached):
            unknown = f"{listing(unreached)} may be well, and only out of the exporter's reach"
            continue
        message = f"Stream {stream.asset} is unavailable: it is only on {listing(stream.members)}."
        findings.append(
            Finding(
                severity="critical",
                message=message,
                remedy=REMEDY,
                weight=stream.bytes,
                account=stream.asset.account,
                stream=stream.asset.stream,
            )
        )
    if any(not server.id for server in domain.members.values()) or domain.unnamed:
        unknown = "a member has not answered since the exporter started, so its R1 streams were never seen"
    return Verdict(findings, unknown)


CHECK = Check("stream_unavailable", per_cluster=judge, standalone=True, applies=has_history)
