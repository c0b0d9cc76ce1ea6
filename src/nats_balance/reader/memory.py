"""What a reader leaves for the one after a restart."""

from collections.abc import Collection

from msgspec import field
from msgspec.structs import replace

from nats_balance.collect.poller import PollerMemory
from nats_balance.history.memory import HistoryMemory
from nats_balance.model.memory import ByAccount, Section
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.model.verification import Verification
from nats_balance.reconcile.reconciler import ReconcilerMemory


class ReaderMemory(Section):
    poller: PollerMemory
    reconciler: ReconcilerMemory
    history: HistoryMemory
    verifications: ByAccount[Verification] = field(default_factory=dict)

    @property
    def members(self) -> list[Server]:
        return [server for domain in self.reconciler.domains for server in domain.members]

    @property
    def has_addresses(self) -> bool:
        return any(target.other_addresses for target in self.poller.targets)

    def without_addresses(self) -> "ReaderMemory":
        targets = [replace(target, other_addresses=[]) for target in self.poller.targets]
        return replace(self, poller=replace(self.poller, targets=targets))

    def members_beyond(self, labels: Collection[str]) -> set[ServerName]:
        """Return those that perhaps no target leads to, if one that did is not among `labels`."""
        kept = [target for target in self.poller.targets if target.label in labels]
        if len(kept) == len(self.poller.targets):
            return set()
        covered = {name for target in kept for name in target.servers.values()}
        return {server.full_name for server in self.members} - covered
