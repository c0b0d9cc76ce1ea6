"""Follows the runs that announce themselves, and excuses one election for each step-down that they name."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from nats_balance.history.election_log import Batch
from nats_balance.history.elections import TERMS_LATE_SECONDS, GroupElections
from nats_balance.model.announcement import HeardAnnouncement, HeardAnnouncements, RollProgress
from nats_balance.model.snapshot import Asset

_ELECTION_SECONDS = 15
"""An election follows its step-down within this time."""
_OVERLAP_SECONDS = 2
"""A server lists a connection a moment after it has closed."""
_QUIET_RUN_SECONDS = 3600
"""A run's end is lost if its server restarts. After this long without a sign of it, it is forgotten."""
_MOST_RUNS = 100


class OperationChange(NamedTuple):
    run: str
    command: str
    change: Literal["began", "ended"]
    at: float
    step_downs: int


@dataclass
class OpenRun:
    last_sign: float
    step_downs: int = 0
    connection: int = 0
    command: str = ""
    began: float | None = None
    progress: RollProgress | None = None


@dataclass
class OperationsMemory:
    runs: dict[str, OpenRun]
    seen: dict[tuple[str, datetime], float]
    read_up_to: float


class OperationLog:
    def __init__(self) -> None:
        self.refusal: str | None = None
        """Why the announcements cannot be read until someone allows it. None until that has been tried."""
        self._runs: dict[str, OpenRun] = {}
        self._step_downs: dict[Asset, list[float]] = defaultdict(list)
        """When each was announced that no election has matched yet."""
        self._seen: dict[tuple[str, datetime], float] = {}
        self._unmatched: list[tuple[Batch, list[GroupElections]]] = []
        self._read_up_to = -math.inf
        self._activity_since: float | None = None

    def remember(self) -> OperationsMemory:
        return OperationsMemory(self._runs, self._seen, self._read_up_to)

    def resume(self, memory: OperationsMemory) -> None:
        self._runs, self._seen, self._read_up_to = memory.runs, memory.seen, memory.read_up_to

    def note_poll(
        self, new: list[tuple[Batch, list[GroupElections]]], streams_move: bool, last_poll: float, now: float
    ) -> None:
        self._runs = {key: run for key, run in self._runs.items() if now - run.last_sign < _QUIET_RUN_SECONDS}
        if streams_move:
            for run in self._runs.values():
                run.last_sign = now
        self._unmatched = [(batch, found) for batch, found in new if not batch.expected]
        is_active = new or streams_move or self._runs or self.refusal != ""
        earliest = min([last_poll, *(batch.after for batch, _ in new)])
        self._activity_since = max(earliest, now - 2 * TERMS_LATE_SECONDS) if is_active else None

    @property
    def runs(self) -> list[OpenRun]:
        """Copies, which the next poll does not change."""
        return [replace(run) for run in self._runs.values()]

    @property
    def wanted_since(self) -> float | None:
        """From when the announcements are to be read. None while there is no need to."""
        if self._activity_since is None:
            return None
        return max(self._activity_since - _ELECTION_SECONDS, self._read_up_to - _OVERLAP_SECONDS)

    def update(self, announcements: HeardAnnouncements, asked_at: float) -> list[OperationChange]:
        """Set `announced` in the last poll's batches, and return the runs that have begun or ended."""
        changes = [change for each in announcements.heard for change in self._hear(each)]
        for batch, found in self._unmatched:
            batch.announced = sum(map(self._take_step_downs, found))
            batch.why_runs_are_unknown = announcements.why_incomplete
        self._unmatched = []
        self.refusal = announcements.why_incomplete if announcements.is_refused else ""
        if not announcements.why_incomplete:
            self._read_up_to = asked_at
        self._forget_before(asked_at - 2 * TERMS_LATE_SECONDS - 2 * _ELECTION_SECONDS)
        return changes

    def _hear(self, heard: HeardAnnouncement) -> list[OperationChange]:
        if heard.connection in self._seen:
            return []
        self._seen[heard.connection] = heard.at
        said, changes = heard.announcement, list[OperationChange]()
        if said.what == "run":
            # A run that changed nothing has not begun, and so does not end.
            run = self._runs.get(said.run)
            if run is None or said.connection != run.connection:
                return []
            del self._runs[said.run]
            return [OperationChange(said.run, said.command, "ended", heard.at, run.step_downs)]
        if said.run not in self._runs and len(self._runs) < _MOST_RUNS:
            self._runs[said.run] = OpenRun(heard.at, command=said.command, began=heard.at)
            changes.append(OperationChange(said.run, said.command, "began", heard.at, 0))
        if run := self._runs.get(said.run):
            run.last_sign, run.connection = heard.at, said.connection
            run.progress = said.progress or run.progress
            if said.group:
                run.step_downs += 1
                self._step_downs[said.group].append(heard.at)
        return changes

    def _take_step_downs(self, elected: GroupElections) -> int:
        announced = self._step_downs.get(elected.asset, [])
        taken = [at for at in announced if at >= elected.after - _ELECTION_SECONDS][: elected.times]
        for at in taken:
            announced.remove(at)
        return len(taken)

    def _forget_before(self, moment: float) -> None:
        self._seen = {connection: at for connection, at in self._seen.items() if at >= moment}
        for asset in [
            asset for asset, times in self._step_downs.items() if max(times, default=-math.inf) < moment
        ]:
            del self._step_downs[asset]
