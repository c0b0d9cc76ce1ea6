"""One domain at one poll, while its servers' views are compared."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from nats_balance.common.debounce import Condition, Debouncer
from nats_balance.model.snapshot import Asset, ConsumerConfig, Doubt, Group, Server, StreamConfig, Symptom
from nats_balance.reconcile.copy_differences import Comparison
from nats_balance.reconcile.server_view import ServerView

Stage = Literal["transient", "unproven", "confirmed"]
"""
transient: it was right a moment ago, so the snapshot takes it to be right still.
unproven: the snapshot marks it as neither right nor wrong.
"""


class ClusterCondition(Condition, frozen=True):
    """Something that looks wrong, perhaps only because the servers were read at different moments."""

    asset: Asset
    server: str = ""


class Surplus(NamedTuple):
    """How many more messages one copy of a queue holds than the emptiest."""

    messages: int
    """At least."""
    since_sequence: int
    """Where the copy ended when that number last fell, or was first known."""


@dataclass
class PollMemory:
    """What one poll leaves for the next, over all domains."""

    groups: dict[Asset, Group] = field(default_factory=dict)
    """The meta groups included."""
    moving: set[Asset] = field(default_factory=set)
    """The groups that have a move."""
    ready: dict[str, Server] = field(default_factory=dict)
    """By id."""
    symptoms: dict[str, tuple[Symptom, ...]] = field(default_factory=dict)
    """By domain."""
    carried_forward: set[Asset] = field(default_factory=set)
    """Their symptoms could be neither found again nor ruled out."""
    comparisons: dict[Condition, Comparison] = field(default_factory=dict)
    sequences_to_reach: dict[Condition, int] = field(default_factory=dict)
    surpluses: dict[tuple[Asset, str], Surplus] = field(default_factory=dict)
    """By stream and server id."""


@dataclass
class Inspection:
    domain: str
    members: dict[str, Server]
    views: dict[str, ServerView]
    """Of the members that are ready."""
    stream_configs: dict[Asset, StreamConfig]
    debouncer: Debouncer
    previous: PollMemory
    remembered: PollMemory
    confirmation_poll: int
    """Which poll of a confirmed reading this is, from 1. It is 0 for an ordinary poll."""
    read_again: set[str] = field(default_factory=set)
    """The servers whose optional pages the next poll should read."""
    accounts_to_read_again: set[str] = field(default_factory=set)
    """The next poll should read their Raft groups."""
    doubts: set[Doubt] = field(default_factory=set)
    """A confirmed reading polls again while there are any."""

    def observe(self, condition: ClusterCondition, *, previously_ok: bool, is_routine: bool = False) -> Stage:
        """Count the condition, and return how the snapshot should show it.

        A confirmed reading follows up all that its first poll shows. Of what begins later, it lets pass only
        what `is_routine`: a busy cluster shows some of that at every poll, so it would never end.
        """
        streak = self.debouncer.observe(condition, previously_ok=previously_ok)
        if streak.confirmed:
            return "confirmed"
        may_pass = not self.confirmation_poll or (is_routine and streak.polls < self.confirmation_poll)
        if streak.previously_ok and may_pass:
            return "transient"
        self.doubt(condition.asset, condition.server)
        return "unproven"

    def doubt(self, asset: Asset, server: str = "") -> None:
        """Keep a confirmed reading from ending with this poll."""
        if self.confirmation_poll:
            self.doubts.add(Doubt(asset, server))

    def may_be_churn(self, group: Group) -> bool:
        """Whether clients may just be creating or deleting it: it is a consumer, or a new stream."""
        return bool(group.asset.consumer) or self.before(group) is None

    @cached_property
    def api_levels_needed(self) -> dict[Asset, int]:
        """The streams that need a higher API level than some server has."""
        lowest = min((view.server.api_level for view in self.views.values()), default=0)
        return {
            asset: config.api_level
            for asset, config in self.stream_configs.items()
            if config.api_level > lowest
        }

    @cached_property
    def consumer_configs(self) -> dict[Asset, ConsumerConfig]:
        return {config.asset: config for view in self.views.values() for config in view.consumer_configs}

    @cached_property
    def raft_sizes(self) -> dict[tuple[str, str], int]:
        """The highest that any member counts, because any may have to win an election."""
        sizes: dict[tuple[str, str], int] = {}
        for view in self.views.values():
            for key, size in view.raft_sizes.items():
                sizes[key] = max(size, sizes.get(key, 0))
        return sizes

    @cached_property
    def logs_of_an_old_term(self) -> set[str]:
        return {name for view in self.views.values() for name in view.logs_of_an_old_term}

    @cached_property
    def _watched(self) -> set[str]:
        return {name for name, view in self.views.items() if view.server.id in self.previous.ready}

    def was_watched(self, *names: str) -> bool:
        """Whether the previous poll read these same processes."""
        return self._watched.issuperset(names)

    def was_read(self, page: str, *names: str) -> bool:
        """Whether they were watched, and that page did not fail. A page that is refused does not count."""
        if not self.was_watched(*names):
            return False
        failures = (self.previous.ready[self.views[name].server.id].unread.get(page) for name in names)
        return all(unread is None or unread.refused for unread in failures)

    def before(self, group: Group) -> Group | None:
        """Return the group at the previous poll. None if it is new, or was deleted and made again."""
        before = self.previous.groups.get(group.asset)
        if before is None or before.is_same_stream(group):
            return before
        # Copies that disagree on their identity also look made again, when the lead passes between them.
        copies_agreed = before.reported_by_leader and not before.faults
        return None if copies_agreed else before

    def was_healthy(self, group: Group, server: str) -> bool:
        """Whether the previous poll found nothing wrong with this copy or the leader's, or it is new."""
        before = self.before(group)
        if before is None:
            return self.was_watched(*group.members)
        # Either of the two may be the damaged one, and the lead may just have passed to it.
        compared = {server, group.leader or server}
        if any(
            fault.kind not in ("too_old", "undercounts") and fault.server in compared
            for fault in before.faults
        ):
            return False
        return before.reported_by_leader and compared <= set(before.members) and self.was_watched(*compared)
