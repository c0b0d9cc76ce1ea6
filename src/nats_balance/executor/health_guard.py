"""Reads the cluster during an operation, and stops the operation when the cluster gets worse."""

from collections.abc import Collection

from nats_balance.analysis.readiness import Subject, why_unhealthy
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset, ServerName
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.reader import Reader

SETTLE_SECONDS = 15
"""Our own step-down or move unsettles a group for a moment."""
HOLD_POLL_SECONDS = 5
"""Between two looks at a stream that is held back."""
_SHORTEST_REST = 0.25
_TAGS_ARRIVE_SECONDS = 2
"""A server tells the meta leader its new tags up to a second after a reload."""


class ClusterUnhealthy(Condition, frozen=True):
    pass


def _tags_in(state: ClusterState) -> dict[ServerName, tuple[str, ...]]:
    return {server.full_name: server.tags for server in state.snapshot.servers if server.member}


class HealthGuard:
    def __init__(self, reader: Reader, left_out: Collection[Asset] = ()) -> None:
        """The servers of the reader's latest state must keep running. Streams `left_out` may be unhealthy."""
        self.reader, self._left_out = reader, left_out
        self.members = {
            server.full_name: server for server in reader.latest.snapshot.servers if server.member
        }
        self._debouncer = Debouncer(seconds=SETTLE_SECONDS)
        self._rested_at = 0.0
        self._tags, self._tags_seen_at = _tags_in(reader.latest), reader.clock.now()

    @property
    def has_rested(self) -> bool:
        return self.reader.clock.now() >= self._rested_at

    async def rest(self) -> None:
        clock = self.reader.clock
        await clock.sleep(max(_SHORTEST_REST, self._rested_at - clock.now()))

    async def read(self, *, confirmed: bool) -> ClusterState:
        """Read the cluster. Unlike watch(), never raises StopError."""
        state = await (self.reader.read_confirmed() if confirmed else self.reader.read())
        self._rested_at = self.reader.clock.now() + state.rest_seconds
        if (tags := _tags_in(state)) != self._tags:
            self._tags, self._tags_seen_at = tags, self.reader.clock.now()
        return state

    async def watch(self, worked_on: Collection[Subject], *, confirmed: bool) -> ClusterState:
        """Read the cluster. Raises StopError if it has lost a server, or has been unhealthy for a while."""
        state = await self._read_with_all_members(worked_on, confirmed)
        self._stop_if_lasting(self._why_worse(state, worked_on))
        return state

    async def until_healthy(
        self, worked_on: Collection[Subject] = (), next_stream: Asset | None = None
    ) -> ClusterState:
        """Return a confirmed state in which a step may begin, or raise StopError.

        `next_stream` and its consumers must be complete too, R1 ones included, unless it was deleted.
        """
        while True:
            state = await self._read_with_all_members(worked_on, confirmed=True)
            reason = self._why_worse(state, worked_on)
            if not reason and next_stream and state.group(next_stream):
                reason = state.why_incomplete(next_stream)
            self._stop_if_lasting(reason)
            if not reason:
                return state
            await self.reader.clock.sleep(_SHORTEST_REST)

    async def until_ready_to_move(
        self, worked_on: Collection[Subject] = (), next_stream: Asset | None = None
    ) -> ClusterState:
        """Like until_healthy(), once the meta leader, which picks the destination, knows the state's tags."""
        clock = self.reader.clock
        while True:
            state = await self.until_healthy(worked_on, next_stream)
            seconds_left = self._tags_seen_at + _TAGS_ARRIVE_SECONDS - clock.now()
            if seconds_left <= 0:
                return state
            await clock.sleep(seconds_left)

    async def _read_with_all_members(self, worked_on: Collection[Subject], confirmed: bool) -> ClusterState:
        state = await self.read(confirmed=confirmed)
        if not confirmed and self.lost_member(state, worked_on):
            state = await self.read(confirmed=True)
        if name := self.lost_member(state, worked_on):
            raise StopError(f"the cluster got worse: {name} has stopped, restarted or left")
        # A server that is worked on may come back as another process.
        self.members |= {
            server.full_name: server for server in state.snapshot.servers if server.full_name in worked_on
        }
        return state

    def lost_member(self, state: ClusterState, worked_on: Collection[Subject] = ()) -> str:
        ready = {
            server.full_name: server.id
            for server in state.snapshot.servers
            if server.member and server.state == "ready"
        }
        lost = (
            server
            for name, server in self.members.items()
            if name not in worked_on and ready.get(name) != server.id
        )
        return next((server.name for server in lost), "")

    def _why_worse(self, state: ClusterState, worked_on: Collection[Subject]) -> str:
        return why_unhealthy(state.domains, {*worked_on, *self._left_out})

    def _stop_if_lasting(self, reason: str) -> None:
        self._debouncer.next_poll(self.reader.clock.now())
        if reason and self._debouncer.observe(ClusterUnhealthy()).confirmed:
            raise StopError(f"the cluster got worse: {reason}")
