"""One run of a command: its settings, and the poll or the saved snapshot that they lead to."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nats_balance.cli.exits import CannotTellError
from nats_balance.cli.output import print_failures
from nats_balance.common.clock import Clock
from nats_balance.config.files import check_files
from nats_balance.config.loader import ConfigInputs
from nats_balance.config.schema import Config, Filters
from nats_balance.model import snapshot_file
from nats_balance.model.snapshot import Snapshot
from nats_balance.reconcile.filtering import filtered, mistyped_accounts, with_filter_notices
from nats_balance.reconcile.server_settings import with_server_settings

if TYPE_CHECKING:
    from nats_balance.checks.assessment import Assessment


@dataclass(frozen=True)
class Invocation:
    inputs: ConfigInputs
    config: Config
    saved_file: Path | None
    clock: Clock

    def saved(self) -> Snapshot | None:
        if not self.saved_file:
            return None
        snapshot = filtered(snapshot_file.load(self.saved_file), self.config.filters)
        return with_filter_notices(with_server_settings(snapshot, self.config), self.config.filters)

    def unfiltered(self) -> "Invocation":
        """A stream that is filtered out can lose its quorum all the same."""
        return replace(self, config=replace(self.config, filters=Filters()))

    def assessment(self) -> "Assessment":
        from nats_balance.analysis.facts import analyse
        from nats_balance.checks.assessment import assess

        snapshot, settings = self.snapshot(), self.config.checks
        assessment = assess(snapshot, analyse(snapshot, settings), settings)
        print_failures(assessment.failures)
        return assessment

    def snapshot(self) -> Snapshot:
        async def poll_once() -> Snapshot:
            # Imported late, for the commands that ask an exporter or read a file.
            from nats_balance.collect.poller import Poller

            async with Poller(self.config, self.clock) as poller:
                poll = await poller.poll_until_sure()
            print_failures(poller.failures.take())
            return poll.snapshot

        snapshot = self.saved() or asyncio.run(poll_once())
        if cause := mistyped_accounts(snapshot, self.config.filters):
            raise CannotTellError(cause)
        return snapshot


def load_config(inputs: ConfigInputs) -> Config:
    config = inputs.load()
    check_files(config)
    return config
