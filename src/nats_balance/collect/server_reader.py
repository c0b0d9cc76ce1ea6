"""The requests that read one server, one after the other."""

import asyncio
from contextlib import aclosing

from msgspec import Struct
from msgspec.structs import replace

from nats_balance.collect.schedule import PageSchedule
from nats_balance.collect.sharing import Shared, once
from nats_balance.collect.view_builder import ViewBuilder
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Asset, Group, StreamConfig
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint

_ACCOUNTS_WORTH_OWN_REQUESTS = 5
_BOOT_SECONDS = 60


class _KnownConfig(Struct, frozen=True, gc=False):
    created: str
    config: StreamConfig


class ServerReader:
    """Reads one server from its start to its stop. It remembers the stream configs, which seldom change."""

    def __init__(self, config: Config, schedule: PageSchedule) -> None:
        self._config, self._schedule = config, schedule
        self._configs: dict[Asset, _KnownConfig] = {}
        self._streams: tuple[Asset, ...] = ()

    async def read(self, endpoint: Endpoint, varz: wire.Varz, shared: Shared) -> ServerView:
        builder = ViewBuilder(varz, endpoint.address, self._config, shared)
        view = await _read_groups(endpoint, builder)
        if not all(asset in view.groups for asset in self._streams):
            # Only /healthz tells a stream that was deleted from one that has stopped.
            self._schedule.make_due(pages.HEALTH)
        self._streams = tuple(stream.asset for stream in view.streams)
        if view.meta:
            await asyncio.sleep(0)
            await self._add_configs(endpoint, view, shared)
            await asyncio.sleep(0)
            _mark_streams_without_raft(view)
        return view

    async def _add_configs(self, endpoint: Endpoint, view: ServerView, shared: Shared) -> None:
        page = pages.STREAM_CONFIGS
        outdated = self._add_known_configs(view)
        if view.streams and (self._schedule.is_due(page) or len(outdated) > _ACCOUNTS_WORTH_OWN_REQUESTS):
            await self._read_configs(endpoint, page, view, shared)
            self._schedule.note_read(page)
        else:
            for account in outdated:
                await self._read_configs(endpoint, page.of_account(account), view, shared)
        if len(self._configs) > len(view.stream_configs):
            self._configs = {asset: self._configs[asset] for asset in view.stream_configs}

    def _add_known_configs(self, view: ServerView) -> set[str]:
        """Returns the accounts whose configs must be read again."""
        outdated = set()
        for stream in view.streams:
            known = self._configs.get(stream.asset)
            if known is None:
                outdated.add(stream.asset.account)
                continue
            view.stream_configs[stream.asset] = known.config
            # A replica count that differs from the members is a finding, so it must not be an old one.
            if known.created != stream.created or known.config.replicas != len(stream.replicas):
                outdated.add(stream.asset.account)
        return outdated

    async def _read_configs(
        self, endpoint: Endpoint, page: pages.Page[wire.Jsz], view: ServerView, shared: Shared
    ) -> None:
        async with aclosing(endpoint.get(page)) as parts:
            async for jsz in parts:
                for account in jsz.account_details or ():
                    for stream in account.stream_detail or ():
                        if listed := view.groups.get(Asset(jsz.config.domain, account.id, stream.name)):
                            self._note_config(listed, stream, view, shared)

    def _note_config(self, listed: Group, stream: wire.Stream, view: ServerView, shared: Shared) -> None:
        if stream.config:
            # The listed stream's own name and time, so that they are held only once.
            asset = listed.asset
            created = listed.created if listed.created == stream.created else stream.created
            view.stream_configs[asset] = once(
                shared.stream_configs, asset, _stream_config(asset, stream.config)
            )
            self._configs[asset] = _KnownConfig(created, view.stream_configs[asset])


async def _read_groups(endpoint: Endpoint, builder: ViewBuilder) -> ServerView:
    async with aclosing(endpoint.get(pages.GROUPS)) as parts:
        async for jsz in parts:
            builder.add(jsz)
    return builder.finish(jsz)


def _stream_config(asset: Asset, config: wire.StreamConfig) -> StreamConfig:
    tags = config.placement.tags if config.placement else None
    level = (config.metadata or {}).get("_nats.req.level", "")
    return StreamConfig(
        asset,
        replicas=max(config.num_replicas, 1),
        storage="memory" if config.storage == "memory" else "file",
        tags=tuple(sorted(tag.lower() for tag in tags or ())),
        max_bytes=max(config.max_bytes, 0),
        max_age=max(config.max_age, 0) / 1e9,
        acks_remove=config.retention != "limits",
        full_mirror=config.mirror == wire.MirrorConfig(),
        api_level=int(level) if level.isdecimal() and len(level) < 10 else 0,
    )


def _mark_streams_without_raft(view: ServerView) -> None:
    """Until its Raft node starts, a replicated stream is listed like an R1 stream that this server leads."""
    for stream in view.streams:
        if stream.raft_group or len(stream.replicas) > 1:
            continue
        config = view.stream_configs.get(stream.asset)
        if config and config.replicas > 1:
            if (view.server.uptime or _BOOT_SECONDS) < _BOOT_SECONDS:
                view.server = replace(
                    view.server, state="booting", storage={}, replicas={}, largest_streams=()
                )
                view.groups, view.streams, view.stream_configs, view.origins = {}, [], {}, {}
                view.replicated_accounts = set()
                return
            view.groups[stream.asset] = replace(stream, leader=None, reported_by_leader=False)
