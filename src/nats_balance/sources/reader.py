"""The requests that read one server, one after the other."""

import asyncio
from contextlib import aclosing
from typing import TypeVar

from msgspec.structs import replace

from nats_balance.config.schema import Config
from nats_balance.snapshot import Asset, Group, Placement
from nats_balance.sources import wire
from nats_balance.sources.endpoint import Endpoint, Page, Query
from nats_balance.sources.reading import Reading, ReadingBuilder

T = TypeVar("T")

# One request for all accounts: paging skips and repeats accounts on older servers.
_ALL_STREAMS: Query = {"accounts": True, "streams": True, "limit": 10**7}
_CONFIG_MAX_AGE = 300
_ACCOUNTS_WORTH_OWN_REQUESTS = 5
_BOOT_SECONDS = 60


async def read_page(endpoint: Endpoint, page: Page, query: Query, layout: type[T]) -> T:
    async with aclosing(endpoint.get(page, query)) as documents:
        (result,) = [wire.decode(document, layout, f"/{page}") async for document in documents]
    return result


class ServerReader:
    """Remembers the stream configs of one server, which are bulky and seldom change."""

    def __init__(self, config: Config, known: dict[Asset, Group]) -> None:
        self._config, self._known = config, known
        self._placements: dict[Asset, tuple[str, Placement]] = {}
        self._read_all_at = float("-inf")

    async def read(self, endpoint: Endpoint, varz: wire.Varz) -> Reading:
        builder = ReadingBuilder(varz, endpoint.address, self._config, self._known)
        async with aclosing(endpoint.get("jsz", {**_ALL_STREAMS, "consumers": True})) as documents:
            async for document in documents:
                jsz = wire.decode(document, wire.Jsz, "/jsz")
                for account in jsz.account_details or ():
                    builder.add(account, jsz.config.domain)
                    await asyncio.sleep(0)
        reading = builder.finish(jsz)
        if reading.meta:
            await asyncio.sleep(0)
            await self._add_placements(endpoint, reading)
            await asyncio.sleep(0)
            _mark_streams_without_raft(reading)
        return reading

    async def _add_placements(self, endpoint: Endpoint, reading: Reading) -> None:
        now = asyncio.get_running_loop().time()
        outdated = {group.asset.account for group in reading.streams if not self._config_fits(group)}
        if reading.streams and (
            now - self._read_all_at > _CONFIG_MAX_AGE or len(outdated) > _ACCOUNTS_WORTH_OWN_REQUESTS
        ):
            await self._read_configs(endpoint, _ALL_STREAMS)
            self._read_all_at = now
        else:
            for account in outdated:
                await self._read_configs(endpoint, {**_ALL_STREAMS, "acc": account})
        known = self._placements
        reading.placements = {s.asset: found[1] for s in reading.streams if (found := known.get(s.asset))}
        for deleted in (
            known.keys() - reading.placements.keys() if len(known) > len(reading.placements) else ()
        ):
            del known[deleted]

    def _config_fits(self, stream: Group) -> bool:
        """A replica count that differs from the members is a finding, so it must not be an old one."""
        known = self._placements.get(stream.asset)
        return known is not None and known[0] == stream.created and known[1].replicas == len(stream.replicas)

    async def _read_configs(self, endpoint: Endpoint, query: Query) -> None:
        async with aclosing(endpoint.get("jsz", {**query, "config": True})) as documents:
            async for document in documents:
                jsz = wire.decode(document, wire.Jsz, "/jsz")
                for account in jsz.account_details or ():
                    for stream in account.stream_detail or ():
                        if stream.config:
                            asset = Asset(jsz.config.domain, account.id, stream.name)
                            if known := self._known.get(asset):
                                asset = known.asset
                            self._placements[asset] = stream.created, _placement(asset, stream.config)
                await asyncio.sleep(0)


def _placement(asset: Asset, config: wire.StreamConfig) -> Placement:
    tags = config.placement.tags or () if config.placement else ()
    return Placement(
        asset,
        replicas=max(config.num_replicas, 1),
        storage="memory" if config.storage == "memory" else "file",
        tags=tuple(sorted(tag.lower() for tag in tags)),
        max_bytes=max(config.max_bytes, 0),
    )


def _mark_streams_without_raft(reading: Reading) -> None:
    """Until its Raft node starts, a replicated stream is listed like an R1 stream that this server leads."""
    for stream in reading.streams:
        placement = (
            None if stream.raft_group or len(stream.replicas) > 1 else reading.placements.get(stream.asset)
        )
        if placement and placement.replicas > 1:
            if (reading.server.uptime or _BOOT_SECONDS) < _BOOT_SECONDS:
                reading.server = replace(
                    reading.server, state="booting", storage={}, replicas={}, largest_streams=()
                )
                reading.groups, reading.streams, reading.placements = {}, [], {}
                return
            reading.groups[stream.asset] = replace(stream, leader=None, witnessed=False)
