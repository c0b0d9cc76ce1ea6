"""The health guard of a roll, which allows for what a restart does beyond its own server."""

from collections.abc import Collection

from nats_balance.analysis.readiness import Subject, why_unhealthy
from nats_balance.analysis.recovery import awaiting_acks
from nats_balance.common.text import listing, span
from nats_balance.executor.events import Emit, Waiting
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.tasks import StopError
from nats_balance.model.snapshot import Asset
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.reader import Reader


class RollHealthGuard(HealthGuard):
    """A queue that awaits acks is not worse, and not healthy either. It may take up to `wait` seconds."""

    def __init__(self, reader: Reader, wait: float, emit: Emit) -> None:
        super().__init__(reader)
        self._wait, self._emit = wait, emit

    async def until_healthy(
        self, worked_on: Collection[Subject] = (), next_stream: Asset | None = None
    ) -> ClusterState:
        clock = self.reader.clock
        deadline = clock.now() + self._wait
        while True:
            state = await super().until_healthy(worked_on, next_stream)
            if not why_unhealthy(state.domains, worked_on):
                return state
            queues = listing(sorted(awaiting_acks(state.snapshot, state.domains)), 3)
            if clock.now() > deadline:
                raise StopError(
                    f"after {span(self._wait)} (--wait), the copies of {queues} still differ. "
                    "`nats-balance check` says what to do"
                )
            reason = f"The copies of {queues} differ, perhaps only until the consumers have read further."
            self._emit(Waiting(reason, deadline - clock.now()))
            await self.rest()

    def lost_member(self, state: ClusterState, worked_on: Collection[Subject] = ()) -> str:
        """A restart can cut our path to others, so their silence must last, like any other fault."""
        silent = (own.full_name for own in state.snapshot.servers if own.member and not own.answered)
        return super().lost_member(state, {*worked_on, *silent})

    def _why_worse(self, state: ClusterState, worked_on: Collection[Subject]) -> str:
        # The server that restarts may be our only way in. Its task stops if it does not come back.
        if worked_on and not any(domain.answering for domain in state.domains):
            return ""
        return super()._why_worse(state, {*worked_on, *awaiting_acks(state.snapshot, state.domains)})
