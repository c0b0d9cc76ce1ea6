"""Whether the servers that answer are those that were remembered. A NATS system has no id of its own."""

from collections.abc import Iterable
from dataclasses import dataclass

from nats_balance.model.memory import with_accounts
from nats_balance.model.snapshot import Asset, Server, ServerName, Snapshot
from nats_balance.reader.memory import ReaderMemory


@dataclass(frozen=True)
class Identity:
    """What a remembered system can be recognised by."""

    members: dict[ServerName, Server]
    streams: dict[Asset, tuple[str, str]]
    """Each with its creation time and its Raft group."""
    targets: set[str]

    @classmethod
    def of(cls, memory: ReaderMemory) -> "Identity":
        known = {domain: own.known for domain, own in memory.history.streams.items()}
        streams = {
            Asset(domain, account, stream.stream): (stream.created, stream.raft_group)
            for domain, account, records in with_accounts(known)
            for stream, _ in records
        }
        members = {server.full_name: server for server in memory.members}
        return cls(members, streams, {target.label for target in memory.poller.targets})

    def is_shown_by(self, snapshot: Snapshot) -> bool | None:
        """None while no server answers."""
        answering = [server for server in snapshot.servers if server.answered]
        if not answering:
            return None
        if not self.members or self._shares_a_process(answering) or self._shares_a_stream(snapshot):
            return True
        # Every server has restarted and no stream is left, as after a total loss. Only names remain.
        namesakes = [
            (before, server)
            for server in answering
            if (before := self.members.get(server.full_name)) and before.cluster == server.cluster
        ]
        is_at_same_target = any(status.up and status.target in self.targets for status in snapshot.targets)
        return is_at_same_target and bool(namesakes) and not any(_ran_together(*pair) for pair in namesakes)

    def _shares_a_process(self, servers: Iterable[Server]) -> bool:
        return not {server.id for server in self.members.values()}.isdisjoint(own.id for own in servers)

    def _shares_a_stream(self, snapshot: Snapshot) -> bool:
        for group in snapshot.groups:
            created, raft_group = self.streams.get(group.asset, ("", ""))
            if (created and created == group.created) or (raft_group and raft_group == group.raft_group):
                return True
        return False


def _ran_together(before: Server, server: Server) -> bool:
    """Whether this process had already started when the remembered one last answered."""
    if before.read_at is None or server.read_at is None or server.uptime is None:
        return False
    return server.read_at - server.uptime < before.read_at
