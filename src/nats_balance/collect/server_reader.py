"""The requests that read one server, one after the other."""

import asyncio
from contextlib import aclosing

from msgspec.structs import replace

from nats_balance.collect.configs import ConfigReader
from nats_balance.collect.sharing import Shared
from nats_balance.collect.view_builder import ViewBuilder
from nats_balance.config.schema import Config
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint

_BOOT_SECONDS = 60


async def read_server(
    endpoint: Endpoint,
    varz: wire.Varz,
    config: Config,
    configs: ConfigReader,
    shared: Shared,
    was_ready: bool,
    with_consumers: bool,
) -> ServerView:
    """`was_ready`: an earlier poll has found that this process had finished starting."""
    builder = ViewBuilder(varz, endpoint.address, config, shared, configs.removes_on_ack)
    async with aclosing(endpoint.get(pages.GROUPS if with_consumers else pages.STREAMS)) as parts:
        async for jsz in parts:
            builder.add(jsz)
    view = builder.finish(jsz)
    view.has_consumers = with_consumers
    if view.server.state == "ready":
        await asyncio.sleep(0)
        await configs.add_to(view, endpoint, shared)
        await asyncio.sleep(0)
    # Unless a config is outdated, each stream has as many members as its config says.
    if view.meta and not configs.are_up_to_date:
        _mark_streams_without_raft(view, was_ready)
    return view


def _has_own_messages_in_memory(view: ServerView) -> bool:
    """They came after its start, and a restart could lose them, so its streams must not be left out."""
    in_memory = {asset for asset, config in view.stream_configs.items() if config.storage == "memory"}
    return any(own.messages and len(own.replicas) <= 2 and own.asset in in_memory for own in view.streams)


def _mark_streams_without_raft(view: ServerView, was_ready: bool) -> None:
    """Until its Raft node starts, a replicated stream is listed like an R1 stream that this server leads.

    So is one that was scaled up just before its config was read.
    """
    for stream in view.streams:
        if stream.raft_group or len(stream.replicas) > 1:
            continue
        config = view.stream_configs.get(stream.asset)
        if config and config.replicas > 1:
            is_young = (view.server.uptime or _BOOT_SECONDS) < _BOOT_SECONDS
            if is_young and not was_ready and not _has_own_messages_in_memory(view):
                view.server = replace(
                    view.server, state="booting", storage={}, replicas={}, largest_streams=()
                )
                view.groups, view.streams, view.stream_configs, view.origins = {}, [], {}, {}
                view.replicated_accounts, view.consumer_configs, view.led_streams = set(), [], []
                return
            view.groups[stream.asset] = replace(stream, leader=None, reported_by_leader=False)
