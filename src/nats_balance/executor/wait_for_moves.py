"""Waits for the moves that began before this run: someone else's, or those of a run that was killed."""

from nats_balance.analysis.readiness import why_unhealthy
from nats_balance.common.shell import runbook
from nats_balance.common.text import span
from nats_balance.executor.events import Emit, Notice, WaitingForCopy
from nats_balance.executor.health_guard import SETTLE_SECONDS, HealthGuard
from nats_balance.executor.tasks import StopError
from nats_balance.history.moves import Progress
from nats_balance.model.snapshot import Asset, Group
from nats_balance.reader.cluster_state import ClusterState

_STALL_SECONDS = 45
"""When a move drops the copy that the new one is filled from, NATS 2.10 asks another only after 30 s."""


async def until_nothing_moves(guard: HealthGuard, emit: Emit, only: Asset | None = None) -> ClusterState:
    """Return the state once no copy catches up. It may show other faults. Nothing is cancelled.

    With `only`, other streams are not waited for.
    """
    reader = guard.reader
    cluster, timeout = reader.latest, reader.config.checks.move_stuck.after
    followed: dict[Asset, Progress] = {}
    give_up_at, have_stalled, was_confirming = -float("inf"), set[Asset](), True
    while not any(domain.not_ready for domain in cluster.domains):
        now, catching_up = reader.clock.now(), _catching_up(cluster, only)
        for stream in catching_up:
            progress = followed.setdefault(stream.asset, Progress(now, now))
            progress.update(stream, now)
            emit(WaitingForCopy(stream, progress.seconds_left))
            if now - progress.advanced_at > timeout:
                check = "move_stuck" if stream.move else "replica_lag"
                raise StopError(
                    f"a copy of {stream.asset} has made no progress for {span(timeout)}. See {runbook(check)}"
                )
        for asset in sorted(own for own in _stalled(cluster) - have_stalled if only in (None, own)):
            have_stalled.add(asset)
            emit(Notice(f"A copy of {asset} has stalled. Giving it {span(_STALL_SECONDS)}."))
            give_up_at = now + _STALL_SECONDS
        if catching_up:
            # Its consumers move last.
            give_up_at = max(give_up_at, now + SETTLE_SECONDS)
        elif was_confirming and (not why_unhealthy(cluster.domains) or now > give_up_at):
            return cluster
        await guard.rest()
        was_confirming = not catching_up
        cluster = await guard.read(confirmed=was_confirming)
    return cluster if was_confirming else await guard.read(confirmed=True)


def _stalled(cluster: ClusterState) -> set[Asset]:
    """Return the streams with a stalled copy, which is how a paused move looks once its old copy is gone."""
    return {
        group.asset.parent
        for group in cluster.snapshot.groups
        if any(fault.kind == "stalled" for fault in group.faults)
    }


def _catching_up(cluster: ClusterState, only: Asset | None) -> list[Group]:
    """Return the streams that move or have a copy behind. A move may show only as the latter."""
    streams = {
        group.asset.parent
        for group in cluster.snapshot.groups
        if group.move or any(fault.kind in ("behind", "unproven") for fault in group.faults)
    }
    if only:
        streams &= {only}
    else:
        streams.difference_update(*(domain.accepted for domain in cluster.snapshot.domains))
    return list(filter(None, map(cluster.group, sorted(streams))))
