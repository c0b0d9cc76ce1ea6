"""Leaders keep changing, and no restart explains it."""

from collections import defaultdict

from nats_balance.checks.groups import why_groups_may_hide
from nats_balance.checks.model import Check, Context, Finding, Verdict, has_history
from nats_balance.history.election_log import Batch, Scope, busiest
from nats_balance.history.past import Past
from nats_balance.text import count, listing, span

REMEDY = (
    "Unless someone is stepping leaders down, look for CPU throttling, slow "
    "disks or packet loss on these groups' servers."
)


def judge(context: Context) -> Verdict:
    past, settings, domain = context.past, context.settings.frequent_elections, context.domain
    assert past
    counted: dict[Scope, list[Batch]] = defaultdict(list)
    for batch in past.recent_elections:
        if (
            batch.scope[0] == domain.name
            and past.now - batch.at < settings.window
            and not _excused(batch, past, settings.restart_grace)
        ):
            counted[batch.scope].append(batch)
    restarting = sorted(server for name, server in past.keep_restarting if name == domain.name)
    findings = []
    for (_, cluster, kind), batches in counted.items():
        elections = sum(batch.elections for batch in batches)
        if elections < getattr(settings, kind):
            continue
        message = f"{count(elections, f'{kind} election')} in the last {span(settings.window)}."
        if kind != "meta":
            message += f" Busiest: {listing(f'{asset} ({times})' for asset, times in busiest(batches, 3))}."
        message += f" Restarting again and again: {listing(restarting)}." if restarting else ""
        findings.append(
            Finding(
                severity="warning",
                message=message,
                remedy=REMEDY,
                weight=elections,
                nats_cluster=cluster or None,
                kind=kind,
            )
        )
    blind = [why for cluster in domain.clusters if (why := why_groups_may_hide(cluster, domain.unnamed))]
    return Verdict(findings, "; ".join(blind))


def _excused(batch: Batch, past: Past, grace: float) -> bool:
    domain, cluster, _ = batch.scope
    return grace > 0 and any(
        event.domain == domain
        and (not cluster or event.cluster in ("", cluster))
        and batch.after - grace <= event.at <= batch.at + grace
        and (domain, event.server) not in past.keep_restarting
        for event in past.restarts
    )


CHECK = Check("frequent_elections", per_domain=judge, applies=has_history)
