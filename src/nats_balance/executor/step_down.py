"""Moves one group's leader, over a connection of the account that owns it."""

from nats_balance.analysis.health import leader_calls_it_healthy
from nats_balance.analysis.leaders import can_choose_leaders
from nats_balance.collect.view_builder import as_its_leader_sees_it
from nats_balance.executor.accounts import AccountConnection, server_behind
from nats_balance.executor.api import NotPermittedError, Reply, request
from nats_balance.executor.health_guard import SETTLE_SECONDS, HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.model.snapshot import Group
from nats_balance.planner.plan import StepDown
from nats_balance.report.plans import describe
from nats_balance.transport import api_errors, wire
from nats_balance.transport.system.stream_api import ELECTION_SECONDS

_TRIES_WITH_A_TARGET = 3
_TRIES_BY_CHANCE = 20
"""Before NATS 2.11, a step-down lands on any member."""
_DELETION_SECONDS = 3
_LOOK_AGAIN_SECONDS = 0.05
_NOT_FOUND = (api_errors.NO_SUCH_CONSUMER, api_errors.NO_SUCH_STREAM, api_errors.OFF_FOR_THE_ACCOUNT)
_TRY_AGAIN = (api_errors.NO_SUITABLE_PEER, api_errors.UNAVAILABLE, *api_errors.NOT_THE_LEADER)


class _GoneError(Exception):
    """The group was deleted just before its step-down."""


class _RefusedError(Exception):
    """The server will not step this one group down; the message is its reason."""


class StepDownTask(Task):
    def __init__(
        self, move: StepDown, account: AccountConnection, run: Run, guard: HealthGuard, pace: float
    ) -> None:
        super().__init__(move.group.asset)
        self.move, self.asset = move, move.group.asset
        self.lacks_permission = False
        self._account, self._run, self._guard, self._pace = account, run, guard, pace
        self._config, self._clock = guard.reader.config, guard.reader.clock
        self._can_choose = can_choose_leaders(guard.members.values(), {self.asset.domain})

    @property
    def way(self) -> tuple[str | None, str]:
        return self.move.group.leader, self.move.target

    @property
    def title(self) -> str:
        return f"leader of {describe(self.move)}"

    async def start(self) -> None:
        try:
            self.become(await (self._move_asset() if self.asset.stream else self._move_meta()))
        except _GoneError:
            self.become(State.GONE)
        except _RefusedError as error:
            self.become(State.REFUSED, f"Its step-down was refused ({error}).")
        except NotPermittedError as error:
            self.lacks_permission = True
            self.become(State.REFUSED, f"It and the rest of its kind in that account are left ({error}).")

    async def _move_asset(self) -> State:
        tries = _TRIES_WITH_A_TARGET if self._can_choose else _TRIES_BY_CHANCE
        leaving = None
        for attempt in range(tries + 1):
            # Before every step-down, because the subject names no account.
            info = await self._info(leaving)
            if info and not self.move.is_met_by(info.cluster.leader) and 0 < attempt < tries:
                info = await self._info_after_pause()
            if info is None:
                await self._require_gone()
                return State.GONE
            if self.move.is_met_by(info.cluster.leader):
                return State.DONE if attempt else State.ALREADY_THERE
            if attempt < tries:
                leaving = info.cluster.leader if await self._step_down() else None
        return State.MISSED

    async def _info_after_pause(self) -> Reply | None:
        """Pause and ask again, because another try needs the same fresh evidence as a first one."""
        await self._clock.sleep(self._pace)
        if self._guard.has_rested:
            await self._guard.until_healthy()
        return await self._info(leaving=None)

    async def _move_meta(self) -> State:
        # The meta group has no name to compare, but the request goes to the domain that we are connected to.
        server = await server_behind(self._account.login, self._guard.members.values(), self._guard.reader)
        if server is None or server.domain != self.asset.domain:
            raise StopError("the system account's URL leads to a server outside this meta group")

        async def still_leads() -> bool:
            domain = (await self._guard.until_healthy()).domain_of(self.asset)
            return bool(domain and domain.meta and domain.meta.leader == self.move.group.leader)

        if not await still_leads():
            return State.ALREADY_THERE
        accepted = await self._step_down()
        deadline = self._clock.now() + SETTLE_SECONDS
        while await still_leads():
            if self._clock.now() > deadline:
                return State.MISSED
            if not accepted:
                accepted = await self._step_down()
            await self._guard.rest()
        return State.DONE

    async def _require_gone(self) -> None:
        """The owner is told of a deletion before every server has dropped the group."""
        planned, deadline = self.move.group, self._clock.now() + _DELETION_SECONDS
        while True:
            group = (await self._guard.until_healthy()).group(self.asset)
            if not group or (group.raft_group, group.created) != (planned.raft_group, planned.created):
                return
            if self._clock.now() > deadline:
                raise StopError(
                    f"the credentials given for account {self.asset.account} do not lead to its "
                    f"{self.asset.kind} {self.asset}; they belong to another account or system"
                )
            await self._guard.rest()

    async def _step_down(self) -> bool:
        """Ask the leader to step down. False if the server did not take the request just now."""
        await self._run.before_change(step_down=self.asset)
        self.become(State.REQUESTED)
        subject = self._subject("LEADER.STEPDOWN")
        body = {"placement": {"preferred": self.move.target}} if self._can_choose else None
        reply = await request(self._account.client, subject, body, self._config.timeout)
        if reply is None:
            # Only the group's leader answers, so it may have been deleted. The next look shows that.
            if self.asset.stream and await self._info(leaving=None) is None:
                raise _GoneError
            raise StopError(f"no answer to the step-down of {self.asset}, on {subject}")
        if reply.error and reply.error.err_code in _NOT_FOUND and self.asset.stream:
            raise _GoneError
        if reply.error and reply.error.err_code not in _TRY_AGAIN:
            raise _RefusedError(reply.error.description)
        return reply.error is None

    async def _info(self, leaving: str | None) -> Reply | None:
        """Return the group's info, once it has a leader and the target is fit.

        None if this connection sees another group, or none.
        """
        subject, target = self._subject("INFO"), self.move.target
        deadline, trouble = self._clock.now() + ELECTION_SECONDS, ""
        while True:
            # A group without a leader does not answer, so ask again soon and do not wait long.
            info = await request(self._account.client, subject, None, min(self._config.timeout, 2))
            if info and info.error and info.error.err_code in _NOT_FOUND:
                return None
            if info is None or info.error or not info.cluster.leader:
                trouble = f"has no leader that answers on {subject}"
                if self._account.login.api_prefix:
                    trouble += ", or no import leads there"
            elif not _is_same_group(info, self.move.group):
                return None
            elif not self.move.is_met_by(info.cluster.leader) and not self._is_fit(info.cluster, target):
                trouble = f"has no healthy replica on {target}"
            elif info.cluster.leader != leaving or self._clock.now() > deadline - ELECTION_SECONDS / 2:
                return info
            if self._clock.now() > deadline:
                raise StopError(f"{self.asset} {trouble}")
            await self._clock.sleep(_LOOK_AGAIN_SECONDS)

    def _is_fit(self, cluster: wire.Cluster, target: str) -> bool:
        """Check the target by the leader's last word. The poll before has compared the copies."""
        replicas = (
            as_its_leader_sees_it(peer.name, peer) for peer in cluster.replicas or () if peer.name == target
        )
        return any(
            leader_calls_it_healthy(replica, self._config.checks.replica_lag.max_operations)
            for replica in replicas
        )

    def _subject(self, verb: str) -> str:
        asset = self.asset
        api = self._account.login.api(asset.domain) if asset.stream else "$JS.API"
        return ".".join(filter(None, (api, asset.kind.upper(), verb, asset.stream, asset.consumer)))


def _is_same_group(info: Reply, planned: Group) -> bool:
    if info.cluster.raft_group and planned.raft_group:
        return info.cluster.raft_group == planned.raft_group
    # Before 2.10.4 there is no group name, but the creation time has nanoseconds.
    return bool(planned.created) and info.created == planned.created
