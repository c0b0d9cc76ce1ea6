"""One run of a command: its settings, and the live cluster or the saved snapshot that they lead to."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nats_balance.cli.output import print_failures
from nats_balance.common.clock import Clock
from nats_balance.config.files import check_files
from nats_balance.config.loader import ConfigInputs
from nats_balance.config.schema import Config, Filters
from nats_balance.model import snapshot_file
from nats_balance.model.snapshot import Snapshot
from nats_balance.model.verification import Verification
from nats_balance.reconcile.damaged_copies import with_damaged_copies
from nats_balance.reconcile.filtering import filtered, require_a_matching_account, with_filter_notices
from nats_balance.reconcile.settings import with_settings
from nats_balance.transport.connector import Connector

# These are imported late, for the commands that only ask an exporter.
if TYPE_CHECKING:
    from nats_balance.checks.assessment import Assessment
    from nats_balance.reader.cluster_state import ClusterState
    from nats_balance.reader.reader import Reader


@dataclass(frozen=True)
class Invocation:
    inputs: ConfigInputs
    config: Config
    saved_file: Path | None
    clock: Clock
    connector: Connector
    known_damage: Sequence[Verification] = ()
    """What an exporter has found."""

    def saved(self) -> Snapshot | None:
        if not self.saved_file:
            return None
        snapshot = filtered(snapshot_file.load(self.saved_file), self.config.filters)
        snapshot = with_damaged_copies(snapshot, self.known_damage)
        return with_filter_notices(with_settings(snapshot, self.config), self.config.filters)

    def unfiltered(self) -> "Invocation":
        """Drop the filters, because a stream that is filtered out can lose its quorum all the same."""
        return replace(self, config=replace(self.config, filters=Filters()))

    def following_restarts(self) -> "Invocation":
        """Try a server that hangs again soon. The pause before that grows from the interval."""
        return replace(self, config=replace(self.config, interval=min(self.config.interval, 1)))

    @contextlib.asynccontextmanager
    async def reader(self) -> AsyncIterator["Reader"]:
        from nats_balance.reader.reader import Reader

        async with Reader(self.config, self.clock, self.connector) as reader:
            reader.known_damage = self.known_damage
            try:
                yield reader
            finally:
                print_failures(reader.failures.take())

    async def read_state(self, reader: "Reader") -> "ClusterState":
        """Return the saved state if there is one, or else a confirmed one."""
        state = self._saved_state() or await reader.read_confirmed()
        require_a_matching_account(state.snapshot, self.config.filters)
        return state

    def state(self) -> "ClusterState":
        """Like read_state(), for a command that needs nothing else from the cluster."""

        async def read() -> "ClusterState":
            async with self.reader() as reader:
                return await self.read_state(reader)

        return asyncio.run(read())

    def assessment(self) -> "Assessment":
        from nats_balance.checks.assessment import assess

        state = self.state()
        assessment = assess(state.snapshot, state.domains, self.config.checks)
        print_failures(assessment.failures)
        return assessment

    def _saved_state(self) -> "ClusterState | None":
        from nats_balance.analysis.facts import analyse
        from nats_balance.reader.cluster_state import ClusterState

        snapshot = self.saved()
        return ClusterState(snapshot, analyse(snapshot, self.config.checks)) if snapshot else None


def load_config(inputs: ConfigInputs) -> Config:
    config = inputs.load()
    check_files(config)
    return config
