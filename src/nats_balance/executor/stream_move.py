"""Asks for one stream's move, and follows it until the new copy is complete."""

from collections.abc import Awaitable, Callable, Collection

from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.common.shell import command, runbook
from nats_balance.common.text import listing, span
from nats_balance.executor.api import NotPermittedError
from nats_balance.executor.cancel_safety import why_not_cancel
from nats_balance.executor.health_guard import SETTLE_SECONDS, HealthGuard
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.move_harm import why_consumer_is_back, why_copy_differs
from nats_balance.executor.run import Run
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.history.moves import Progress
from nats_balance.model.snapshot import Group
from nats_balance.planner.safe_moves import StreamMove
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.report.wording import copy_progress
from nats_balance.transport import api_errors

_SHOWS_WITHIN_SECONDS = 30


class StreamUnlisted(Condition, frozen=True):
    pass


class StreamWhereItWas(Condition, frozen=True):
    pass


class StreamHarmed(Condition, frozen=True):
    pass


class StreamMoveTask(Task):
    def __init__(
        self,
        move: StreamMove,
        credentials: MoveCredentials,
        run: Run,
        guard: HealthGuard,
        damaged: Collection[str] = (),
        verify: Callable[[Group], Awaitable[str]] | None = None,
    ) -> None:
        """`move` was checked against the reader's latest state.

        The copies on the servers in `damaged` are known to be so. `verify` says what is wrong at the end.
        """
        super().__init__(move.group.asset)
        self.move, self.stream, self.asset = move, move.group, move.group.asset
        self.arriving: set[str] = set()
        """The servers that NATS has picked."""
        self._credentials, self._run, self._guard, self._clock = credentials, run, guard, guard.reader.clock
        self.followed_at = self._clock.now()
        self._timeout = guard.reader.config.checks.move_stuck.after
        self._before = guard.reader.latest.family(self.asset)
        self._end = move.group.last_seq
        """The furthest that its leader had come, at a poll before the one that confirms."""
        self._progress = Progress(self._clock.now(), self._clock.now())
        self._debouncer = Debouncer(seconds=SETTLE_SECONDS)
        self._has_stalled = False
        self._damaged, self._verify = damaged, verify

    @property
    def way(self) -> tuple[str, str]:
        return self.move.source, listing(sorted(self.arriving)) or self.move.destination

    @property
    def title(self) -> str:
        return f"stream {self.asset}: {' -> '.join(self.way)}"

    @property
    def progress(self) -> str:
        if self.state is State.REQUESTED:
            return "requested"
        return copy_progress(self.stream, self._progress.seconds_left)

    async def start(self) -> None:
        move = self.move
        body = {"server": move.source, "cluster": move.group.cluster, "tags": move.tags}
        await self._run.before_change()
        self.become(State.REQUESTED)
        # Never repeated: a request that got no answer may have been carried out, which the polls will show.
        try:
            reply = await self._credentials.ask(self.asset, "MOVE", body)
        except NotPermittedError as error:
            self.become(State.REFUSED, f"Its move was refused ({error}).")
            return
        if reply and reply.error and reply.error.err_code == api_errors.NO_SUCH_STREAM:
            self.become(State.GONE)
        elif reply and reply.error:
            self.become(State.REFUSED, f"Its move was refused ({reply.error.description}).")

    async def follow(self, cluster: ClusterState) -> None:
        now, stream = self._clock.now(), cluster.group(self.asset)
        self.followed_at = now
        self._debouncer.next_poll(now)
        if stream is None:
            # Every server answers, or the guard would have stopped the run.
            if self._debouncer.observe(StreamUnlisted()).confirmed:
                self.become(State.GONE)
            return
        self._note(stream)
        if self._is_where_it_was(cluster):
            self._wait_for_it_to_show()
            return
        self._progress.update(stream, now)
        if strangers := self._strangers(cluster):
            raise StopError(f"the server is moving {self.asset} to {listing(strangers)}, in another cluster")
        if self.state is State.REQUESTED:
            self.become(State.COPYING)
        if self._looks_harmed(cluster):
            return
        await self._advance(cluster)
        if not self.has_ended and now - self._progress.advanced_at > self._timeout:
            self._has_stalled = True
            why = self._why_incomplete(cluster) or self._why_behind() or "it has not settled"
            raise StopError(f"the move of {self.asset} has made no progress for {span(self._timeout)}: {why}")

    async def abandon(self) -> None:
        if self.state is State.PLANNED:
            self.become(State.CANCELLED, "It is where it was.")
            return
        # The run may have stopped on a poll that is some seconds old, and a cancellation must not.
        cluster = await self._guard.read(confirmed=False)
        if stream := cluster.group(self.asset):
            self._note(stream)
        lost = sorted(name for name in self.arriving if not cluster.is_ready(self.asset, name))
        if self._is_where_it_was(cluster) and self.state is not State.REQUESTED:
            self.become(State.CANCELLED, self._where())
        elif not (lost or self._has_stalled or self._strangers(cluster)):
            self.become(
                State.LEFT_RUNNING, f"{self._where()} NATS carries on with it; run this again to wait."
            )
        else:
            await self._cancel_if_harmless(cluster, lost)

    async def _cancel_if_harmless(self, cluster: ClusterState, lost: list[str]) -> None:
        why_not = why_not_cancel(self._before, cluster) or await self._cancel()
        if why_not is None:
            self.become(State.CANCELLED, self._where())
            return
        advice = (
            f"Start {listing(lost)} again, and NATS carries on" if lost else f"See {runbook('move_stuck')}"
        )
        self.become(State.LEFT_RUNNING, f"{self._where()} It was not cancelled, because {why_not}. {advice}.")

    def _note(self, stream: Group) -> None:
        self.stream = stream
        named = {*stream.members, *(stream.move.arriving if stream.move else ())}
        self.arriving |= named - set(self.move.group.members)

    def _is_where_it_was(self, cluster: ClusterState) -> bool:
        stream = cluster.group(self.asset)
        return bool(stream and stream.members == self.move.group.members and not stream.move)

    def _wait_for_it_to_show(self) -> None:
        at_least = 0 if self.arriving else _SHOWS_WITHIN_SECONDS
        if not self._debouncer.observe(StreamWhereItWas(), at_least=at_least).confirmed:
            return
        self.become(State.CANCELLED if self.arriving else State.MISSED, self._where())
        cause = "was cancelled by someone else" if self.arriving else "was asked for, and did not begin"
        raise StopError(f"the move of {self.asset} {cause}")

    def _strangers(self, cluster: ClusterState) -> list[str]:
        domain = cluster.domain_of(self.asset)
        home = ("", self.move.group.cluster)
        return sorted(name for name in self.arriving if domain and domain.cluster_of(name) not in home)

    async def _advance(self, cluster: ClusterState) -> None:
        if self.move.source in self.stream.members or self._why_incomplete(cluster):
            self.become(State.COPYING)
        elif self.state is State.COPYING:
            self.become(State.CONFIRMING)
        elif cluster.is_confirmed and not self._why_behind():
            rewound = why_consumer_is_back(self._before, cluster)
            if self._verify and (reason := await self._verify(self.stream)):
                self.become(State.DAMAGED, "Run `nats-balance repair` for it.")
                raise StopError(f"{self.asset} has moved, but {reason}")
            self.become(State.DONE, f"You accepted this risk: {rewound}." if rewound else "")
        elif cluster.is_confirmed and not self.stream.is_same_stream(self.move.group):
            self.become(State.GONE)
        if self.state is State.COPYING or not cluster.is_confirmed:
            self._end = max(self._end, self.stream.last_seq)

    def _looks_harmed(self, cluster: ClusterState) -> bool:
        """Raises StopError once that has lasted."""
        if self.move.source in self.stream.members:
            return False
        domain, step = (
            cluster.domain_of(self.asset),
            f"Rebuild that copy with {command('repair', str(self.asset))}",
        )
        harm = why_copy_differs(self.stream, self.arriving)
        is_accepted = domain is not None and self.asset in domain.record.accepted
        if not (harm or is_accepted or self._why_incomplete(cluster)):
            harm, step = why_consumer_is_back(self._before, cluster), "It will deliver messages again"
        if harm and self._debouncer.observe(StreamHarmed()).confirmed:
            self.become(State.DAMAGED, f"{step}.")
            raise StopError(f"{self.asset} has moved, but {harm}")
        return bool(harm)

    def _why_incomplete(self, cluster: ClusterState) -> str:
        return cluster.why_incomplete(self.asset, self._damaged)

    def _why_behind(self) -> str:
        """Compare the new copy's own figures with what earlier polls showed."""
        own = [copy.last_seq for copy in self.stream.copies if copy.server in self.arriving]
        if min([self.stream.last_seq, *own]) < self._end:
            return f"it had reached sequence {self._end:,}, and the new copy has not"
        return ""

    async def _cancel(self) -> str | None:
        """Cancel the move. Returns None once the stream is complete where it was, or else why it is not."""
        try:
            reply = await self._credentials.ask(self.asset, "CANCEL_MOVE")
        except StopError as error:
            return str(error)
        if reply and reply.error:
            return f"the server refused that: {reply.error.description}"
        deadline = self._clock.now() + _SHOWS_WITHIN_SECONDS
        while self._clock.now() < deadline:
            await self._guard.rest()
            cluster = await self._guard.read(confirmed=False)
            self.stream = cluster.group(self.asset) or self.stream
            if self._is_where_it_was(cluster) and not self._why_incomplete(cluster):
                return None
        return "the request to cancel it has had no effect yet"

    def _where(self) -> str:
        cluster, stream = self._guard.reader.latest, self.stream
        if cluster.group(self.asset) is None:
            return f"No server that answers lists it; its members were {listing(stream.members)}."
        if not (trouble := self._why_incomplete(cluster)):
            return f"It is complete on {listing(stream.members)}."
        return f"Its members are {listing(stream.members)}, and {trouble}."
