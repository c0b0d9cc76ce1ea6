"""Tells whether a poll has left something open that only further readings of the consumers can settle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from nats_balance.collect.poll import Poll
from nats_balance.collect.poller import Poller
from nats_balance.model.snapshot import Asset, Group, ServerName
from nats_balance.reconcile.copies import FiguresDiffer
from nats_balance.reconcile.inspection import ClusterCondition
from nats_balance.reconcile.missing_routes import LinkMissing
from nats_balance.reconcile.symptoms import ConsumerBeyondEnd
from nats_balance.transport import pages
from nats_balance.transport.endpoint import Endpoint
from nats_balance.transport.errors import ReadError, within

_PART_THAT_CAN_WAIT = 1 / 8
"""Of a consumer's progress between two readings. A copy that lacks less has only just stopped, if at all."""

Goals = dict[Asset, int]
"""The deliveries that a consumer's copy must reach, or the last sequence that a stream must."""


class _Shortfall(NamedTuple):
    server: str
    asset: Asset
    reached: int
    goal: int
    progress: int
    """The consumer's, since the reading before."""

    @property
    def can_wait(self) -> bool:
        # A single delivery falls between two servers' replies all the time.
        return self.goal - self.reached <= max(min(1, self.progress), self.progress * _PART_THAT_CAN_WAIT)


async def has_doubts_about_consumers(
    poll: Poll, before: Sequence[Group], poller: Poller, timeout: float
) -> bool:
    """`before` has the consumers of the reading before.

    The servers are read at different moments, so busy consumers' figures differ at every poll. Where they
    differ by much, the server that is behind is asked again about that account.
    """
    # Only the consumers' acks can explain why the copies of a queue differ.
    queues = {config.asset for config in poll.snapshot.stream_configs if config.acks_remove}
    differing = []
    for condition, streak in poll.unsettled.streaks.items():
        if not isinstance(condition, ClusterCondition):
            continue
        is_routine = streak.polls == 1 and isinstance(condition, FiguresDiffer | ConsumerBeyondEnd)
        if not is_routine and (condition.asset.consumer or condition.asset in queues):
            return True
        if isinstance(condition, LinkMissing):
            return True
        if condition.asset.consumer:
            differing.append(condition)
    goals: dict[ServerName, dict[str, Goals]] = defaultdict(lambda: defaultdict(dict))
    for own in _shortfalls(differing, poll, before) if differing else ():
        if not own.can_wait:
            of_account = goals[ServerName(own.asset.domain, own.server)][own.asset.account]
            of_account[own.asset] = max(own.goal, of_account.get(own.asset, 0))
    endpoints = poller.answering_endpoints()
    try:
        return not await within(timeout, _are_all_reached(goals, endpoints))
    except ReadError:
        return True


def _shortfalls(
    differing: list[ClusterCondition], poll: Poll, before: Sequence[Group]
) -> Iterator[_Shortfall]:
    assets, groups = {condition.asset for condition in differing}, poll.unsettled.groups
    earlier = {group.asset: group for group in before if group.asset in assets}
    for condition in differing:
        consumer = groups[condition.asset]
        # One that is new has made all its progress since.
        then = earlier.get(consumer.asset)
        if isinstance(condition, ConsumerBeyondEnd):
            stream = groups[consumer.asset.parent]
            progress = max(0, consumer.last_seq - then.last_seq) if then else consumer.messages
            yield _Shortfall(stream.leader or "", stream.asset, stream.last_seq, consumer.last_seq, progress)
        else:
            pair = poll.unsettled.comparisons[condition].then
            behind = condition.server if pair.copy.end < pair.leader.end else consumer.leader or ""
            progress = max(0, consumer.messages - then.messages) if then else consumer.messages
            ends = sorted((pair.copy.end, pair.leader.end))
            yield _Shortfall(behind, consumer.asset, ends[0], ends[1], progress)


async def _are_all_reached(
    goals: dict[ServerName, dict[str, Goals]], endpoints: dict[ServerName, Endpoint]
) -> bool:
    for server, by_account in goals.items():
        for account, own in by_account.items():
            if server not in endpoints or not await _are_reached(own, account, endpoints[server]):
                return False
    return True


async def _are_reached(goals: Goals, account: str, endpoint: Endpoint) -> bool:
    async with aclosing(endpoint.get(pages.GROUPS.of_account(account))) as parts:
        async for jsz in parts:
            for stream in (own for listed in jsz.account_details or () for own in listed.stream_detail or ()):
                reached = {"": stream.state.last_seq}
                reached |= {
                    own.name: own.delivered.consumer_seq for own in stream.consumer_detail or () if own
                }
                for name, figure in reached.items():
                    if figure < goals.get(Asset(jsz.config.domain, account, stream.name, name), 0):
                        return False
    return True
