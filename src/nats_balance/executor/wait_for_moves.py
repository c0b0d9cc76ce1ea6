"""Waits for the moves that began before this run: someone else's, or those of a run that was killed."""

from collections.abc import Callable

from nats_balance.analysis.progress import Progress
from nats_balance.common.clock import Clock
from nats_balance.common.text import span
from nats_balance.executor.health_guard import SETTLE_SECONDS, HealthGuard
from nats_balance.executor.look import Look
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset, Group
from nats_balance.planner.plan import why_not_plan

STALL_SECONDS = 45
"""When a move drops the copy that the new one is filled from, NATS 2.10 asks another only after 30 s."""


async def until_nothing_moves(
    guard: HealthGuard,
    clock: Clock,
    patience: float,
    report: Callable[[Group, Progress], None],
    report_stall: Callable[[Asset], None],
) -> Look:
    """A sure look, which may show other trouble. It cancels nothing."""
    look, followed = guard.latest, dict[Asset, Progress]()
    give_up_at, have_stalled = -float("inf"), set[Asset]()
    while not any(domain.not_ready for domain in look.domains):
        now, filling = clock.now(), _filling(look)
        for stream in filling:
            progress = followed.setdefault(stream.asset, Progress(now, now))
            progress.update(stream, now)
            report(stream, progress)
            if now - progress.advanced_at > patience:
                raise StopError(
                    f"{stream.asset} is being copied, and has made no progress for {span(patience)}. "
                    "See the runbook move_stuck"
                )
        for asset in sorted(_stalled(look) - have_stalled):
            have_stalled.add(asset)
            report_stall(asset)
            give_up_at = now + STALL_SECONDS
        if filling:
            # Its consumers move last.
            give_up_at = max(give_up_at, now + SETTLE_SECONDS)
        elif look.is_sure and (not why_not_plan(look.domains) or now > give_up_at):
            break
        await guard.rest()
        look = await guard.look(sure=not filling)
    return look if look.is_sure else await guard.look()


def _stalled(look: Look) -> set[Asset]:
    """With its old copy dropped, a move that pauses looks like any copy that has stalled."""
    return {
        group.asset.parent
        for group in look.snapshot.groups
        if any(fault.kind == "stalled" for fault in group.faults)
    }


def _filling(look: Look) -> list[Group]:
    """Once the old copy has been dropped, a move may show only as a copy that catches up."""
    streams = {
        group.asset.parent
        for group in look.snapshot.groups
        if group.move or any(fault.kind in ("behind", "unproven") for fault in group.faults)
    }
    return list(filter(None, map(look.group, sorted(streams))))
