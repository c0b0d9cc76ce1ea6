"""One domain at one poll, while its servers' views are compared."""

from dataclasses import dataclass, field
from functools import cached_property

from nats_balance.model.snapshot import Asset, Group, Server, StreamConfig, Symptom
from nats_balance.reconcile.server_view import ServerView
from nats_balance.reconcile.suspicions import Suspicions


@dataclass
class Inspection:
    domain: str
    members: dict[str, Server]
    views: dict[str, ServerView]
    """Of the members that are ready."""
    stream_configs: dict[Asset, StreamConfig]
    suspicions: Suspicions
    groups_before: dict[Asset, Group]
    """As the poll before left them, the meta group included."""
    ready_before: dict[str, Server]
    """The servers that were ready at the poll before, by id."""
    symptoms_before: tuple[Symptom, ...]
    read_again: set[str] = field(default_factory=set)
    """The servers whose optional pages the next poll should read."""
    accounts_to_read_again: set[str] = field(default_factory=set)
    """The next poll should read their Raft groups."""
    unsettled: bool = False
    """A single command should poll again, although no suspicion is unproven."""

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
    def raft_sizes(self) -> dict[tuple[str, str], int]:
        """The highest that any member counts, because any may have to win an election."""
        sizes: dict[tuple[str, str], int] = {}
        for view in self.views.values():
            for key, size in view.raft_sizes.items():
                sizes[key] = max(size, sizes.get(key, 0))
        return sizes

    @cached_property
    def _watched(self) -> set[str]:
        return {name for name, view in self.views.items() if view.server.id in self.ready_before}

    def was_watched(self, *names: str) -> bool:
        """The poll before read these same processes."""
        return self._watched.issuperset(names)

    def was_read(self, page: str, *names: str) -> bool:
        """They were watched, and that page of theirs did not fail. One that is refused is never read."""
        if not self.was_watched(*names):
            return False
        failures = (self.ready_before[self.views[name].server.id].unread.get(page) for name in names)
        return all(unread is None or unread.refused for unread in failures)

    def before(self, group: Group) -> Group | None:
        """The same group at the poll before. One that was deleted and made again since is new."""
        before = self.groups_before.get(group.asset)
        if before is None or before.is_same_stream(group):
            return before
        # Copies that disagree on their identity also look made again, when the lead passes between them.
        copies_agreed = before.reported_by_leader and not before.faults
        return None if copies_agreed else before

    def was_healthy(self, group: Group, server: str) -> bool:
        """The poll before found nothing wrong with this copy or today's leader's, or the group is new."""
        before = self.before(group)
        if before is None:
            return self.was_watched(*group.members)
        # Either of the two may be the damaged one, and the lead may just have passed to it.
        compared = {server, group.leader or server}
        if any(fault.kind != "too_old" and fault.server in compared for fault in before.faults):
            return False
        return before.reported_by_leader and compared <= set(before.members) and self.was_watched(*compared)
