"""Where a roll that did not end has left off. The servers remember that among their closed connections."""

import hashlib
from collections.abc import Sequence

import msgspec

from nats_balance.executor.restart_command import RestartCommand
from nats_balance.model.announcement import RollProgress
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.reader.reader import Reader

_REMEMBERED_SECONDS = 86400


class ProgressLog:
    def __init__(self, command: RestartCommand, members: Sequence[Server]) -> None:
        """`members` are sorted by name."""
        self._members = members
        self._names = [server.full_name for server in members]
        self.is_unfinished = False
        """The servers remember a roll with this command that did not end."""
        # Short, because a command may hold a secret.
        self._key = hashlib.sha256(msgspec.json.encode([command.words, self._names])).hexdigest()[:8]

    def entry(self, left: Sequence[Server]) -> RollProgress:
        positions = tuple(self._names.index(server.full_name) for server in left)
        return RollProgress(self._key, positions, left[0].id if left else "")

    async def restarted_before(self, reader: Reader) -> set[ServerName]:
        """Return the servers that the last roll with this command has dealt with, unless that has ended."""
        now = reader.clock.now()
        announcements = await reader.announcements(now - _REMEMBERED_SECONDS)
        for heard in reversed(announcements.heard):
            progress = heard.announcement.progress
            if progress and progress.key == self._key:
                self.is_unfinished = bool(progress.left)
                return self._done_by(progress, age=now - heard.at)
        return set()

    def _done_by(self, progress: RollProgress, age: float) -> set[ServerName]:
        if not progress.left or not set(progress.left) <= set(range(len(self._members))):
            return set()
        in_turn, *later = (self._members[position] for position in progress.left)
        # Then a later run has ended the roll, and its own entry was lost with a restart.
        if later and all((server.uptime or 0) < age for server in later):
            return set()
        left = [in_turn, *later] if in_turn.id == progress.process else later
        return set(self._names) - {server.full_name for server in left}
