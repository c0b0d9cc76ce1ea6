"""One poll of every target."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from nats_balance.collect.accounts import AccountReader
from nats_balance.collect.endpoint_poller import EndpointPoller, Round
from nats_balance.collect.poll import KeptConsumers, Poll, Replies
from nats_balance.collect.sharing import Shared
from nats_balance.collect.stream_logs import stream_logs
from nats_balance.collect.tags import TagReader
from nats_balance.collect.target_poller import RememberedTarget, TargetPoller
from nats_balance.collect.terms import AccountRotation, RaftReadings, replicated_accounts
from nats_balance.common.clock import Clock
from nats_balance.common.expiring_semaphore import ExpiringSemaphore
from nats_balance.common.failures import Failures
from nats_balance.config.describe import lone_target_notice
from nats_balance.config.schema import Config
from nats_balance.model.evidence import Account, Advisory, Evidence
from nats_balance.model.memory import Section
from nats_balance.model.snapshot import Asset, Group, ServerName, Snapshot, StreamLog, TargetStatus
from nats_balance.reconcile.assignments import OwnersLists
from nats_balance.reconcile.filtering import with_filter_notices
from nats_balance.reconcile.membership import Absences
from nats_balance.reconcile.reconciler import PollInput, Reconciled, Reconciler
from nats_balance.reconcile.server_view import ServerView
from nats_balance.reconcile.settings import with_settings
from nats_balance.stalls.prober import ProbePath
from nats_balance.transport.connector import Connector, SourceContext
from nats_balance.transport.endpoint import Endpoint, Traffic
from nats_balance.transport.errors import ReadError
from nats_balance.transport.large_replies import LargeReplies
from nats_balance.transport.system.advisories import AdvisoryInbox

T = TypeVar("T")
_LONGEST_QUEUE_WAIT = 0.8
"""Of the timeout. With the reading itself, a poll then takes under two."""


class PollerMemory(Section):
    targets: list[RememberedTarget]
    accounts: list[Account]
    """Those that have a JWT and streams."""


class Poller:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        connector: Connector,
        *,
        reconciler: Reconciler,
        traffic: Traffic,
        failures: Failures,
        elections: bool,
    ) -> None:
        """`elections` adds the terms and advisories that only a series of polls can use."""
        self._reconciler, self._failures = reconciler, failures
        self._config, self._clock, self._elections = config, clock, elections
        self._inbox = AdvisoryInbox()
        # A poller that replaces another has not heard what was announced in between.
        self._inbox.note_gap()
        self._advisories: list[Advisory] = []
        self._rotation = AccountRotation(config.limits.term_accounts_per_poll, config.interval)
        self._accounts = AccountReader(config, clock)
        self._tags = TagReader(config, clock, connector)
        self._stream_logs: tuple[StreamLog, ...] = ()
        self._owners = None
        if config.accounts:
            # The NATS client is slow to import, and most commands need none.
            from nats_balance.collect.owners import OwnerReader

            self._owners = OwnerReader(config, clock, connector)
        self._accounts_behind: set[Account] = set()
        self._accounts_in_doubt: set[Account] = set()
        self._paths_by_system: dict[ServerName, ProbePath] = {}
        self._groups: Mapping[Asset, Group] = {}
        self._large_replies = LargeReplies(config.timeout, clock)
        context = SourceContext(
            config, clock, failures, traffic, self._large_replies, self._inbox if elections else None
        )
        self._targets = [
            TargetPoller(connector.open_source(target, context), config, clock, self._failures)
            for target in config.targets
        ]

    def remember(self) -> PollerMemory:
        targets = [target.remember() for target in self._targets]
        return PollerMemory(targets=targets, accounts=self._accounts.remember())

    def resume(self, memory: PollerMemory) -> None:
        """An address is only for the target that it was learned through."""
        remembered = {own.label: own for own in memory.targets}
        for target in self._targets:
            if own := remembered.get(target.source.target.label):
                target.resume(own)
        self._accounts.resume(memory.accounts)

    async def close(self) -> None:
        for target in self._targets:
            await target.close()

    async def poll(self, confirmation_poll: int = 0) -> Poll:
        return await self.merge(await self.read(confirmation_poll))

    async def read(self, confirmation_poll: int = 0, with_consumers: bool = True) -> Replies:
        """Read every target once. A confirmed reading's first poll also reads what is on a slow cycle."""
        if confirmation_poll == 1:
            for poller in self._endpoints:
                poller.read_all_pages_next()
        self._advisories += self._inbox.take()
        taken_at, began = self._clock.wall(), self._clock.now()
        await self._read_servers(with_consumers)
        ended = self._clock.now()
        is_for_a_command = confirmation_poll == 1 and not self._elections
        raft, with_terms = await self._read_terms(is_for_a_command)
        views = [poller.view for poller in self._endpoints if poller.view]
        if is_for_a_command:
            self._stream_logs = stream_logs(views)
        has_advisories = bool(self._advisories)
        return Replies(views, raft, with_terms, has_advisories, taken_at, began, ended, confirmation_poll)

    async def merge(self, replies: Replies, kept: KeptConsumers | None = None) -> Poll:
        """Complete the poll that `read` has begun. One without consumers needs those that are `kept`."""
        with self._failures.contained("tags"):
            await self._tags.correct(self._views_over_http())
        notices = []
        with self._failures.contained("account limits"):
            notices = await self._accounts.add_to_views(self._endpoints)
        snapshot, merged = await self._reconcile(replies, kept, notices)
        advisories, self._advisories = tuple(self._advisories), []
        evidence = Evidence(
            terms=replies.raft.terms,
            began=replies.began,
            has_consumers=kept is None,
            backlogs=replies.raft.backlogs,
            with_terms=replies.with_terms,
            with_advisories=self._domains_with_advisories(),
            advisories=advisories,
            in_flux=self._inbox.waiting_for(),
            gap=self._inbox.take_gap(),
            oldest_messages=merged.oldest_messages,
        )
        side_errors = self._side_errors()
        errors: Counter[str] = Counter(
            error.reason for target in self._targets for _, error in target.failures()
        )
        errors.update(error.reason for _, error in side_errors)
        problems = tuple(f"{where}: {error}" for where, error in side_errors)
        return Poll(snapshot, evidence, errors, problems, merged.unsettled)

    def probe_paths(self, snapshot: Snapshot) -> dict[ServerName, ProbePath]:
        """Return a path to each server that has answered, if possible one that worked at the last poll."""
        # A server that is cut off leaves the system account's roll, and must be timed as soon as it is back.
        names = {server.full_name for server in snapshot.servers}
        self._paths_by_system = {name: path for name, path in self._paths_by_system.items() if name in names}
        paths = dict(self._paths_by_system)
        pollers = [(target, poller) for target in self._targets for poller in target.endpoints.values()]
        for target, poller in sorted(pollers, key=lambda pair: not (pair[0].error or pair[1].error)):
            if poller.last_seen:
                relayed = target.source.target.is_system_account
                paths[poller.last_seen] = ProbePath(
                    poller.endpoint, poller.server_id, poller.usual_reading, relayed
                )
                if relayed:
                    self._paths_by_system[poller.last_seen] = paths[poller.last_seen]
        return paths

    def answering_endpoints(self) -> dict[ServerName, Endpoint]:
        """Return one way to each server that answered the last poll."""
        return {
            poller.last_seen: poller.endpoint
            for target in self._targets
            for poller in target.endpoints.values()
            if poller.last_seen and not (target.error or poller.error)
        }

    async def ask_each_server(self, ask: Callable[[str, Endpoint], Awaitable[T]]) -> list[T]:
        """Call `ask` with the name and endpoint of each that answered the last poll, a few at a time."""
        in_flight, endpoints = self._in_flight_limit(), self.answering_endpoints()

        async def in_turn(server: ServerName) -> T:
            async with in_flight.take():
                return await ask(server.name, endpoints[server])

        return await asyncio.gather(*map(in_turn, endpoints))

    def _views_over_http(self) -> list[ServerView]:
        targets = (target for target in self._targets if not target.source.target.is_system_account)
        return [poller.view for target in targets for poller in target.endpoints.values() if poller.view]

    @property
    def _endpoints(self) -> list[EndpointPoller]:
        return [poller for target in self._targets for poller in target.endpoints.values()]

    def _in_flight_limit(self) -> ExpiringSemaphore:
        return ExpiringSemaphore(
            self._config.limits.requests_in_flight, self._config.timeout * _LONGEST_QUEUE_WAIT, self._clock
        )

    async def _read_servers(self, with_consumers: bool) -> None:
        this_round, in_flight = Round(Shared(self._groups), with_consumers), self._in_flight_limit()
        self._large_replies.next_poll()
        async with asyncio.TaskGroup() as tasks:
            for target in self._targets:
                tasks.create_task(target.read(this_round, in_flight))

    async def _read_terms(self, of_all_accounts: bool) -> tuple[RaftReadings, frozenset[ServerName]]:
        """Read the Raft terms that are due. Also returns the servers that gave theirs."""
        if not (self._elections or of_all_accounts or self._accounts_in_doubt):
            return RaftReadings(), frozenset()
        held = {
            poller: replicated_accounts(poller.view)
            for poller in self._endpoints
            if poller.view and poller.view.meta
        }
        accounts: set[Account] = set().union(*held.values())
        due = accounts if of_all_accounts else set(self._accounts_in_doubt)
        if self._elections:
            due |= self._rotation.due(accounts, self._clock.now()) | self._accounts_behind
        # A poll that reads the servers a second time must judge the same accounts.
        self._accounts_in_doubt = due
        readings = RaftReadings(with_log_ages=of_all_accounts)
        with_terms, in_flight = set(), self._in_flight_limit()

        async def read(poller: EndpointPoller) -> None:
            async with in_flight.take():
                if poller.view and await poller.read_terms(poller.view, held[poller] & due, readings):
                    with_terms.add(poller.view.server.full_name)

        await asyncio.gather(*map(read, held))
        readings.end_comparison()
        self._accounts_behind = readings.accounts_behind(
            self._config.checks.raft_backlog, self._config.limits.term_accounts_per_poll
        )
        return readings, frozenset(with_terms)

    async def _reconcile(
        self, replies: Replies, kept: KeptConsumers | None, notices: list[str]
    ) -> tuple[Snapshot, Reconciled]:
        views, confirmation_poll = replies.views, replies.confirmation_poll
        for poller in self._endpoints:
            poller.view = None
        for view in views:
            if kept and view.server.id in kept.counts:
                counts = view.server.replicas | {"consumer": kept.counts[view.server.id]}
                view.server = replace(view.server, replicas=counts)
        owned = OwnersLists()
        if self._owners:
            with self._failures.contained("list of streams"):
                owned = await self._owners.read(views, is_for_a_gate=confirmation_poll == 1)
            notices += self._owners.notices
        polled = PollInput(
            views,
            self._absences(),
            owned,
            replies.began,
            replies.ended,
            confirmation_poll,
            kept.groups if kept else (),
        )
        # In a thread, so that scrapes are served meanwhile. Nothing else holds the views now.
        merged = await asyncio.to_thread(self._reconciler.reconcile, polled, self._config)
        self._groups, self._accounts_in_doubt = merged.groups, merged.accounts_to_read_again
        if self._elections and len(merged.snapshot.servers) > 1:
            notices += filter(None, [lone_target_notice(self._config)])
        for poller in self._endpoints:
            poller.last_seen = merged.names_by_id.get(poller.server_id, poller.last_seen)
            if poller.last_seen in merged.read_again:
                poller.side_pages.make_due()
        snapshot = replace(
            merged.snapshot,
            taken_at=replies.taken_at,
            consumers_taken_at=kept.taken_at if kept else UNSET,
            targets=self._target_statuses(),
            filtered=self._config.filters.active,
            notices=tuple(notices),
            stream_logs=self._stream_logs if confirmation_poll else (),
        )
        snapshot = with_filter_notices(with_settings(snapshot, self._config), self._config.filters)
        return snapshot, merged

    def _absences(self) -> Absences:
        errors: dict[ServerName, str] = {}
        unattributed = any(target.is_system_account for target in self._config.targets)
        for target in self._targets:
            for poller, error in target.failures():
                failed = [poller] if poller else list(target.endpoints.values())
                names = [each.last_seen for each in failed if each.last_seen]
                errors |= dict.fromkeys(names, str(error))
                if not names:
                    unattributed = True
        hosts = [target.host for target in self._config.targets]
        return Absences(errors, unattributed, [*hosts, *(host.partition(".")[0] for host in hosts)])

    def _target_statuses(self) -> tuple[TargetStatus, ...]:
        statuses: dict[str, TargetStatus] = {}
        for target in self._targets:
            status = target.status()
            # Targets that differ only in their credentials share a label.
            if status.up or status.target not in statuses:
                statuses[status.target] = status
        return tuple(statuses.values())

    def _side_errors(self) -> list[tuple[str, ReadError]]:
        errors = [
            (poller.endpoint.address, poller.side_error) for poller in self._endpoints if poller.side_error
        ]
        for target in self._targets:
            errors += [(target.source.target.label, error) for error in target.source.take_side_errors()]
        return errors

    def _domains_with_advisories(self) -> frozenset[str]:
        return frozenset(
            poller.last_seen.domain
            for target in self._targets
            if target.source.hears_advisories()
            for poller in target.endpoints.values()
            if poller.last_seen
        )
