"""Makes the moves one at a time, while the cluster stays well."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence

from nats.aio.client import Client

from nats_balance.analysis.facts import analyse
from nats_balance.apply.stepper import Outcome, Stepper, StopError
from nats_balance.config.schema import Config
from nats_balance.planner.plan import Move, why_not_plan
from nats_balance.snapshot import Snapshot
from nats_balance.sources.poller import Poller

_SETTLE_SECONDS = 15
_LOOK_AGAIN_SECONDS = 0.25
_POLL_REST = 4
"""Polling a large system takes a while, so rest this many times as long before the next."""


def owner(move: Move, snapshot: Snapshot) -> str:
    """The account whose credentials the move needs."""
    asset = move.group.asset
    return asset.account or next(
        domain.system_account for domain in snapshot.domains if domain.name == asset.domain
    )


class Run:
    def __init__(
        self, config: Config, planned_on: Snapshot, poller: Poller, clients: Mapping[str, Client], pace: float
    ) -> None:
        self._config, self._planned_on, self._poller, self._clients, self._pace = (
            config,
            planned_on,
            poller,
            clients,
            pace,
        )
        self._members = {
            (server.domain, server.name): server for server in planned_on.servers if server.member
        }
        self._look_at = 0.0

    async def make(self, moves: Sequence[Move]) -> AsyncIterator[tuple[Move, str, bool]]:
        """Each move, what became of it, and whether that is as good as done. Raises StopError."""
        for number, move in enumerate(moves):
            await asyncio.sleep(self._pace if number else 0)
            if time.monotonic() >= self._look_at:
                await self._until_well()
            client = self._clients[owner(move, self._planned_on)]
            stepper = Stepper(client, self._config, self._pace)
            can_choose = all(
                self._members[move.group.asset.domain, name].can_choose_leader
                for name in move.group.members
                if (move.group.asset.domain, name) in self._members
            )
            outcome = (
                await stepper.move(move, can_choose)
                if move.group.asset.stream
                else await self._move_meta(move, stepper, client, can_choose)
            )
            if outcome is Outcome.NOT_THE_PLANNED_GROUP:
                await self._require_gone(move)
                yield move, "deleted or rebuilt since the plan", True
            else:
                yield move, outcome.value, outcome is not Outcome.MISSED
        await self._until_well()

    async def _until_well(self) -> Snapshot:
        """Our own step-down unsettles a group for a moment, so wait for that.

        A missing server stops us at once.
        """
        deadline = time.monotonic() + _SETTLE_SECONDS
        while True:
            began = time.monotonic()
            snapshot = (await self._poller.poll()).snapshot
            self._look_at = time.monotonic() + (time.monotonic() - began) * _POLL_REST
            now = {(server.domain, server.name): server for server in snapshot.servers if server.member}
            for key, before in self._members.items():
                if key not in now or now[key].state != "ready" or now[key].id != before.id:
                    raise StopError(f"the cluster got worse: {before.name} has stopped, restarted or left")
            if not (trouble := why_not_plan(analyse(snapshot, self._config.checks))):
                return snapshot
            if time.monotonic() > deadline:
                raise StopError(f"the cluster got worse: {trouble}")
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    async def _require_gone(self, move: Move) -> None:
        planned = move.group
        for group in (await self._until_well()).groups:
            if (group.asset, group.raft_group, group.created) == (
                planned.asset,
                planned.raft_group,
                planned.created,
            ):
                raise StopError(
                    f"the credentials given for account {planned.asset.account} do not lead to its "
                    f"{planned.asset.kind} {planned.asset}; they belong to another account or system"
                )

    async def _move_meta(self, move: Move, stepper: Stepper, client: Client, can_choose: bool) -> Outcome:
        domain = move.group.asset.domain
        # The meta group has no name to compare, but the request goes to the domain that we are connected to.
        connected_to = client._server_info.get("server_id")  # nats-py has no accessor for it.
        if all(server.id != connected_to for server in self._members.values() if server.domain == domain):
            raise StopError("the system account's URL leads to a server outside this meta group")

        async def still_leads() -> bool:
            return any(
                d.meta and d.meta.leader == move.group.leader
                for d in (await self._until_well()).domains
                if d.name == domain
            )

        if not await still_leads():
            return Outcome.ALREADY_THERE
        await stepper.step_down(move.group.asset, move.target if can_choose else None)
        deadline = time.monotonic() + _SETTLE_SECONDS
        while await still_leads():
            if time.monotonic() > deadline:
                return Outcome.MISSED
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        return Outcome.MOVED
