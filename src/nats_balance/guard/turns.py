"""One pod has the turn, from its yes until its server is back and healthy, or until it expires unused."""

from nats_balance.analysis.readiness import why_unhealthy
from nats_balance.analysis.recovery import why_not_recovered
from nats_balance.common.clock import Clock
from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.common.text import span
from nats_balance.config.schema import Config
from nats_balance.guard.pods import Pod, PodNames
from nats_balance.guard.turn_store import Stored, Turn, TurnStore
from nats_balance.guard.verdicts import server_named
from nats_balance.model.snapshot import Asset, Server
from nats_balance.reader.cluster_state import ClusterState


class Recovered(Condition, frozen=True):
    turn: Turn


class Turns:
    def __init__(self, store: TurnStore, config: Config, clock: Clock) -> None:
        self._store, self._clock, self._timeout = store, clock, config.guard.turn_timeout
        self._names, self._debouncer = PodNames(config.guard), Debouncer(seconds=config.confirm_after)
        self.last_seen: Turn | None = None
        self._seen_at = 0.0
        """By our own clock, because another instance may have granted it."""

    async def read(self) -> Stored:
        stored = await self._store.read()
        self._see(stored.turn)
        return stored

    async def take(self, before: Stored, pod: str, server: Server) -> bool:
        """Return False if another request was faster."""
        turn = Turn(pod, server.id, self._clock.wall())
        is_taken = await self._store.replace(before, turn)
        if is_taken:
            self._see(turn)
        return is_taken

    async def end_if_over(self, stored: Stored, state: ClusterState, pod: Pod | None) -> str:
        """Return how the turn has ended. Empty if it has not. `pod` is its holder, where that can be read."""
        assert stored.turn
        if stored.turn != self.last_seen or state.began < self._seen_at:
            return ""
        self._debouncer.next_poll(state.began, self._clock.now())
        ending = self._ending(stored.turn, state, bool(pod and pod.is_terminating))
        if not (ending and await self._store.replace(stored, None)):
            return ""
        self._see(None)
        return ending

    def why_it_lasts(self, turn: Turn, state: ClusterState) -> str:
        name = self._names.server_of(turn.pod)
        server = server_named(name, state)
        domain = state.domain_of(Asset(server.domain)) if server else None
        if server and server.state == "ready" and server.id == turn.process:
            return f"It has not stopped yet. An unused turn ends {span(self._timeout)} after the last yes."
        if (
            reason := why_not_recovered(domain, server.name)
            if server and domain
            else f"{name} does not answer"
        ):
            return f"{reason}. If that lasts, `nats-balance check` says what to do."
        return "It is back, and its turn ends in a few seconds."

    def _ending(self, turn: Turn, state: ClusterState, is_terminating: bool) -> str:
        server = server_named(self._names.server_of(turn.pod), state)
        domain = state.domain_of(Asset(server.domain)) if server else None
        if server and server.state == "ready" and server.id == turn.process:
            is_unused = not is_terminating and state.began > self._seen_at + self._timeout
            return "it has expired unused" if is_unused else ""
        if not (server and server.member and domain):
            return "its server is no member" if state.domains and not why_unhealthy(state.domains) else ""
        if is_terminating or why_not_recovered(domain, server.name):
            return ""
        return "its server is back and healthy" if self._debouncer.observe(Recovered(turn)).confirmed else ""

    def _see(self, turn: Turn | None) -> None:
        if turn != self.last_seen:
            self.last_seen, self._seen_at = turn, self._clock.now()
