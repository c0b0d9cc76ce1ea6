"""What a restart does to the R1 and R2 streams and consumers that are kept in memory.

A group of three or more has a quorum to keep, and is judged by that.
"""

from collections.abc import Iterator

from nats_balance.analysis.causes import Cause, causes_in, causes_without
from nats_balance.analysis.cohorts import Cohort
from nats_balance.analysis.facts import DomainFacts
from nats_balance.model.snapshot import MARKS_EMPTY_VOTES, Asset, Group, Release, Snapshot


class MemoryStreams:
    """For the restart of one server."""

    def __init__(self, snapshot: Snapshot, domain: DomainFacts, name: str) -> None:
        self._domain, self._name = domain, name
        self._storage = {config.asset: config.storage for config in snapshot.stream_configs}
        self._consumers = {config.asset: config for config in snapshot.consumer_configs}
        # One that is down has lost what it had.
        is_running = domain.members[name].answered or domain.may_be_well(name)
        small = (own for own in domain.cohorts if own.size <= 2 or len(own.members) == 1)
        self._cohorts = [own for own in small if is_running and name in own.members]

    def emptied(self) -> Iterator[tuple[Group, Cause | None]]:
        """Yield the streams of which it has the only complete copy, with what is wrong with the other."""
        streams = list(self._with_messages())
        alone = [Cause("unwell", self._name) if streams and self._is_unwell() else None]
        for cohort, stream in streams:
            if self._has_no_second_copy(cohort):
                causes = causes_without(self._name, cohort, self._domain) if cohort.replicated else alone
                yield from ((stream, cause) for cause in causes)
            elif cohort.healthy is None:
                yield from ((stream, cause) for cause in self._shorter_copies(stream))

    def uncertain(self) -> Iterator[tuple[Cohort, Group]]:
        """Yield the streams whose other copy may or may not be complete."""
        for cohort, stream in self._with_messages():
            if cohort.healthy is None:
                # Nothing is written without a leader, so the copies' own figures decide.
                is_known = len(stream.copies) == len(stream.members)
            else:
                is_known = bool(cohort.healthy - {self._name})
            if not is_known and not self._has_no_second_copy(cohort):
                yield cohort, stream

    def with_an_old_peer(self) -> Iterator[tuple[Group, Cause]]:
        """Yield the pairs that may elect no leader, if this server comes back as NATS 2.12 or later."""
        for _, stream in self._with_messages():
            for name in set(stream.members) - {self._name}:
                if name in self._domain.members and _is_old(self._domain.members[name].release):
                    yield stream, Cause("old_peer", name)

    def comes_back_new(self, to_version: Release) -> bool:
        """Without `to_version`, any member on such a version shows that an upgrade is under way."""
        releases = [to_version] if to_version else [own.release for own in self._domain.members.values()]
        return any(release >= MARKS_EMPTY_VOTES for release in releases)

    def rewound(self) -> Iterator[Group]:
        """Yield the durable consumers whose position only it has."""
        for cohort in self._cohorts:
            for group in (
                cohort.groups if cohort.kind == "consumer" and self._has_no_second_copy(cohort) else ()
            ):
                config = self._consumers.get(group.asset)
                if config and config.durable and (config.in_memory or self._is_in_memory(group.asset.parent)):
                    yield group

    def without_config(self) -> list[Asset]:
        streams = (group for cohort in self._cohorts if cohort.kind == "stream" for group in cohort.groups)
        return [stream.asset for stream in streams if stream.messages and stream.asset not in self._storage]

    def _with_messages(self) -> Iterator[tuple[Cohort, Group]]:
        for cohort in self._cohorts:
            for group in cohort.groups if cohort.kind == "stream" else ():
                if self._is_in_memory(group.asset) and self._messages_here(group):
                    yield cohort, group

    def _is_unwell(self) -> bool:
        domain = self._domain
        led = (own for own in (domain.meta, *domain.cohorts) if own and own.healthy is not None)
        causes = (cause for cohort in led for cause in causes_in(cohort, domain))
        return any(own.server == self._name and own.kind in ("stalled", "out_of_touch") for own in causes)

    def _is_in_memory(self, stream: Asset) -> bool:
        return self._storage.get(stream) == "memory"

    def _messages_here(self, stream: Group) -> int:
        if self._name in self._without_a_copy(stream):
            return 0
        return next((copy.messages for copy in stream.copies if copy.server == self._name), stream.messages)

    def _without_a_copy(self, stream: Group) -> list[str]:
        """Return the members that list their streams, and not this one."""
        members, holders = self._domain.members, {copy.server for copy in stream.copies}
        others = (name for name in stream.members if holders and name not in holders)
        return [name for name in others if name in members and members[name].state == "ready"]

    def _has_no_second_copy(self, cohort: Cohort) -> bool:
        """Whether no other member is healthy, or even may be."""
        others, members = set(cohort.members) - {self._name}, self._domain.members
        if cohort.healthy is not None:
            others &= cohort.healthy | cohort.unsure | cohort.cut_off
        return not any(name in members and members[name].state in ("ready", "uncovered") for name in others)

    def _shorter_copies(self, stream: Group) -> Iterator[Cause]:
        """For a stream without a leader to compare its copies."""
        members = self._domain.members
        yield from (Cause("not_running", name) for name in self._without_a_copy(stream))
        figures = {copy.server: (copy.last_seq, copy.messages) for copy in stream.copies}
        for copy in stream.copies:
            if figures[copy.server] < figures.get(self._name, (stream.last_seq, stream.messages)):
                is_split = _is_old(members[self._name].release) and not _is_old(members[copy.server].release)
                if is_split:
                    yield Cause("new_peer", copy.server)
                else:
                    yield Cause("empty_peer" if stream.raft_size else "out_of_touch", copy.server)


def _is_old(release: Release) -> bool:
    return () < release < MARKS_EMPTY_VOTES
