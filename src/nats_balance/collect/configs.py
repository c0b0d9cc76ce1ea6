"""One server's stream and consumer configs. They seldom change, so they are remembered."""

import asyncio
import sys
from collections.abc import Iterable
from contextlib import aclosing

from msgspec import Struct

from nats_balance.collect.schedule import PageSchedule
from nats_balance.collect.sharing import KnownStream, Shared
from nats_balance.model.snapshot import Asset, ConsumerConfig, Group, StreamConfig
from nats_balance.model.verification import repair_mark
from nats_balance.reconcile.server_view import ServerView
from nats_balance.transport import pages, wire
from nats_balance.transport.endpoint import Endpoint

_ACCOUNTS_WORTH_OWN_REQUESTS = 5


class _KnownConsumer(Struct, frozen=True, gc=False):
    created: str
    config: ConsumerConfig


class ConfigReader:
    """From a server's start to its stop."""

    def __init__(self, schedule: PageSchedule) -> None:
        self.readings = 0
        """It rises whenever a config may have changed."""
        self._schedule = schedule
        self._streams: dict[Asset, KnownStream] = {}
        self._stream_configs: dict[Asset, StreamConfig] = {}
        self._up_to_date_for: int | None = None
        """The digest of the server's streams, if none of their configs is outdated."""
        self._consumers: dict[Asset, _KnownConsumer] = {}
        self._queues: set[tuple[str, str]] = set()
        """The account and name of each work queue and interest stream."""
        self._accounts_to_read: set[str] = set()
        self._may_read_all_consumers = False

    @property
    def are_up_to_date(self) -> bool:
        return self._up_to_date_for is not None

    def removes_on_ack(self, stream: Asset) -> bool:
        return (stream.account, stream.stream) in self._queues

    def subject_of(self, stream: Asset) -> str:
        known = self._streams.get(stream)
        return known.subject if known else ""

    def read_again(self, account: str) -> None:
        self._accounts_to_read.add(account)

    async def add_to(self, view: ServerView, endpoint: Endpoint, shared: Shared) -> None:
        is_due = self._schedule.is_due(pages.STREAM_CONFIGS)
        if is_due or self._accounts_to_read or view.streams_digest != self._up_to_date_for:
            await self._read_stream_configs(view, endpoint, shared, is_due)
        view.stream_configs = self._stream_configs
        # Each pass over a large server's groups keeps the scrapes waiting.
        await asyncio.sleep(0)
        self._may_read_all_consumers |= is_due
        if view.has_consumers:
            await self._read_consumer_configs(view, endpoint, shared)
        view.consumer_configs = [known.config for known in self._consumers.values()]

    async def _read_stream_configs(
        self, view: ServerView, endpoint: Endpoint, shared: Shared, is_due: bool
    ) -> None:
        self._up_to_date_for = None
        outdated, self._accounts_to_read = self._outdated_accounts(view) | self._accounts_to_read, set()
        if view.streams and (is_due or len(outdated) > _ACCOUNTS_WORTH_OWN_REQUESTS):
            await self._read(endpoint, [pages.STREAM_CONFIGS], view, shared)
            self._schedule.note_read(pages.STREAM_CONFIGS)
        else:
            await self._read(endpoint, map(pages.STREAM_CONFIGS.of_account, outdated), view, shared)
        self._streams = {own.asset: known for own in view.streams if (known := self._streams.get(own.asset))}
        self._stream_configs = {asset: known.config for asset, known in self._streams.items()}
        self._queues = {(own.account, own.stream) for own, k in self._streams.items() if k.config.acks_remove}
        if not self._outdated_accounts(view):
            self._up_to_date_for = view.streams_digest

    def _outdated_accounts(self, view: ServerView) -> set[str]:
        outdated = set()
        for stream in view.streams:
            known = self._streams.get(stream.asset)
            # A replica count that differs from the members is a finding, so it must not be an old one.
            config = known.config if known and known.created == stream.created else None
            if config is None or config.before_repair or config.replicas != len(stream.replicas):
                outdated.add(stream.asset.account)
        return outdated

    async def _read_consumer_configs(self, view: ServerView, endpoint: Endpoint, shared: Shared) -> None:
        """They are bulky and watchers come and go, so new ones are read once a minute at most."""
        page, before, self._consumers = pages.CONSUMER_CONFIGS, self._consumers, {}
        may_read_all, self._may_read_all_consumers = self._may_read_all_consumers, False
        unknown = set()
        for consumer in view.groups.values() if self._queues else view.small_consumers:
            if consumer.asset.consumer and self._needs_config(consumer):
                known = before.get(consumer.asset)
                if known and known.created == consumer.created:
                    self._consumers[consumer.asset] = known
                else:
                    unknown.add(consumer.asset.account)
        if len(unknown) > _ACCOUNTS_WORTH_OWN_REQUESTS:
            await self._read(endpoint, [page] if may_read_all else [], view, shared)
        elif unknown and (may_read_all or self._schedule.is_due(page)):
            await self._read(endpoint, map(page.of_account, unknown), view, shared)
            self._schedule.note_read(page)

    def _needs_config(self, consumer: Group) -> bool:
        if len(consumer.replicas) < 3:
            return True
        return (consumer.asset.account, consumer.asset.stream) in self._queues

    async def _read(
        self, endpoint: Endpoint, requests: Iterable[pages.Page[wire.Jsz]], view: ServerView, shared: Shared
    ) -> None:
        for page in requests:
            self.readings += 1
            async with aclosing(endpoint.get(page)) as parts:
                async for jsz in parts:
                    for account in jsz.account_details or ():
                        for stream in account.stream_detail or ():
                            if listed := view.groups.get(Asset(jsz.config.domain, account.id, stream.name)):
                                self._note_stream(listed, stream, shared)
                                self._note_consumers(listed.asset, stream, view)

    def _note_stream(self, listed: Group, stream: wire.Stream, shared: Shared) -> None:
        if stream.config:
            self._up_to_date_for = None
            # The listed stream's own name and time, so that they are held only once.
            asset = listed.asset
            created = listed.created if listed.created == stream.created else stream.created
            subject = next(iter(stream.config.subjects or ()), "")
            known = KnownStream(created, _stream_config(asset, stream.config), subject)
            first = shared.known_streams.setdefault(asset, known)
            self._streams[asset] = first if first == known else known

    def _note_consumers(self, parent: Asset, stream: wire.Stream, view: ServerView) -> None:
        for consumer in filter(None, stream.consumer_detail or ()):
            listed = view.groups.get(Asset(parent.domain, parent.account, parent.stream, consumer.name))
            if listed and (own := consumer.config) and self._needs_config(listed):
                config = ConsumerConfig(
                    listed.asset,
                    durable=bool(own.durable_name),
                    in_memory=own.mem_storage,
                    filtered=bool(own.filter_subject or own.filter_subjects),
                    deliver_policy=sys.intern(own.deliver_policy),
                )
                self._consumers[listed.asset] = _KnownConsumer(listed.created, config)


def _stream_config(asset: Asset, config: wire.StreamConfig) -> StreamConfig:
    tags = config.placement.tags if config.placement else None
    transform = config.subject_transform
    level = (config.metadata or {}).get("_nats.req.level", "")
    mark = repair_mark(config.metadata)
    return StreamConfig(
        asset,
        replicas=max(config.num_replicas, 1),
        storage="memory" if config.storage == "memory" else "file",
        tags=tuple(sorted(tag.lower() for tag in tags or ())),
        max_bytes=max(config.max_bytes, 0),
        max_age=max(config.max_age, 0) / 1e9,
        acks_remove=config.retention != "limits",
        full_mirror=config.mirror is not None and _takes_everything(config.mirror),
        api_level=int(level) if level.isdecimal() and len(level) < 10 else 0,
        interest=config.retention == "interest",
        mirror=config.mirror is not None,
        full_sources=tuple(
            (source.external.api if source.external else "", source.name)
            for source in config.sources or ()
            if source and _takes_everything(source)
        ),
        message_ttl=config.allow_msg_ttl,
        sealed=config.sealed,
        max_msg_size=max(config.max_msg_size, 0),
        max_msgs=max(config.max_msgs, 0),
        max_msgs_per_subject=max(config.max_msgs_per_subject, 0),
        discard_new=config.discard == "new",
        discard_new_per_subject=config.discard_new_per_subject,
        subject_transform=(transform.src, transform.dest) if transform else None,
        before_repair=mark.replicas if mark else 0,
    )


def _takes_everything(origin: wire.OriginConfig) -> bool:
    return origin == wire.OriginConfig(origin.name, origin.external)
