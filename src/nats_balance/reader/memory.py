"""What a reader leaves for the one after a restart."""

from collections.abc import Collection

from msgspec.structs import replace

from nats_balance.collect.poller import PollerMemory
from nats_balance.history.memory import HistoryMemory
from nats_balance.model.memory import Section
from nats_balance.model.snapshot import Server
from nats_balance.reconcile.reconciler import ReconcilerMemory


class ReaderMemory(Section):
    poller: PollerMemory
    reconciler: ReconcilerMemory
    history: HistoryMemory

    @property
    def members(self) -> list[Server]:
        return [server for domain in self.reconciler.domains for server in domain.members]

    @property
    def has_addresses(self) -> bool:
        return any(target.other_addresses for target in self.poller.targets)

    def without_addresses(self) -> "ReaderMemory":
        targets = [replace(target, other_addresses=[]) for target in self.poller.targets]
        return replace(self, poller=replace(self.poller, targets=targets))

    def for_targets(self, labels: Collection[str]) -> "ReaderMemory":
        """Stop expecting an answer from what only a target that is no longer configured led to."""
        kept = [target for target in self.poller.targets if target.label in labels]
        if not kept or len(kept) == len(self.poller.targets):
            return self
        covered = {name for target in kept for name in target.servers.values()}
        domains = [
            replace(
                domain,
                members=[
                    own if own.full_name in covered else replace(own, state="uncovered")
                    for own in domain.members
                ],
            )
            for domain in self.reconciler.domains
            if not covered or any(own.full_name in covered for own in domain.members)
        ]
        return replace(self, reconciler=replace(self.reconciler, domains=domains))
