"""Asks for one stream's move, and follows it until the new copy is whole."""

from nats_balance.analysis.progress import Progress
from nats_balance.common.clock import Clock
from nats_balance.common.text import listing, span
from nats_balance.executor.cancel_safety import why_not_cancel
from nats_balance.executor.health_guard import SETTLE_SECONDS, HealthGuard
from nats_balance.executor.look import Look
from nats_balance.executor.move_credentials import MoveCredentials
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.model.snapshot import Group
from nats_balance.planner.safe_moves import StreamMove
from nats_balance.report.wording import copy_progress

_SHOWS_WITHIN_SECONDS = 30
_NO_SUCH_STREAM = 10059


class StreamMoveTask(Task):
    def __init__(
        self,
        move: StreamMove,
        credentials: MoveCredentials,
        guard: HealthGuard,
        clock: Clock,
        patience: float,
    ) -> None:
        """`move` comes from the latest look. `patience` is how long it may make no progress."""
        super().__init__(move.group.asset)
        self.move, self.stream = move, move.group
        self.arriving: set[str] = set()
        """Those that the server has picked."""
        self._credentials, self._guard, self._clock, self._patience = credentials, guard, clock, patience
        self._before = guard.latest.family(self.asset)
        self._end = move.group.last_seq
        """The furthest that its leader had come, at a poll before the one that confirms."""
        self._progress = Progress(clock.now(), clock.now())
        self._seen_at = clock.now()
        """When a poll last showed the stream on its way."""
        self._has_stalled = False

    @property
    def title(self) -> str:
        destination = listing(sorted(self.arriving)) or self.move.destination
        return f"stream {self.asset}: {self.move.source} -> {destination}"

    @property
    def how_far(self) -> str:
        if self.state is State.REQUESTED:
            return "requested"
        return copy_progress(self.stream, self._progress.seconds_left)

    async def start(self) -> None:
        move = self.move
        body = {"server": move.source, "cluster": move.group.cluster, "tags": move.tags}
        self.become(State.REQUESTED)
        # Never repeated: a request that got no answer may have been carried out, which the polls will show.
        reply = await self._credentials.ask(self.asset, "MOVE", body)
        self._seen_at = self._clock.now()
        if reply and reply.error and reply.error.err_code == _NO_SUCH_STREAM:
            self.become(State.GONE)
        elif reply and reply.error:
            self.become(State.MISSED, "It is where it was.")
            raise StopError(f"the move of {self.asset} was refused: {reply.error.description}")

    async def follow(self, look: Look) -> None:
        now, stream = self._clock.now(), look.group(self.asset)
        if stream is None:
            # Every server answers, or the lookout would have stopped the run.
            if now - self._seen_at > SETTLE_SECONDS:
                self.become(State.GONE)
            return
        self._note(stream)
        if self._is_where_it_was(look):
            self._wait_for_it_to_show(now)
            return
        self._seen_at = now
        self._progress.update(stream, now)
        if strangers := self._strangers(look):
            raise StopError(f"the server is moving {self.asset} to {listing(strangers)}, in another cluster")
        self._advance(look)
        if not self.has_ended and now - self._progress.advanced_at > self._patience:
            self._has_stalled = True
            why = look.why_incomplete(self.asset) or self._why_behind(look) or "it has not settled"
            raise StopError(
                f"the move of {self.asset} has made no progress for {span(self._patience)}: {why}"
            )

    async def abandon(self) -> None:
        # The run may have stopped on a poll that is some seconds old, and a cancellation must not.
        look = await self._guard.look(sure=False)
        if stream := look.group(self.asset):
            self._note(stream)
        lost = sorted(name for name in self.arriving if not look.is_ready(self.asset, name))
        if self._is_where_it_was(look) and self.state is not State.REQUESTED:
            self.become(State.CANCELLED, self._where())
        elif not (lost or self._has_stalled or self._strangers(look)):
            self.become(
                State.LEFT_RUNNING, f"{self._where()} NATS carries on with it; run this again to wait."
            )
        elif not (why_not := why_not_cancel(self._before, look) or await self._cancel()):
            self.become(State.CANCELLED, self._where())
        else:
            advice = (
                f"Start {listing(lost)} again, and NATS carries on" if lost else "See the runbook move_stuck"
            )
            self.become(
                State.LEFT_RUNNING, f"{self._where()} It was not cancelled, because {why_not}. {advice}."
            )

    def _note(self, stream: Group) -> None:
        self.stream = stream
        named = {*stream.members, *(stream.move.arriving if stream.move else ())}
        self.arriving |= named - set(self.move.group.members)

    def _is_where_it_was(self, look: Look) -> bool:
        stream = look.group(self.asset)
        return bool(stream and stream.members == self.move.group.members and not stream.move)

    def _wait_for_it_to_show(self, now: float) -> None:
        if now - self._seen_at <= (_SHOWS_WITHIN_SECONDS if not self.arriving else SETTLE_SECONDS):
            return
        self.become(State.CANCELLED if self.arriving else State.MISSED, self._where())
        cause = "was cancelled by someone else" if self.arriving else "was asked for, and did not begin"
        raise StopError(f"the move of {self.asset} {cause}")

    def _strangers(self, look: Look) -> list[str]:
        domain = look.domain_of(self.asset)
        home = ("", self.move.group.cluster)
        return sorted(name for name in self.arriving if domain and domain.cluster_of(name) not in home)

    def _advance(self, look: Look) -> None:
        if self.state is State.REQUESTED:
            self.become(State.COPYING)
        if self.move.source in self.stream.members or look.why_incomplete(self.asset):
            self.become(State.COPYING)
        elif self.state is State.COPYING:
            self.become(State.CONFIRMING)
        elif look.is_sure and not self._why_behind(look):
            self.become(State.DONE)
        elif look.is_sure and not self.stream.is_same_stream(self.move.group):
            self.become(State.GONE)
        if self.state is State.COPYING or not look.is_sure:
            self._end = max(self._end, self.stream.last_seq)

    def _why_behind(self, look: Look) -> str:
        """By the new copy's own account, against what earlier polls showed."""
        own = [copy.last_seq for copy in self.stream.copies if copy.server in self.arriving]
        if min([self.stream.last_seq, *own]) < self._end:
            return f"it had reached sequence {self._end:,}, and the new copy has not"
        now = {group.asset: group for group in look.family(self.asset)}
        for before in self._before:
            consumer = now.get(before.asset)
            if consumer and consumer.created == before.created and consumer.last_seq < before.last_seq:
                return f"{before.asset} had reached sequence {before.last_seq:,}, and is now before it"
        return ""

    async def _cancel(self) -> str:
        """Empty once it is whole where it was."""
        try:
            reply = await self._credentials.ask(self.asset, "CANCEL_MOVE")
        except StopError as error:
            return str(error)
        if reply and reply.error:
            return f"the server refused that: {reply.error.description}"
        deadline = self._clock.now() + _SHOWS_WITHIN_SECONDS
        while self._clock.now() < deadline:
            await self._guard.rest()
            look = await self._guard.look(sure=False)
            self.stream = look.group(self.asset) or self.stream
            if self._is_where_it_was(look) and not look.why_incomplete(self.asset):
                return ""
        return "the request to cancel it has had no effect yet"

    def _where(self) -> str:
        look, stream = self._guard.latest, self.stream
        if look.group(self.asset) is None:
            return f"No server that answers lists it; its members were {listing(stream.members)}."
        if not (trouble := look.why_incomplete(self.asset)):
            return f"It is whole on {listing(stream.members)}."
        return f"Its members are {listing(stream.members)}, and {trouble}."
