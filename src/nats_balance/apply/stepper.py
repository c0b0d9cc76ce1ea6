"""Moves one group's leader, over a connection of the account that owns it."""

import asyncio
from enum import Enum

import msgspec
import nats.errors
from nats.aio.client import Client

from nats_balance.analysis.cohorts import is_healthy
from nats_balance.config.schema import Config
from nats_balance.planner.plan import Move
from nats_balance.snapshot import Asset, Group
from nats_balance.sources import wire
from nats_balance.sources.errors import ReadError
from nats_balance.sources.reading import as_its_leader_sees_it

_TRIES_WITH_A_TARGET, _TRIES_BY_CHANCE = 3, 20
_ELECTION_SECONDS = 20
_LOOK_AGAIN_SECONDS = 0.05
_NOT_FOUND = (10014, 10039, 10059)  # no such consumer; JetStream is off for the account; no such stream
_TRY_AGAIN = (10005, 10008, 10009)  # no suitable peer, or already the leader; unavailable; not the leader


class StopError(Exception):
    """It is not safe or not possible to go on; the message says why."""


class Outcome(Enum):
    MOVED = "moved"
    ALREADY_THERE = "already there"
    MISSED = "did not land"
    NOT_THE_PLANNED_GROUP = "not the planned group"


class _Error(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class _Reply(msgspec.Struct):
    error: _Error | None = None
    created: str = ""
    cluster: wire.Cluster = msgspec.field(default_factory=wire.Cluster)


class Stepper:
    def __init__(self, client: Client, config: Config, pace: float) -> None:
        self._client, self._config, self._pace = client, config, pace

    async def move(self, move: Move, can_choose: bool) -> Outcome:
        group, target = move.group, move.target
        tries = _TRIES_WITH_A_TARGET if can_choose else _TRIES_BY_CHANCE
        leaving = None
        for attempt in range(tries + 1):
            # Before every step-down, because the subject names no account.
            info = await self._look(group, target, leaving)
            if info is None:
                return Outcome.NOT_THE_PLANNED_GROUP
            if info.cluster.leader == target:
                return Outcome.MOVED if attempt else Outcome.ALREADY_THERE
            if attempt < tries:
                await asyncio.sleep(self._pace if attempt else 0)
                leaving = (
                    info.cluster.leader
                    if await self.step_down(group.asset, target if can_choose else None)
                    else None
                )
        return Outcome.MISSED

    async def step_down(self, asset: Asset, target: str | None) -> bool:
        """False if the server did not take the request just now."""
        body = msgspec.json.encode({"placement": {"preferred": target}}) if target else b""
        reply = await self._request(asset, "LEADER.STEPDOWN", body, self._config.timeout)
        if reply is None:
            raise StopError(
                f"no answer to the step-down of {asset}; check that this user may "
                f"publish to {_subject(asset, 'LEADER.STEPDOWN')}"
            )
        if reply.error and reply.error.err_code not in _TRY_AGAIN:
            raise StopError(f"the step-down of {asset} was refused: {reply.error.description}")
        return reply.error is None

    async def _look(self, group: Group, target: str, leaving: str | None) -> _Reply | None:
        """The group, once it has a leader and the target is fit.

        None if this connection sees another group, or none.
        """
        loop = asyncio.get_running_loop()
        deadline, trouble = loop.time() + _ELECTION_SECONDS, ""
        while True:
            # A group without a leader does not answer, so ask again soon and do not wait long.
            info = await self._request(group.asset, "INFO", b"", min(self._config.timeout, 2))
            if info and info.error and info.error.err_code in _NOT_FOUND:
                return None
            if info is None or info.error or not info.cluster.leader:
                trouble = f"has no leader, or this user may not publish to {_subject(group.asset, 'INFO')}"
            elif not _is_same_group(info, group):
                return None
            elif info.cluster.leader != target and not self._is_fit(info.cluster, target):
                trouble = f"has no healthy replica on {target}"
            elif info.cluster.leader != leaving or loop.time() > deadline - _ELECTION_SECONDS / 2:
                return info
            if loop.time() > deadline:
                raise StopError(f"{group.asset} {trouble}")
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    def _is_fit(self, cluster: wire.Cluster, target: str) -> bool:
        replicas = (
            as_its_leader_sees_it(peer.name, peer) for peer in cluster.replicas or () if peer.name == target
        )
        return any(
            is_healthy(replica, self._config.checks.replica_lag.max_operations) for replica in replicas
        )

    async def _request(self, asset: Asset, verb: str, body: bytes, timeout: float) -> _Reply | None:
        try:
            # Shielded, because on Python 3.11 the client can swallow the cancellation that Ctrl-C sends.
            message = await asyncio.shield(self._client.request(_subject(asset, verb), body, timeout))
            return wire.decode(message.data, _Reply, "the JetStream API's reply")
        except (TimeoutError, nats.errors.NoRespondersError):
            return None
        except (nats.errors.Error, OSError, ReadError) as error:
            raise StopError(f"the connection of account {asset.account or 'SYS'} failed: {error}") from None


def _subject(asset: Asset, verb: str) -> str:
    api = f"$JS.{asset.domain}.API" if asset.domain and asset.stream else "$JS.API"
    return ".".join(filter(None, (api, asset.kind.upper(), verb, asset.stream, asset.consumer)))


def _is_same_group(info: _Reply, planned: Group) -> bool:
    if info.cluster.raft_group and planned.raft_group:
        return info.cluster.raft_group == planned.raft_group
    # Before 2.10.4 there is no group name, but the creation time has nanoseconds.
    return bool(planned.created) and info.created == planned.created
