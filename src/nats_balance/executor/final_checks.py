"""Checks a drain or an evacuation on a new, unfiltered state, because a script stops the server next."""

from collections.abc import Sequence

from nats_balance.analysis.facts import absent_names
from nats_balance.analysis.lookup import find_server
from nats_balance.analysis.outage import groups_in
from nats_balance.analysis.removal import judge_removal
from nats_balance.common.text import listing
from nats_balance.executor.events import Emit, GoalMissed, ServerEmptied
from nats_balance.model.snapshot import why_in_doubt
from nats_balance.reader.cluster_state import ClusterState


def confirm_drained(state: ClusterState, names: Sequence[str], emit: Emit) -> bool:
    if names and (reason := _why_not_drained(state, names)):
        emit(GoalMissed(f"The drain is not complete: {reason}."))
        return False
    return True


def confirm_empty(state: ClusterState, names: Sequence[str], emit: Emit) -> bool:
    for name in names:
        verdict = judge_removal(state.snapshot, state.domains, find_server(state.domains, name))
        if verdict.holds:
            reason = f"it holds {listing(verdict.holds)}"
        elif verdict.server.state != "ready":
            reason = "it does not answer"
        else:
            reason = why_in_doubt(state.snapshot.doubts)
        if reason:
            emit(GoalMissed(f"The evacuation of {name} is not complete: {reason}."))
            return False
        emit(ServerEmptied(verdict.server))
    return True


def _why_not_drained(state: ClusterState, names: Sequence[str]) -> str:
    drained = {find_server(state.domains, name).full_name for name in names}
    if absent := absent_names(state.domains):
        return f"it cannot be confirmed without data from {listing(absent)}"
    led = groups_in(
        cohort
        for domain in state.domains
        for cohort in filter(None, [domain.meta, *domain.cohorts])
        if len(cohort.members) > 1
        # Any member may still win an election that is under way.
        and any(
            (domain.name, name) in drained for name in ([cohort.leader] if cohort.leader else cohort.members)
        )
    )
    left_alone = {stream for domain in state.domains for stream in domain.accepted_and_unhealthy}
    if led := [group for group in led if group.asset.parent not in left_alone]:
        return (
            f"{listing(names)} still leads {listing(group.asset for group in led)}. Run this again, without "
            "filters and with a login (--account) for each of their accounts. The meta group needs the "
            "system account's"
        )
    return why_in_doubt(state.snapshot.doubts)
