"""Times a small request to each server between polls, because a stall leaves no trace afterwards."""

import asyncio
import contextlib
from collections.abc import Coroutine, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from nats_balance.common.cancellation import cancel_until_ended
from nats_balance.common.clock import Clock
from nats_balance.common.failures import Failures
from nats_balance.config.schema import Config
from nats_balance.model.evidence import META_GROUP
from nats_balance.model.peers import peer_id
from nats_balance.model.snapshot import ServerName, Snapshot
from nats_balance.stalls.detector import StallDetector, WitnessRequest
from nats_balance.stalls.silences import HEARTBEAT_SECONDS, TICK_SECONDS, PathTraits
from nats_balance.stalls.timing import Timing
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint, read_page
from nats_balance.transport.errors import ReadError, bugs_as_read_errors, within

_ASKED_TOGETHER = 20
"""Waking up costs more than a request does, so servers share their moments."""


@dataclass(frozen=True)
class ProbePath:
    """How a poll has reached one server."""

    endpoint: Endpoint
    server_id: str
    usual_reading: float
    relayed: bool
    """Through other servers, which lose a request in silence when a route closes."""


class Prober:
    def __init__(self, config: Config, clock: Clock, failures: Failures) -> None:
        self._config, self._clock, self._failures = config, clock, failures
        self._detector = StallDetector(config.checks.server_stalled.length, clock.now())
        self._paths: dict[ServerName, ProbePath] = {}
        self._system_accounts: dict[str, str] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def follow(self, paths: Mapping[ServerName, ProbePath], snapshot: Snapshot, config: Config) -> None:
        """Time the members that a poll has found, and no others."""
        self._config = config
        members = {s.full_name: s for s in snapshot.servers if s.member and s.state != "disabled"}
        self._paths = {name: path for name, path in paths.items() if name in members}
        if "clock" not in self._tasks:
            self._detector = StallDetector(config.checks.server_stalled.length, self._clock.now())
        self._detector.shortest = config.checks.server_stalled.length
        self._system_accounts = {domain.name: domain.system_account for domain in snapshot.domains}
        self._detector.keep_only(members)
        for name in self._tasks.keys() - self._paths.keys():
            if isinstance(name, ServerName):
                self._tasks.pop(name).cancel()
                self._detector.failed(name, True, self._clock.now())
        for number, (name, path) in enumerate(self._paths.items()):
            traits = PathTraits(members[name].cluster, path.relayed, path.usual_reading)
            self._detector.follow(name, path.server_id, traits, self._clock.now())
            self._start(name, self._probe(name, offset=number // _ASKED_TOGETHER * TICK_SECONDS))
        for domain in snapshot.domains:
            if domain.meta and domain.meta.leader:
                self._detector.note_meta_leader(ServerName(domain.name, domain.meta.leader))
        self._start("clock", self._keep_time())

    def take(self) -> Timing:
        return self._detector.take(self._clock.now())

    async def close(self) -> None:
        tasks, self._tasks, self._paths = list(self._tasks.values()), {}, {}
        await cancel_until_ended(tasks)

    def _start(self, key: Hashable, work: Coroutine[Any, Any, None]) -> None:
        """Start a task, unless it runs already. One that a bug has ended is reported, and started again."""
        task = self._tasks.get(key)
        if task and not task.done():
            work.close()
            return
        if task and isinstance(error := task.exception(), Exception):
            self._failures.note("timing", error)
        self._tasks[key] = asyncio.create_task(work)

    async def _probe(self, name: ServerName, offset: float) -> None:
        await self._until_next(self._detector.period, offset)
        timed_out = False
        while name in self._paths:
            # A lost request must not pass for a stall, so it is repeated soon.
            may_be_lost = self._paths[name].relayed and not timed_out
            timeout = self._detector.period / 2 if may_be_lost else self._config.timeout
            asked, timed_out = self._clock.now(), False
            self._detector.asked(name, asked)
            try:
                pulse = await self._pulse(name, pages.PULSE, timeout)
                self._detector.answered(name, pulse.server_id, pulse.remotes != 0, self._clock.now())
                self._hear_leader(name, pulse, asked)
            except ReadError as error:
                timed_out = error.reason == "timeout"
                self._detector.failed(name, timed_out, self._clock.now())
            if not timed_out:
                await self._until_next(self._detector.period, offset)

    async def _until_next(self, period: float, offset: float = 0) -> None:
        await asyncio.sleep((offset - self._clock.now()) % period)

    async def _pulse(self, name: ServerName, page: pages.Page[wire.Pulse], timeout: float) -> wire.Pulse:
        with bugs_as_read_errors(self._failures, "timing"):
            pulse = await within(timeout, read_page(self._paths[name].endpoint, page))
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
        self._detector.note_leader_report(name, silences, max(meta.cluster_size, len(silences) + 1), asked)

    async def _keep_time(self) -> None:
        while True:
            # Waking up is costly. While all have answered, nothing needs it before they are asked again.
            may_rest = len(self._paths) <= _ASKED_TOGETHER and not self._detector.is_waiting
            await self._until_next(self._detector.period if may_rest else TICK_SECONDS, offset=TICK_SECONDS)
            self._detector.tick(self._clock.now())
            for request in self._detector.witness_requests(self._clock.now()):
                if request.leader:
                    self._start(("followers", request.domain), self._ask_followers(request.leader, request))
                if request.by_detour:
                    self._start(("detour", request.domain), self._ask_by_detour(request.by_detour))

    async def _ask_by_detour(self, names: list[ServerName]) -> None:
        async def ask(name: ServerName) -> None:
            asked = self._clock.now()
            with contextlib.suppress(ReadError):
                if name in self._paths:
                    pulse = await self._pulse(name, pages.PULSE.by_detour(), HEARTBEAT_SECONDS)
                    self._detector.answered_by_detour(name, names, self._clock.now())
                    self._hear_leader(name, pulse, asked)

        await asyncio.gather(*map(ask, names))

    async def _ask_followers(self, leader: ServerName, request: WitnessRequest) -> None:
        account, asked = (
            self._system_accounts.get(request.domain) or pages.DEFAULT_SYSTEM_ACCOUNT,
            self._clock.now(),
        )
        page = pages.META_PEERS.of_account(account)
        if request.by_detour:
            page = page.by_detour()

        async def silence_at(endpoint: Endpoint) -> float | None:
            try:
                raftz = await within(HEARTBEAT_SECONDS, read_page(endpoint, page))
            except ReadError:
                return None
            peers = raftz.get(account, {}).get(META_GROUP, wire.RaftPeers()).peers or {}
            return wire.seconds_in(peers.get(peer_id(leader.name), wire.RaftPeer()).last_seen)

        witnesses = [self._paths[name].endpoint for name in request.followers if name in self._paths][:2]
        silences = await asyncio.gather(*map(silence_at, witnesses))
        self._detector.note_follower_reports(leader, [each for each in silences if each is not None], asked)
