"""Times a small request to each server between polls, because a stall leaves no trace afterwards."""

import asyncio
import contextlib
from collections.abc import Coroutine, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.model.evidence import META_GROUP, Timing
from nats_balance.model.peers import peer_id
from nats_balance.model.snapshot import ServerName, Snapshot
from nats_balance.reconcile.interruptions import TICK_SECONDS, Doubt, InterruptionFinder
from nats_balance.reconcile.silences import Setting
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, bugs_as_read_errors, within

_REQUESTS_IN_A_STALL = 3
_ASKED_TOGETHER = 20
"""Waking up costs more than a request does, so servers share their moments."""
_WITNESS_PATIENCE, _WITNESS_REST = 1, 0.3


@dataclass(frozen=True)
class ProbePath:
    """How a poll has reached one server."""

    endpoint: Endpoint
    server_id: str
    usual_reading: float
    relayed: bool
    """Through other servers, which lose a request in silence when a route closes."""


class Prober:
    def __init__(self, config: Config, clock: Clock) -> None:
        self.failures = Failures()
        """For the caller to take."""
        self._config, self._clock = config, clock
        self._finder = InterruptionFinder(config.checks.server_stalled.length, clock.now())
        self._ways: dict[ServerName, ProbePath] = {}
        self._system_accounts: dict[str, str] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def follow(self, ways: Mapping[ServerName, ProbePath], snapshot: Snapshot, config: Config) -> None:
        """After each poll."""
        self._config = config
        members = {s.full_name: s for s in snapshot.servers if s.member and s.state != "disabled"}
        self._ways = {name: way for name, way in ways.items() if name in members}
        if "clock" not in self._tasks:
            self._finder = InterruptionFinder(config.checks.server_stalled.length, self._clock.now())
        self._finder.shortest = config.checks.server_stalled.length
        self._system_accounts = {domain.name: domain.system_account for domain in snapshot.domains}
        self._finder.keep_only(members)
        for name in self._tasks.keys() - self._ways.keys():
            if isinstance(name, ServerName):
                self._tasks.pop(name).cancel()
                self._finder.failed(name, True, self._clock.now())
        for number, (name, way) in enumerate(self._ways.items()):
            setting = Setting(members[name].cluster, way.relayed, way.usual_reading)
            self._finder.follow(name, way.server_id, setting, self._clock.now())
            self._start(name, self._probe(name, offset=number // _ASKED_TOGETHER * TICK_SECONDS))
        for domain in snapshot.domains:
            if domain.meta and domain.meta.leader:
                self._finder.note_meta_leader(ServerName(domain.name, domain.meta.leader))
        self._start("clock", self._keep_time())

    def take(self) -> Timing:
        return self._finder.take(self._clock.now())

    async def close(self) -> None:
        tasks, self._tasks, self._ways = list(self._tasks.values()), {}, {}
        # On Python 3.11, the NATS client's use of wait_for can swallow a cancellation.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=0.1)

    def _start(self, key: Hashable, work: Coroutine[Any, Any, None]) -> None:
        """Unless it runs already. One that a bug has ended is reported, and started again."""
        task = self._tasks.get(key)
        if task and not task.done():
            work.close()
            return
        if task and isinstance(error := task.exception(), Exception):
            self.failures.note("timing", error)
        self._tasks[key] = asyncio.create_task(work)

    async def _probe(self, name: ServerName, offset: float) -> None:
        await self._until_next(self._period, offset)
        timed_out = False
        while name in self._ways:
            # A lost request must not pass for a stall, so it is repeated soon.
            may_be_lost = self._ways[name].relayed and not timed_out
            timeout = self._period / 2 if may_be_lost else self._config.timeout
            asked, timed_out = self._clock.now(), False
            self._finder.asked(name, asked)
            try:
                pulse = await self._pulse(name, pages.PULSE, timeout)
                self._finder.answered(name, pulse.server_id, pulse.remotes != 0, self._clock.now())
                self._hear_leader(name, pulse, asked)
            except ReadError as error:
                timed_out = error.reason == "timeout"
                self._finder.failed(name, timed_out, self._clock.now())
            if not timed_out:
                await self._until_next(self._period, offset)

    async def _until_next(self, period: float, offset: float = 0) -> None:
        await asyncio.sleep((offset - self._clock.now()) % period)

    @property
    def _period(self) -> float:
        return self._finder.shortest / _REQUESTS_IN_A_STALL

    async def _pulse(self, name: ServerName, page: pages.Page[wire.Pulse], timeout: float) -> wire.Pulse:
        with bugs_as_read_errors(self.failures, "timing"):
            pulse = await within(timeout, read_page(self._ways[name].endpoint, page))
        if pulse.server_name not in (name.name, pulse.server_id, ""):
            raise ReadError("bad_reply", "another server answers at its address")
        return pulse

    def _hear_leader(self, name: ServerName, pulse: wire.Pulse, asked: float) -> None:
        meta = pulse.jetstream.meta
        if meta is None or meta.leader != name.name:
            return
        peers = wire.decode(meta.replicas, list[wire.Peer], "/varz")
        # Zero means "never", but also "while this reply was being made".
        silences = {peer.name: peer.active / 1e9 for peer in peers if peer.active > 0}
        self._finder.told_by_leader(name, silences, max(meta.cluster_size, len(silences) + 1), asked)

    async def _keep_time(self) -> None:
        while True:
            await self._until_next(TICK_SECONDS)
            self._finder.tick(self._clock.now())
            for doubt in self._finder.doubts(self._clock.now()):
                if doubt.leader:
                    self._start(("followers", doubt.domain), self._ask_followers(doubt.leader, doubt))
                if doubt.by_detour:
                    self._start(("detour", doubt.domain), self._ask_by_detour(doubt.by_detour))

    async def _ask_by_detour(self, names: list[ServerName]) -> None:
        async def ask(name: ServerName) -> None:
            asked = self._clock.now()
            with contextlib.suppress(ReadError):
                if name in self._ways:
                    pulse = await self._pulse(name, pages.PULSE.by_detour(), _WITNESS_PATIENCE)
                    self._finder.answered_by_detour(name, names, self._clock.now())
                    self._hear_leader(name, pulse, asked)

        await asyncio.gather(*map(ask, names))
        await asyncio.sleep(_WITNESS_REST)

    async def _ask_followers(self, leader: ServerName, doubt: Doubt) -> None:
        account, asked = self._system_accounts.get(doubt.domain) or "$SYS", self._clock.now()
        page = pages.META_PEERS.of_account(account)
        if doubt.by_detour:
            page = page.by_detour()

        async def silence_at(endpoint: Endpoint) -> float | None:
            try:
                raftz = await within(_WITNESS_PATIENCE, read_page(endpoint, page))
            except ReadError:
                return None
            peers = raftz.get(account, {}).get(META_GROUP, wire.RaftPeers()).peers or {}
            return wire.seconds_in(peers.get(peer_id(leader.name), wire.RaftPeer()).last_seen)

        witnesses = [self._ways[name].endpoint for name in doubt.followers if name in self._ways][:2]
        silences = await asyncio.gather(*map(silence_at, witnesses))
        self._finder.told_by_followers(leader, [each for each in silences if each is not None], asked)
        await asyncio.sleep(_WITNESS_REST)
