"""Puts a short-lived consumer on the servers whose copies are to be read.

An R1 consumer reads the copy of the server that it lands on. NATS picks that at random, so consumers are
made and deleted until each server has one.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Collection
from typing import NamedTuple

from nats_balance.common.text import count, listing
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.stream_api import AccountInfo, StreamApi, StreamInfo, may_pass
from nats_balance.verify.copy import UnverifiableError

_INACTIVE_NANOSECONDS = 10 * 10**9
"""After that long without a request the server deletes a consumer, so a killed process leaves none."""
_TRIES_PER_MEMBER = 25
"""Chance alone then misses a server once in 10 billion times."""
_MOST_FAILURES = 3
_LARGEST_BATCH = 2000


class Consumer(NamedTuple):
    name: str
    max_batch: int


def consumer_limit(info: StreamInfo, account: AccountInfo, default: int) -> int | None:
    """Return how many consumers the stream may have. `default` is the servers' own limit, or 0."""
    tiers = (account.tiers.get(f"R{replicas}") for replicas in (1, info.config.get("num_replicas", 1)))
    limits = [info.config.get("max_consumers", 0), account.limits.max_consumers]
    limits += [tier.limits.max_consumers for tier in tiers if tier]
    return min((limit for limit in limits if limit > 0), default=default or None)


def why_no_consumers(info: StreamInfo, limit: int | None, needed: int) -> str:
    """Say why `needed` more consumers would disturb the stream's applications."""
    if info.acks_remove:
        kind = "an interest stream" if info.config["retention"] == "interest" else "a work queue"
        return f"it is {kind}, in which a consumer of ours would change what is kept"
    lacking = 0 if limit is None else info.state.consumer_count + needed + 1 - limit
    if lacking > 0:
        return f"reading it would take its last consumer slot; allow it {count(lacking, 'more consumer')}"
    return ""


class Consumers:
    """Leaving its block deletes them."""

    def __init__(self, api: StreamApi, members: Collection[str], info: StreamInfo, limit: int | None) -> None:
        self._api, self._members, self._limit = api, set(members), limit
        self._replicas = info.config.get("num_replicas")
        self._names: set[str] = set()
        self._placing = asyncio.Lock()

    async def __aenter__(self) -> "Consumers":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.delete_all()

    async def require_room(self, needed: int) -> StreamInfo:
        """Raises UnverifiableError if the stream has changed so that the reading must end."""
        info = await self._api.info()
        if reason := why_no_consumers(info, self._limit, needed):
            raise UnverifiableError(reason)
        if len(info.members) > len(self._members) or info.config.get("num_replicas") != self._replicas:
            raise UnverifiableError("its members changed while it was read")
        return info

    async def place(self, servers: Collection[str], first: int) -> dict[str, Consumer]:
        """Return a consumer on each of the servers, which starts at that sequence."""
        async with self._placing:
            info = await self.require_room(len(servers))
            placed: dict[str, Consumer] = {}
            failures = 0
            for _ in range(_TRIES_PER_MEMBER * len(self._members)):
                try:
                    server, consumer = await self._create(info, first)
                except ReadError as error:
                    if not may_pass(error) or (failures := failures + 1) == _MOST_FAILURES:
                        raise
                    continue
                if server in servers and server not in placed:
                    placed[server] = consumer
                else:
                    await self.delete(consumer.name)
                if len(placed) == len(servers):
                    return placed
        raise UnverifiableError(f"NATS puts no consumer on {listing(sorted(set(servers) - set(placed)))}")

    async def delete(self, name: str) -> None:
        try:
            await self._api.delete_consumer(name)
        except ReadError as error:
            if not may_pass(error):
                raise
        self._names.discard(name)

    async def delete_all(self) -> None:
        """Any that is left over expires by itself."""
        with contextlib.suppress(ReadError):
            for name in list(self._names):
                await self.delete(name)

    async def _create(self, info: StreamInfo, first: int) -> tuple[str, Consumer]:
        name = f"nats-balance-{secrets.token_hex(6)}"
        longest = (info.config.get("consumer_limits") or {}).get("inactive_threshold")
        config = {
            "name": name,
            "description": "Reads one copy for nats-balance verify",
            "num_replicas": 1,
            "mem_storage": True,
            "ack_policy": "none",
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": max(first, 1),
            "inactive_threshold": min(longest or _INACTIVE_NANOSECONDS, _INACTIVE_NANOSECONDS),
        }
        self._names.add(name)
        try:
            made = await self._api.put_consumer(name, config)
        except ReadError as error:
            if may_pass(error):
                await self.delete(name)
            raise
        # A server without a cluster does not name itself.
        server = made.cluster.leader if len(self._members) > 1 else min(self._members)
        return server, Consumer(name, min(made.config.get("max_batch") or _LARGEST_BATCH, _LARGEST_BATCH))
