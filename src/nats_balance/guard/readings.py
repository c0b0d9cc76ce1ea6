"""Confirmed readings of the cluster, which all who ask at the same time share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from nats_balance.common.failures import UserError
from nats_balance.model.verification import Verification
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.reader import Reader
from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, within

FetchDamage = Callable[[], Awaitable[Sequence[Verification]]]
"""Asks an exporter for the copies that it knows to be damaged. Raises UserError."""

_ROLL_CALL_SECONDS = 2


class Readings:
    def __init__(self, reader: Reader, fetch_damage: FetchDamage | None) -> None:
        self._reader, self._fetch_damage = reader, fetch_damage
        self.why_damage_is_unknown = ""
        self._reading: asyncio.Task[ClusterState] | None = None
        self._fresh_until: float | None = None

    @property
    def has_read(self) -> bool:
        return self._fresh_until is not None

    async def fresh(self) -> ClusterState:
        """Return a state that is no older than a new one would be by the time that it had been read."""
        if self._fresh_until is not None and self._reader.clock.now() < self._fresh_until:
            return self._reader.latest
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        # A large system takes longer than one review may, so the reading goes on for the next.
        return await asyncio.shield(self._reading)

    async def changed_since(self, state: ClusterState) -> list[str]:
        """Ask each server once more. Return those that no longer run JetStream as the same process."""
        running = set[str]()

        async def ask(_: str, endpoint: Endpoint) -> None:
            try:
                totals = await within(_ROLL_CALL_SECONDS, read_page(endpoint, pages.TOTALS))
            except ReadError:
                return
            if not totals.disabled:
                running.add(totals.server_id)

        await self._reader.ask_each_server(ask)
        members = (own for own in state.snapshot.servers if own.member and own.state == "ready")
        return [server.name for server in members if server.id not in running]

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

    async def _read(self) -> ClusterState:
        await self._ask_exporter()
        state = await self._reader.read_confirmed()
        self._fresh_until = self._reader.clock.now() + state.busy_seconds
        return state

    async def _ask_exporter(self) -> None:
        if self._fetch_damage:
            try:
                self._reader.known_damage, self.why_damage_is_unknown = await self._fetch_damage(), ""
            except UserError as error:
                self.why_damage_is_unknown = str(error)
