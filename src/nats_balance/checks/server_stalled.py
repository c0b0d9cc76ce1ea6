"""A server keeps stalling."""

from nats_balance.analysis.facts import ClusterFacts
from nats_balance.checks.model import Check, Context, Finding, Verdict
from nats_balance.common.shell import command
from nats_balance.common.text import count, listing, span

REMEDY = "Look at that server's CPU limit, memory and disk, and at pauses of its host."


def applies(context: Context) -> bool:
    return context.history is not None and context.history.responsiveness is not None


def judge(context: Context, cluster: ClusterFacts) -> Verdict:
    history, settings = context.history, context.settings.server_stalled
    assert history
    findings, in_doubt = [], []
    for server in cluster.members:
        timed = (history.responsiveness or {}).get(server.full_name)
        if timed is None or len(timed.recent_stalls) + timed.recent_doubts < settings.stalls:
            continue
        if len(timed.recent_stalls) < settings.stalls:
            in_doubt.append(server.name)
            continue
        lengths = [stall.seconds for stall in timed.recent_stalls]
        ended = max(stall.began + stall.seconds for stall in timed.recent_stalls)
        events = command("events", "--server", server.name, "--type", "stall")
        message = (
            f"{server.name} stalled {count(len(lengths), 'time')} in the last {span(settings.window)}, for "
            f"{span(round(sum(lengths)))} in all. The longest stall took {span(round(max(lengths)))}."
        )
        findings.append(
            Finding(
                severity="warning",
                message=message,
                remedy=f"{REMEDY} {events} gives the times.",
                weight=sum(lengths),
                value=len(lengths),
                server_name=server.name,
                seconds_ago=history.seconds_since(ended),
            )
        )
    unknown = cluster.why_partial
    if in_doubt:
        unknown = f"{listing(in_doubt)} fell silent again and again, and no peer could be asked why"
    return Verdict(findings, unknown, sure_of_servers=cluster.ready_names.difference(in_doubt))


CHECK = Check(
    "server_stalled",
    title="A server keeps stalling",
    fires_when="Warning: a server [stalled](stalls.md) for 3 s or more, 3 times in 15 minutes",
    value_is="Stalls",
    topic="servers",
    rank=60,
    per_cluster=judge,
    standalone=True,
    needs_history=True,
    tells_the_past=True,
    memory=lambda settings: settings.server_stalled.window,
    applies=applies,
)
