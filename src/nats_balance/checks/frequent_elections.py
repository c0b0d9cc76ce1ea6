"""Leaders keep changing, and no restart or announced step-down explains it."""

from collections import Counter, defaultdict

from nats_balance.checks.groups import why_groups_may_hide
from nats_balance.checks.model import Check, Context, Finding, Origin, Verdict
from nats_balance.checks.origins import origins_if_all
from nats_balance.common.shell import command
from nats_balance.common.text import count, listing, span
from nats_balance.history.election_log import Batch, ElectionScope, busiest
from nats_balance.history.server_conditions import ConditionKind, ServerCondition
from nats_balance.history.summary import HistorySummary
from nats_balance.history.suspects import Suspect, suspects, unexcused

NO_SUSPECT = "There is no suspect: no server's stalls, restarts, routes, CPU or backlog account for them."
REMEDY = (
    "A script that steps leaders down would look the same, as would a rebalancing through a server that is "
    "not polled. Otherwise look for slow disks or packet loss on these groups' servers. "
    "`nats-balance events --type election` shows who lost each leadership."
)
SUSPECT_REMEDY = (
    "Look at that server's CPU limit, memory, disk and network. {events} shows what happened when."
)
_CONDITIONS: dict[ConditionKind, str] = {
    "no route": "lacked a route to its peers",
    "stopped": "stopped",
    "restart": "started",
    "cpu": "used 90% or more of its CPU",
    "slow route": "had slow or backed-up routes",
    "backlog": "had a Raft backlog",
}


def judge(context: Context) -> Verdict:
    history, settings, domain = context.history, context.settings.frequent_elections, context.domain
    assert history
    counted: dict[ElectionScope, list[tuple[Batch, int]]] = defaultdict(list)
    for batch in history.recent_elections:
        is_recent = batch.scope.domain == domain.name and history.now - batch.at < settings.window
        if is_recent and (elections := unexcused(batch, history, settings)):
            counted[batch.scope].append((batch, elections))
    findings = [
        _finding(scope, batches, history, settings.window)
        for scope, batches in counted.items()
        if sum(elections for _, elections in batches) >= getattr(settings, scope.kind)
    ]
    blind = [why for cluster in domain.clusters if (why := why_groups_may_hide(cluster, domain.unnamed))]
    return Verdict(findings, "; ".join(blind))


def _finding(
    scope: ElectionScope, counted: list[tuple[Batch, int]], history: HistorySummary, window: float
) -> Finding:
    elections, named = sum(elections for _, elections in counted), suspects(counted, history)
    restarting = sorted(name for domain, name in history.keep_restarting if domain == scope.domain)
    sentences = [f"There were {count(elections, f'{scope.kind} election')} in the last {span(window)}."]
    sentences += [_accusation(own, own.server in restarting) for own in named[:3]] or [NO_SUSPECT]
    if scope.kind != "meta":
        groups = busiest([batch for batch, _ in counted], 3)
        sentences.append(
            f"The busiest groups were {listing(f'{asset} ({times})' for asset, times in groups)}."
        )
    if why := next(filter(None, (batch.why_runs_are_unknown for batch, _ in reversed(counted))), None):
        sentences.append(
            f"A rebalancing would look the same, because the exporter cannot learn of its runs ({why})."
        )
    if others := [name for name in restarting if name not in {suspect.server for suspect in named}]:
        sentences.append(f"There were also repeated restarts of {listing(others)}.")
    return Finding(
        severity="warning",
        message=" ".join(sentences),
        remedy=SUSPECT_REMEDY.format(events=command("events", "--server", named[0].server))
        if named
        else REMEDY,
        weight=elections,
        value=elections,
        nats_cluster=scope.cluster or None,
        kind=scope.kind,
        suspects=tuple(suspect.server for suspect in named),
        explained_by=origins_if_all(map(_origin, named)),
        seconds_ago=history.seconds_since(max(batch.at for batch, _ in counted)),
    )


def _origin(suspect: Suspect) -> Origin | None:
    kinds = {condition.kind for condition in suspect.server_conditions}
    if "stall" in kinds:
        return Origin("server_stalled", suspect.server)
    return Origin("route_missing", suspect.server) if "no route" in kinds else None


def _accusation(suspect: Suspect, keeps_restarting: bool) -> str:
    evidence = _evidence(suspect.server_conditions, keeps_restarting)
    return (
        f"The suspect is {suspect.server}, which {' and '.join(evidence)}. "
        f"{suspect.explained:,} of the elections were in its groups at those times, "
        f"and it lost the leadership in {suspect.lost:,}."
    )


def _evidence(server_conditions: list[ServerCondition], keeps_restarting: bool) -> list[str]:
    times = Counter(condition.kind for condition in server_conditions)
    evidence = []
    outages: dict[ConditionKind, str] = {"stall": "stalled", "isolation": "was cut off from its peers"}
    for kind, verb in outages.items():
        if times[kind]:
            seconds = sum(
                condition.ended - condition.began for condition in server_conditions if condition.kind == kind
            )
            how_often = "once" if times[kind] == 1 else f"{times[kind]:,} times"
            evidence.append(f"{verb} {how_often} ({span(round(seconds))} in all)")
    if keeps_restarting and times.pop("restart", 0) + times.pop("stopped", 0):
        evidence.append("is restarting again and again")
    return evidence + [words for kind, words in _CONDITIONS.items() if times[kind]]


CHECK = Check(
    "frequent_elections",
    title="Leaders keep changing",
    fires_when=(
        "Warning: in 15 minutes, 3 meta elections, or 5 of another kind in one cluster. It names the "
        "[suspect](elections.md#who-is-behind-them). The step-downs of `apply` do not count, nor does a "
        "member's stop or start, unless it restarted 3 times"
    ),
    value_is="Elections",
    topic="meta",
    rank=60,
    per_domain=judge,
    needs_history=True,
    tells_the_past=True,
    memory=lambda settings: settings.frequent_elections.window,
    follows_from=("lost quorum",),
)
