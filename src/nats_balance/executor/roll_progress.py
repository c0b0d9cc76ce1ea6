"""Where a roll that did not end has left off. The servers remember that among their closed connections."""

import hashlib
from collections.abc import Sequence

import msgspec

from nats_balance.executor.restart import RestartOptions
from nats_balance.model.announcement import RollProgress
from nats_balance.model.snapshot import Server, ServerName
from nats_balance.reader.reader import Reader

_REMEMBERED_SECONDS = 86400


class ProgressLog:
    def __init__(self, options: RestartOptions, members: Sequence[Server]) -> None:
        """`members` are sorted by name."""
        self._members = members
        self._names = [server.full_name for server in members]
        self.restarted: set[ServerName] = set()
        """By this run, and by the unfinished ones that it goes on from."""
        self.is_unfinished = False
        """The servers remember such a run."""
        identity = msgspec.json.encode([options.command.words, options.to_version, self._names])
        # Short, because a command may hold a secret.
        self._key = hashlib.sha256(identity).hexdigest()[:8]

    def entry(self, left: Sequence[Server]) -> RollProgress:
        return RollProgress(
            self._key,
            restarted=tuple(sorted(map(self._names.index, self.restarted))),
            left=tuple(self._names.index(server.full_name) for server in left),
            process=left[0].id if left else "",
        )

    async def resume(self, reader: Reader) -> None:
        """Take over what the last roll with this command has restarted, unless that has ended."""
        announcements = await reader.announcements(reader.clock.now() - _REMEMBERED_SECONDS)
        for heard in reversed(announcements.heard):
            progress = heard.announcement.progress
            if progress and progress.key == self._key:
                self.is_unfinished = bool(progress.left)
                self.restarted = self._restarted_by(progress)
                return

    def _restarted_by(self, progress: RollProgress) -> set[ServerName]:
        if not progress.left or not {*progress.left, *progress.restarted} <= set(range(len(self._members))):
            return set()
        in_turn = self._members[progress.left[0]]
        restarted = {self._names[position] for position in progress.restarted}
        return restarted if progress.process in ("", in_turn.id) else restarted | {in_turn.full_name}
