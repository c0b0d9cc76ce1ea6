"""Changes a stream's number of replicas for a repair, and follows that to its end.

The request that lowers it also puts a mark in the stream's metadata. So whenever the run is killed, `check`
and the next run know what is left to put back.
"""

from collections.abc import Collection

import msgspec

from nats_balance.common.text import count, span
from nats_balance.executor.health_guard import HealthGuard
from nats_balance.executor.run import Run
from nats_balance.executor.tasks import State, StopError, Task
from nats_balance.history.moves import Progress
from nats_balance.model.snapshot import Group
from nats_balance.model.verification import REPAIR_KEY, RepairMark
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.report.wording import copy_progress
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.stream_api import Config, StreamApi
from nats_balance.verify.logins import Logins
from nats_balance.verify.stream import is_same_stream


def with_mark(config: Config, mark: RepairMark | None) -> Config:
    metadata = {key: value for key, value in (config.get("metadata") or {}).items() if key != REPAIR_KEY}
    if mark:
        metadata[REPAIR_KEY] = msgspec.json.encode(mark).decode()
    return config | {"metadata": metadata}


class ScalingTask(Task):
    def __init__(
        self,
        stream: Group,
        replicas: int,
        mark: RepairMark,
        damaged: Collection[str],
        logins: Logins,
        run: Run,
        guard: HealthGuard,
    ) -> None:
        """At `mark.replicas`, it also puts the consumers back and takes the mark off."""
        super().__init__(stream.asset)
        self._stream, self._replicas, self._mark = stream, replicas, mark
        self._damaged = set(damaged) & set(stream.members)
        self._logins, self._run, self._clock = logins, run, guard.reader.clock
        self._timeout = guard.reader.config.checks.move_stuck.after
        self._progress = Progress(self._clock.now(), self._clock.now())
        self._is_marked = True

    @property
    def way(self) -> tuple[str | None, str]:
        return None, ""

    @property
    def title(self) -> str:
        return f"stream {self._stream.asset}: scale to {count(self._replicas, 'replica')}"

    @property
    def progress(self) -> str:
        return (
            copy_progress(self._stream, self._progress.seconds_left) if self._stream.copies else "requested"
        )

    async def start(self) -> None:
        await self._run.before_change()
        try:
            api = await self._logins.api(self._stream.asset)
            info = await api.info()
            if not is_same_stream(info, self._stream):
                raise StopError(f"{self._stream.asset} was deleted and created again")
            # The leader's copy is the one that surely stays, and the one that a new member is filled from.
            if info.cluster.leader not in self._mark.good:
                raise StopError(
                    f"{info.cluster.leader} now leads {self._stream.asset}, and its copy is not known to be "
                    "good; run this again"
                )
            self.become(State.REQUESTED)
            await _update(api, with_mark(info.config, self._mark) | {"num_replicas": self._replicas})
        except ReadError as error:
            raise StopError(f"{self._stream.asset} cannot be scaled to {self._replicas}: {error}") from None

    async def follow(self, cluster: ClusterState) -> None:
        now, asset = self._clock.now(), self._stream.asset
        if stream := cluster.group(asset):
            self._stream = stream
            if stream.copies:
                self._progress.update(stream, now)
        why = self._why_unfinished(cluster)
        if why and now - self._progress.advanced_at > self._timeout:
            raise StopError(f"the scaling of {asset} has made no progress for {span(self._timeout)}: {why}")
        if why:
            return
        if self._replicas == self._mark.replicas and self._is_marked:
            await self._put_back()
        else:
            self.become(State.SCALED)

    async def abandon(self) -> None:
        is_left = self.state is State.REQUESTED or self._stream.in_repair
        self.become(State.CANCELLED, "Run this again to finish the repair." if is_left else "")

    def _why_unfinished(self, cluster: ClusterState) -> str:
        stream, family = cluster.group(self._stream.asset), cluster.family(self._stream.asset)
        if stream is None or len(stream.members) != self._replicas or stream.in_repair != self._is_marked:
            return "its members are still changing"
        if self._replicas == self._mark.replicas:
            return cluster.why_incomplete(stream.asset, self._damaged)
        for group in family:
            is_heard = all(own.contact == "heard" or own.server in self._damaged for own in group.replicas)
            if not (group.reported_by_leader and is_heard) or set(group.members) - set(stream.members):
                return f"the members of {group.asset} are still changing"
        return ""

    async def _put_back(self) -> None:
        await self._run.before_change()
        try:
            api = await self._logins.api(self._stream.asset)
            for name, replicas in self._mark.consumers.items():
                info = await api.consumer_info(name)
                if info and 0 < info.config.get("num_replicas", 0) < replicas:
                    await api.put_consumer(name, info.config | {"num_replicas": replicas})
            await _update(api, with_mark((await api.info()).config, None))
        except ReadError as error:
            raise StopError(f"the config of {self._stream.asset} cannot be put back: {error}") from None
        self._is_marked = False


async def _update(api: StreamApi, config: Config) -> None:
    try:
        await api.update(config)
    except ReadError as error:
        # A request that got no answer may have been carried out, which the polls will show.
        if error.reason != "timeout":
            raise
