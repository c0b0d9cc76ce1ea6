"""Lets most of the exporter's polls of a large, calm cluster leave out the consumers.

They are most of a reply, and seldom change. A quiet poll keeps them as the last full poll judged them. It
only counts if all else is as it was then; otherwise the servers are read again at once, in full.
"""

import math
from collections import defaultdict
from collections.abc import Hashable

from nats_balance.analysis.facts import DomainFacts
from nats_balance.collect.poll import KeptConsumers, Poll, Replies
from nats_balance.collect.poller import Poller
from nats_balance.common.clock import Clock
from nats_balance.config.schema import Config
from nats_balance.model.snapshot import Group
from nats_balance.reader.cluster_state import ClusterState
from nats_balance.reader.consumer_doubts import has_doubts_about_consumers
from nats_balance.reconcile.server_view import ServerView

_LARGE = 1000
"""Consumers. Fewer take under 4 MB a poll."""
_MOST_QUIET_POLLS, _LONGEST_SECONDS = 3, 60
_LEAST_OF_AN_INTERVAL = 0.75
"""A poll is not quiet if the consumers would be due sooner than this after it."""
_EARLY_POLLS = 2
"""With the poll that opens a doubt, they are the three that confirm it."""


class QuietPolls:
    def __init__(self, config: Config, clock: Clock, poller: Poller) -> None:
        self.next_poll_by = math.inf
        """When the next poll must begin at the latest."""
        self._config, self._clock, self._poller = config, clock, poller
        self._kept = KeptConsumers()
        self._outline: Hashable = None
        """Of the last full poll."""
        self._due_at = self._read_at = -math.inf
        self._quiet_polls = self._early_polls = 0
        self._is_calm = self._has_changed = False

    async def poll(self) -> Poll:
        """Poll once, quietly if nothing speaks against it. `plan_next_poll` must follow."""
        was_calm, self._is_calm, self.next_poll_by = self._is_calm, False, math.inf
        has_time = self._due_at - self._clock.now() > self._config.interval * _LEAST_OF_AN_INTERVAL
        may_be_quiet = was_calm and has_time and self._quiet_polls < _MOST_QUIET_POLLS
        replies = await self._poller.read(with_consumers=not may_be_quiet)
        # Where no server answers, asking again would only delay the news.
        if may_be_quiet and replies.views:
            if _outline(replies.views) == self._outline and not _tell_of_consumers(replies, self._kept):
                self._quiet_polls, self._read_at = self._quiet_polls + 1, replies.ended
                return await self._poller.merge(replies, self._kept)
            replies.views.clear()
            replies = await self._poller.read()
        outline = _outline(replies.views)
        self._has_changed, self._outline = self._outline not in (None, outline), outline
        self._quiet_polls, self._read_at, self._due_at = 0, replies.ended, replies.began + _LONGEST_SECONDS
        return await self._poller.merge(replies)

    async def plan_next_poll(self, poll: Poll, state: ClusterState) -> None:
        """Decide from this poll's verdicts what the next one reads, and how soon."""
        before, is_quiet = self._kept, bool(self._quiet_polls)
        if not is_quiet:
            self._kept = KeptConsumers.of(poll.snapshot)
        is_large = self._config.quiet_polls == "always" or len(self._kept.groups) >= _LARGE
        is_calm = is_large and not self._has_changed and _is_calm(state)
        is_in_doubt = bool(is_calm or self._early_polls) and await has_doubts_about_consumers(
            poll, before.groups, self._poller, self._config.timeout
        )
        self._is_calm = is_calm and not is_in_doubt
        # What quiet polls have delayed is followed up ahead of the interval.
        soon = self._read_at + self._config.confirm_after / _EARLY_POLLS
        if is_quiet:
            self.next_poll_by, self._early_polls = self._due_at if is_calm else soon, _EARLY_POLLS
        elif is_in_doubt and self._early_polls:
            self.next_poll_by, self._early_polls = soon, self._early_polls - 1
        else:
            self._early_polls = 0


def _outline(views: list[ServerView]) -> Hashable:
    """Sum up all that a change of the consumers may come with. Traffic and R1 consumers leave it as it is."""
    return frozenset(map(_outline_of_server, views))


def _outline_of_server(view: ServerView) -> Hashable:
    server = view.server
    replica_sets = {stream.replicas for stream in view.led_streams}
    return (
        (
            server.id,
            server.state,
            server.ha_assets,
            server.connected_servers,
            view.gateways,
            view.reloaded_at,
        ),
        view.meta and (view.meta.leader, view.meta.members),
        view.streams_digest,
        frozenset(
            own.server for each in replica_sets for own in each if own.contact in ("silent", "offline")
        ),
    )


def _tell_of_consumers(replies: Replies, kept: KeptConsumers) -> bool:
    """Whether an advisory, /healthz or /raftz shows something that the kept consumers do not."""
    views, terms = replies.views, replies.raft.terms
    if replies.has_advisories or any(
        own.consumer for view in views if view.health for own in view.health.errors
    ):
        return True
    with_odd_logs = {name for view in views for name in (*view.wal_errors, *view.logs_of_an_old_term)}
    sizes = defaultdict(set)
    for view in views:
        for key, size in view.raft_sizes.items():
            sizes[key].add(size)

    def differs(consumer: Group) -> bool:
        account, name = consumer.asset.account, consumer.raft_group
        term = terms.get((consumer.asset.domain, account, name))
        has_other_leader = term is not None and term.leader not in (None, consumer.leader)
        has_other_size = not sizes.get((account, name), set()) <= {len(consumer.replicas)}
        return has_other_leader or has_other_size or name in with_odd_logs

    accounts = {account for _, account, _ in terms}
    return any(differs(consumer) for account in accounts for consumer in kept.by_account.get(account, ()))


def _is_calm(state: ClusterState) -> bool:
    """Whether nothing has happened since the poll before, and all servers and consumers are healthy."""
    has_no_events = state.history is not None and not state.history.events
    return has_no_events and all(map(_has_settled_consumers, state.domains))


def _has_settled_consumers(domain: DomainFacts) -> bool:
    if domain.not_ready or any(symptom.asset.consumer for symptom in domain.record.symptoms):
        return False
    if any(cohort.sample.move or cohort.sample.in_repair for cohort in domain.cohorts):
        return False
    return all(cohort.state == "healthy" for cohort in domain.cohorts if cohort.kind == "consumer")
