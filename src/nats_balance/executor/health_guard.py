"""Polls during a run, and stops it when the cluster gets worse."""

from collections.abc import Collection

from nats_balance.collect.poller import Poller
from nats_balance.common.clock import Clock
from nats_balance.config.checks import Checks
from nats_balance.executor.look import Look
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset, Snapshot
from nats_balance.planner.plan import why_not_plan

SETTLE_SECONDS = 15
"""Our own step-down or move unsettles a group for a moment."""
_LOOK_AGAIN_SECONDS = 0.25
_POLL_REST = 4
"""Polling a large system takes a while, so rest this many times as long before the next."""


class HealthGuard:
    def __init__(self, poller: Poller, settings: Checks, clock: Clock, planned_on: Snapshot) -> None:
        self._poller, self._settings, self._clock = poller, settings, clock
        self.members = {server.full_name: server for server in planned_on.servers if server.member}
        self.latest = Look(planned_on, settings)
        self._rested_at, self._rest_seconds = 0.0, _LOOK_AGAIN_SECONDS
        self._troubled_since: float | None = None

    @property
    def has_rested(self) -> bool:
        return self._clock.now() >= self._rested_at

    async def rest(self) -> None:
        await self._clock.sleep(self._rest_seconds)

    async def look(self, sure: bool = True) -> Look:
        """It judges nothing."""
        began = self._clock.now()
        poll = await (self._poller.poll_until_sure() if sure else self._poller.poll())
        self._rested_at = self._clock.now() + (self._clock.now() - began) * _POLL_REST
        if not sure:
            self._rest_seconds = max(_LOOK_AGAIN_SECONDS, self._rested_at - self._clock.now())
        self.latest = Look(poll.snapshot, self._settings, sure)
        return self.latest

    async def watch(self, moving: Collection[Asset], sure: bool) -> Look:
        """While the streams in `moving` are copied. Other trouble may last a moment."""
        look = await self.look(sure)
        if not sure and self._missing(look):
            look = await self.look()
        if missing := self._missing(look):
            raise StopError(f"the cluster got worse: {missing} has stopped, restarted or left")
        if not (trouble := why_not_plan(look.domains, moving)):
            self._troubled_since = None
        elif self._troubled_since is None:
            self._troubled_since = self._clock.now()
        elif self._clock.now() - self._troubled_since > SETTLE_SECONDS:
            raise StopError(f"the cluster got worse: {trouble}")
        return look

    async def until_healthy(self, moving: Collection[Asset] = ()) -> Look:
        while True:
            look = await self.watch(moving, sure=True)
            if self._troubled_since is None:
                return look
            await self._clock.sleep(_LOOK_AGAIN_SECONDS)

    def _missing(self, look: Look) -> str:
        now = {server.full_name: server for server in look.snapshot.servers if server.member}
        for name, before in self.members.items():
            if name not in now or now[name].state != "ready" or now[name].id != before.id:
                return before.name
        return ""
