"""Turns one poll's views into a snapshot, with what it remembers of earlier polls."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from nats_balance.common.debounce import Condition, Debouncer, Streak
from nats_balance.config.schema import Config
from nats_balance.model.evidence import OldestMessage
from nats_balance.model.memory import Section
from nats_balance.model.snapshot import Asset, Group, ServerName, Snapshot, Symptom, Unread
from nats_balance.reconcile import symptoms
from nats_balance.reconcile.acknowledged import with_acks_considered
from nats_balance.reconcile.assignments import (
    OwnersLists,
    against_owners,
    outside_their_groups,
    streams_with_listed_consumers,
)
from nats_balance.reconcile.carry_forward import carry_forward
from nats_balance.reconcile.copies import (
    all_copies_agree,
    with_copies,
    with_equal_copies,
    with_faults,
    with_too_old_members,
)
from nats_balance.reconcile.copy_differences import Comparison
from nats_balance.reconcile.election_race import (
    count_disputed_polls,
    doubt_missing_meta_leader,
    with_election_race_resolved,
)
from nats_balance.reconcile.inspection import Inspection, PollMemory
from nats_balance.reconcile.membership import Absences, Assembly, Membership, RememberedDomain
from nats_balance.reconcile.mirrors import ShortOfOrigin, stalled_mirrors
from nats_balance.reconcile.missing_routes import find_cuts
from nats_balance.reconcile.moves import propagate_moves_to_consumers, with_ongoing_move
from nats_balance.reconcile.peer_liveness import still_heard
from nats_balance.reconcile.quotas import find_account_storage, find_quotas
from nats_balance.reconcile.server_view import ServerView
from nats_balance.reconcile.stale_raft_peers import with_raft_size, with_undercounting_members
from nats_balance.reconcile.transient_groups import is_complete, is_in_transition

_POLLS_TO_CONFIRM = 3


class DomainSilent(Condition, frozen=True):
    """None of its servers answers, while those of another domain do."""

    domain: str


@dataclass(frozen=True)
class PollInput:
    """All that one poll has read."""

    views: list[ServerView]
    absences: Absences
    owned: OwnersLists
    began: float
    ended: float
    """When the servers were read, on our own clock."""
    confirmation_poll: int = 0
    """Which poll of a confirmed reading this is, from 1. It is 0 for an ordinary poll."""
    kept_consumers: Sequence[Group] = ()
    """Where the views have no consumers: those of an earlier poll, as it judged them."""


class Unsettled(NamedTuple):
    """What looked wrong at this poll, whether or not the snapshot shows it yet."""

    streaks: Mapping[Condition, Streak]
    comparisons: Mapping[Condition, Comparison]
    groups: Mapping[Asset, Group]


@dataclass(frozen=True)
class Reconciled:
    snapshot: Snapshot
    """Without its time and its targets, which only the poller knows."""
    groups: Mapping[Asset, Group]
    """Nothing changes it before the next merge, so the poller may keep it."""
    names_by_id: dict[str, ServerName]
    """Of the servers that answered."""
    read_again: set[ServerName]
    """The servers whose optional pages the next poll should read."""
    accounts_to_read_again: set[tuple[str, str]]
    """With their domains."""
    oldest_messages: dict[Asset, OldestMessage]
    unsettled: Unsettled


class ReconcilerMemory(Section):
    """What a confirmed reading could not find out again. All else it does, within seconds."""

    domains: list[RememberedDomain]
    silent_domains: list[tuple[DomainSilent, Streak]]
    short_mirrors: list[tuple[ShortOfOrigin, Streak]]
    symptoms: dict[str, tuple[Symptom, ...]]


class Reconciler:
    def __init__(self) -> None:
        self._membership = Membership()
        self._debouncer = Debouncer(polls=_POLLS_TO_CONFIRM)
        self._silent_domains = Debouncer()
        self._uncovered_domains: set[str] = set()
        self._memory = PollMemory()

    def remember(self) -> ReconcilerMemory:
        return ReconcilerMemory(
            domains=self._membership.remember(),
            silent_domains=self._silent_domains.streaks(DomainSilent),
            short_mirrors=self._debouncer.streaks(ShortOfOrigin),
            symptoms=self._memory.symptoms,
        )

    def resume(self, memory: ReconcilerMemory, uncovered: Collection[ServerName]) -> None:
        """The `uncovered` are no longer expected to answer, because their targets have been taken out."""
        self._membership.resume(memory.domains, uncovered)
        self._uncovered_domains = {
            own.name for own in memory.domains if all(server.full_name in uncovered for server in own.members)
        }
        self._silent_domains.resume(memory.silent_domains)
        self._debouncer.resume(memory.short_mirrors)
        self._memory.symptoms = memory.symptoms

    def reconcile(self, polled: PollInput, config: Config) -> Reconciled:
        """Merge and compare the views. To free their memory, it empties the list of them."""
        self._debouncer.seconds = config.confirm_after
        self._debouncer.next_poll(polled.began, polled.ended)
        assemblies = self._membership.assemble(polled.views, polled.absences)
        assemblies = self._without_retired(assemblies, polled.ended, config.forget_after)
        memory = PollMemory()
        read_again: set[ServerName] = set()
        accounts: set[tuple[str, str]] = set()
        oldest_messages: dict[Asset, OldestMessage] = {}
        for assembly in assemblies:
            oldest_messages.update(_oldest_messages(assembly.views))
            inspection = self._inspect(assembly, polled, memory, config)
            read_again |= {ServerName(assembly.name, name) for name in inspection.read_again}
            accounts |= {(assembly.name, account) for account in inspection.accounts_to_read_again}
            assembly.views.clear()
        names_by_id = {view.server.id: view.server.full_name for view in polled.views}
        accounts_seen = {account for view in polled.views for account in view.accounts}
        # One at a time, because freeing a view holds the interpreter's lock.
        while polled.views:
            polled.views.pop()
        servers = [server for assembly in assemblies for server in assembly.servers]
        groups = [group for assembly in assemblies for group in assembly.groups]
        snapshot = Snapshot(
            taken_at=0,
            domains=tuple(assembly.record for assembly in assemblies if assembly.record),
            servers=tuple(sorted(servers, key=lambda server: (server.domain, server.cluster, server.name))),
            groups=(*groups, *polled.kept_consumers),
            stream_configs=tuple(own for assembly in assemblies for own in assembly.stream_configs.values()),
            accounts=tuple(sorted(accounts_seen)),
            consumer_configs=tuple(own for assembly in assemblies for own in assembly.consumer_configs),
        )
        memory.groups = self._memory.groups if polled.kept_consumers else {}
        for group in groups:
            memory.groups[group.asset] = group
            if group.move:
                memory.moving.add(group.asset)
        memory.groups |= {domain.meta.asset: domain.meta for domain in snapshot.domains if domain.meta}
        memory.ready = {server.id: server for server in servers if server.member and server.state == "ready"}
        memory.symptoms = {domain.name: domain.symptoms for domain in snapshot.domains}
        self._memory = memory
        unsettled = Unsettled(self._debouncer.observed, memory.comparisons, memory.groups)
        return Reconciled(
            snapshot, memory.groups, names_by_id, read_again, accounts, oldest_messages, unsettled
        )

    def _without_retired(self, assemblies: list[Assembly], now: float, forget_after: float) -> list[Assembly]:
        """Forget each domain that has stayed silent while another answered."""
        answering = {a.name for a in assemblies if any(server.answered for server in a.servers)}
        self._silent_domains.next_poll(now)
        self._uncovered_domains -= answering
        kept = []
        for assembly in assemblies:
            # While nothing answers the fault may be ours, so that time does not count.
            is_silent = bool(answering) and assembly.name not in answering
            condition = DomainSilent(assembly.name)
            wait = 0 if assembly.name in self._uncovered_domains else forget_after
            if is_silent and self._silent_domains.observe(condition, at_least=wait).confirmed:
                self._membership.forget(assembly.name)
            else:
                kept.append(assembly)
        return kept

    def _inspect(
        self, assembly: Assembly, polled: PollInput, memory: PollMemory, config: Config
    ) -> Inspection:
        """Add to the assembly what only a comparison of its views can show."""
        inspection = Inspection(
            assembly.name,
            members={server.name: server for server in assembly.servers if server.member},
            views=assembly.views,
            stream_configs=assembly.stream_configs,
            debouncer=self._debouncer,
            previous=self._memory,
            remembered=memory,
            confirmation_poll=polled.confirmation_poll,
        )
        record = assembly.record
        if record is None:
            return inspection
        groups = _judged(assembly.groups, inspection)
        assembly.groups = propagate_moves_to_consumers(groups)
        assembly.consumer_configs = list(inspection.consumer_configs.values())
        all_answer = len(assembly.views) == record.meta.size if record.meta else bool(assembly.views)
        record = replace(
            record,
            meta=_judged_meta(record.meta, inspection) if record.meta else None,
            disputed_polls=count_disputed_polls(
                record, inspection, config.checks.meta_leader_disagreement.polls
            ),
            cuts=find_cuts(inspection),
            symptoms=_symptoms_of(groups, polled.owned, inspection, config, all_answer),
            listed_accounts=tuple(
                sorted(own.account for own in polled.owned.listed if own.domain == record.name)
            ),
            listed_streams=streams_with_listed_consumers(polled.owned, inspection),
            quotas=find_quotas(assembly.groups, inspection, config.filters),
            account_storage=find_account_storage(inspection, config.filters),
        )
        heard, stopped_early = still_heard(record.meta, inspection), symptoms.incomplete_healthz(inspection)
        for index, server in enumerate(assembly.servers):
            if server.name in heard:
                assembly.servers[index] = replace(server, still_heard=True)
            elif server.name in stopped_early:
                unread = server.unread | {"healthz": Unread(stopped_early[server.name], refused=False)}
                assembly.servers[index] = replace(server, unread=unread)
        assembly.record = replace(record, doubts=tuple(sorted(inspection.doubts)))
        return inspection


def _oldest_messages(views: Mapping[str, ServerView]) -> Iterator[tuple[Asset, OldestMessage]]:
    for view in views.values():
        for stream in view.led_streams:
            if stream.messages:
                yield stream.asset, OldestMessage(stream.first_seq, view.times[stream.asset].first)


def _symptoms_of(
    groups: Mapping[Asset, Group],
    owned: OwnersLists,
    inspection: Inspection,
    config: Config,
    all_answer: bool,
) -> tuple[Symptom, ...]:
    sees_all = all_answer and not config.filters.active
    found = (
        *symptoms.not_running(inspection),
        *symptoms.queued_requests(inspection, config.checks.api_backlog.requests),
        *against_owners(owned, groups, inspection),
        *outside_their_groups(groups, inspection),
        *symptoms.expired_accounts(inspection),
        *symptoms.not_listening(groups, inspection),
        *symptoms.beyond_end(groups, inspection),
        *stalled_mirrors(groups, inspection, config.checks.mirror_stalled.silence, sees_all),
    )
    return (*found, *carry_forward(found, groups, inspection, all_answer, owned.failed))


def _judged_meta(meta: Group, inspection: Inspection) -> Group:
    doubt_missing_meta_leader(meta, inspection)
    return with_faults(with_election_race_resolved(meta, inspection), inspection)


def _judged(merged: list[Group], inspection: Inspection) -> dict[Asset, Group]:
    groups = {}
    views = inspection.views
    # The copies of most groups agree. Only /healthz or /raftz could still find fault with those.
    has_errors = any(view.wal_errors or (view.health and view.health.errors) for view in views.values())
    for group in merged:
        is_replicated = len(group.replicas) > 1 or group.size > 1
        has_old_log = group.raft_group in inspection.logs_of_an_old_term
        # A confirmed reading must see the Raft log of a member that finds its leader meanwhile.
        if has_old_log or (inspection.confirmation_poll and is_replicated and not is_complete(group)):
            inspection.accounts_to_read_again.add(group.asset.account)
        is_plain = is_replicated and not (has_errors or has_old_log) and all_copies_agree(group, views)
        if is_replicated and not is_plain:
            if is_in_transition(group, inspection):
                continue
            group = with_faults(with_election_race_resolved(group, inspection), inspection)
        if inspection.api_levels_needed:
            group = with_too_old_members(group, inspection)
        if is_replicated and not group.asset.consumer:
            group = with_equal_copies(group) if is_plain else with_copies(group, inspection)
            group = with_ongoing_move(group, inspection)
        if is_replicated and inspection.raft_sizes:
            group = with_undercounting_members(with_raft_size(group, inspection), inspection)
        groups[group.asset] = group
    return with_acks_considered(groups, inspection)
